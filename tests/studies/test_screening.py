"""A screening agrees with the full trial on all that a search goes by."""

import numpy as np
import pytest

from fixloop.studies.loading import load_study
from fixloop.studies.screening import Screening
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


def test_a_run_that_diverges_is_judged_beside_its_error_at_the_drift(tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 2))
    np.savetxt(tmp_path / "rows.csv", np.c_[x, x @ [1, -2]], delimiter=",")
    data = {"file": str(tmp_path / "rows.csv"), "inputs": [0, 1], "targets": [2]}
    keys = {"layers": [2, 1], "batch": 8, "steps": 30, "learning_rate": 0.1, "data": data}
    plan = load_study(keys | {"controller": "none", "drift": {"step": 10, "gain": 8}}).cell().plan()
    whole, screened = (kind(plan).run()[0].evidence for kind in (Trials, Screening))
    assert (screened.verdict, screened.error_at_drift) == ("diverged", whole.error_at_drift)
