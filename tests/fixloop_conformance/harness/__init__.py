"""What a conformance test is written with."""

import pytest

from fixloop_conformance.harness.coverage import count, example, premise, share, within
from fixloop_conformance.harness.profiles import scaled, seed
from fixloop_conformance.harness.properties import for_all

clause = pytest.mark.clause

__all__ = ["clause", "count", "example", "for_all", "premise", "scaled", "seed", "share", "within"]
