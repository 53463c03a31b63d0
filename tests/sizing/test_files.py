"""On a data file, confirmation must rest on rows that the search never learnt from."""

import numpy as np
import pytest

import fixloop
from fixloop.sizing.cases import Case
from fixloop.sizing.designer import Designer

ROWS = 800


def study_of(folder, x, y, **keys):
    np.savetxt(folder / "a.csv", np.c_[x, y], delimiter=",", header="u,v,y", comments="")
    data = {"file": str(folder / "a.csv"), "inputs": ["u", "v"], "targets": ["y"]}
    model = {"layers": [2, 1], "theta": [0, 0, 0], "batch": 4, "learning_rate": 0.2}
    return model | {"data": data} | keys


@pytest.fixture
def x():
    return np.random.default_rng(0).uniform(-1, 1, (ROWS, 2))


def test_the_search_learns_from_every_other_stretch_alone(tmp_path, monkeypatch, x):
    searched, is_searching = set(), []
    run, propose = Case.run, Designer.propose

    def watched_run(case, loop, tick, **options):
        if is_searching:
            searched.update(case.plan().data.stream.x[:, 0].tolist())
        return run(case, loop, tick, **options)

    def watched_propose(designer, guard):
        is_searching.append(True)
        proposal = propose(designer, guard)
        is_searching.clear()
        return proposal

    monkeypatch.setattr(Case, "run", watched_run)
    monkeypatch.setattr(Designer, "propose", watched_propose)
    sizing = fixloop.size(study_of(tmp_path, x, x @ [1, -2]), seeds=3, fresh=1, workers=1)
    assert searched == set(x[:, 0].reshape(8, -1)[::2].ravel().tolist())
    assert (sizing.passed, sizing.confirmations[-1].trials) == (True, 4)
    assert sizing.failure_bound > 0.5


def test_a_need_that_only_unseen_rows_show_fails_the_first_round(tmp_path, x):
    y = x @ [1, -2] + 12 * (np.arange(ROWS) >= 700)
    sizing = fixloop.size(study_of(tmp_path, x, y), seeds=3, fresh=1, workers=1)
    first, *_, last = sizing.confirmations
    assert not first.passed
    assert "stream rows 701 to 800" in [miss.variation for miss in first.misses]
    assert last.bits > first.bits
    assert np.abs(fixloop.quantize(y, first.precision["target"]) - y).max() < 0.5


def test_an_idle_stretch_is_no_trial(tmp_path, x):
    x[100:200] = 0
    sizing = fixloop.size(study_of(tmp_path, x, x @ [1, -2]), seeds=3, fresh=1, workers=1)
    assert (sizing.passed, sizing.confirmations[-1].trials) == (True, 3)


def test_too_short_a_file_is_refused(tmp_path, x):
    study = study_of(tmp_path, x[:40], x[:40] @ [1, -2], steps=200)
    with pytest.raises(fixloop.InputError, match=r"a\.csv: has 40 rows .* size needs 64"):
        fixloop.size(study, seeds=3, fresh=1, workers=1)
