"""The control for the wrong implementations: unchanged, the oracle passes the same tests."""

from functools import cache

import pytest

from fixloop_conformance.harness import profiles
from fixloop_conformance.harness.citations import citations
from fixloop_conformance.harness.subjects import load_subject
from fixloop_conformance.wrong import catalogue

CATCHING = sorted({entry.caught_by for entry in catalogue()})


@pytest.mark.parametrize(
    ("clause", "profile"),
    [
        *((clause, "quick") for clause in ("FORMAT-2", "DATAPATH-3", "PROGRAM-5")),
        *(pytest.param(clause, "default", marks=pytest.mark.nightly) for clause in CATCHING),
    ],
)
def test_the_unchanged_oracle_passes(clause, profile):
    numbers = [n for n, test in enumerate(citations()) if clause in test.clauses and test.can_catch]
    passed = [number for number in numbers if passes(number, profile)]
    assert passed


@cache
def passes(number, profile) -> bool:
    """A test that cites several clauses need run only once."""
    try:
        with profiles.using(profiles.PROFILES[profile]):
            citations()[number].run(load_subject("oracle"))
    except pytest.skip.Exception:
        return False
    return True
