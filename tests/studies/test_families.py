"""Runs that differ only in η and a controller's constants go side by side, and end as if alone."""

import pytest

from fixloop.engine.learner import Learner
from fixloop.studies.loading import load_study
from fixloop.studies.runner import run_cell
from fixloop.sweeps import dispatch

STUDY = {
    "layers": [3, 4, 2],
    "batch": 4,
    "steps": 260,
    "keep": "summaries",
    "pretraining": {"steps": 200},
    "drift": [{"step": 10, "gain": 3}, {"kind": "spike", "step": 130, "gain": 5}],
    "log": {"every": 3},
}
RATES = {"learning_rate": [0.001, 0.02, 0.2, 0.5, 6, 7]}


def rows_together(study, monkeypatch):
    """Also the names of the runs that went alone."""
    alone = []
    monkeypatch.setattr(
        dispatch, "run_cell", lambda cell, **it: alone.append(cell.name) or run_cell(cell, **it)
    )
    orders = [dispatch.Order(cell, logs=False) for cell in study.cells_in_working_order()]
    job, rows = dispatch.BatchRunner(Learner, dispatch.code_digest()), []
    while orders:
        finished, _, orders = job(orders)
        rows += [it.row for it in finished]
    return rows, alone


@pytest.mark.parametrize(
    "changes",
    [
        {"precision": "float", "sweep": RATES},
        {"precision": "tight", "sweep": RATES},
        {
            "precision": "tight",
            "controller": "dynamic_global_throttle",
            "sweep": {"learning_rate": [0.02, 0.5], "controller.alpha_min": [0.01, 0.5]},
        },
        {"sweep": {"case": {"fast": {"learning_rate": 0.2}, "default": {}}}},
    ],
    ids=["some stop", "some overflow", "a controller's constant", "a case with the default rate"],
)
def test_each_row_is_that_of_the_run_alone(changes, monkeypatch):
    study = load_study(STUDY | changes)
    rows, alone = rows_together(study, monkeypatch)
    assert not alone
    assert rows == [run_cell(cell).summary for cell in study.cells()]
    assert len({row["final_error"] for row in rows}) > 1


def test_a_run_that_cannot_be_made_fails_alone(monkeypatch):
    axes = {"precision": ["float", "tight"], "learning_rate": [0.02, 1e-9, 0.2]}
    rows, _ = rows_together(load_study(STUDY | {"sweep": axes}), monkeypatch)
    assert [row["name"] for row in rows if row["error"]] == ["tight-learning_rate1e-09-seed1"]
    assert len(rows) == 6
