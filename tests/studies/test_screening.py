"""A screening agrees with the full trial on all that a search goes by."""

import pytest

from fixloop.studies.screening import Screening
from fixloop.studies.study import load_study
from fixloop.studies.trials import Trials


@pytest.mark.parametrize(
    ("gain", "learning_rate", "recovers"),
    [(2, 0.2, True), (6, 0.02, True), (6, 0.4, False)],
    ids=["mild", "a shock as high as a blow-up", "a blow-up"],
)
def test_it_gives_the_trials_verdict_and_errors(gain, learning_rate, recovers):
    keys = {"layers": [3, 1], "batch": 8, "steps": 150, "learning_rate": learning_rate}
    plan = (
        load_study(keys | {"controller": "none", "drift": {"step": 10, "gain": gain}}).cell().plan()
    )
    found = []
    for trial in Trials(plan), Screening(plan):
        it = trial.run()[0].evidence
        found.append((it.verdict == "recovered", it.error, it.error_before, it.worst_error))
    assert found[0] == found[1]
    assert found[0][0] == recovers
