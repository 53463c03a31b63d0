"""What a conformance test is written with."""

import pytest

from fixloop_conformance.harness.profiles import scaled, seed
from fixloop_conformance.harness.properties import for_all
from fixloop_conformance.harness.tally import count, example, premise, share, within

clause = pytest.mark.clause

__all__ = ["clause", "count", "example", "for_all", "premise", "scaled", "seed", "share", "within"]
