"""The control for the wrong implementations: unchanged, the oracle passes the same tests."""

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
    tests = [test for test in citations() if clause in test.clauses and test.can_catch]
    with profiles.using(profiles.PROFILES[profile]):
        passed = [test for test in tests if passes(test)]
    assert passed


def passes(test) -> bool:
    try:
        test.run(load_subject("oracle"))
    except pytest.skip.Exception:
        return False
    return True
