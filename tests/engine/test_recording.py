"""A learner's ways to take steps agree with each other, wherever they start and stop."""

import numpy as np
import pytest

from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta
from fixloop.errors import InputError
from fixloop.program.program import Place

X = np.random.default_rng(0).uniform(-6, 6, (7, 3))
Y = X[:, :2]


def new_learner(seed=0, controller="none", **options):
    settings = {"layers": [3, 4, 2], "batch": 2, "precision": "tight", "learning_rate": 0.125}
    loop = Loop.build(**settings, controller=controller)
    return Learner(loop, starting_theta(loop, seed), evaluator="numpy", **options)


@pytest.fixture(scope="module")
def whole_log():
    return new_learner(hessian_every=1).advance(X, Y, 14)


@pytest.mark.parametrize(("every", "hessian_every"), [(1, 4), (3, 2), (2, 2)])
def test_a_thinned_log_in_pieces_is_rows_of_the_whole_one(whole_log, every, hessian_every):
    learner = new_learner(log_every=every, hessian_every=hessian_every)
    pieces = [learner.advance(X, Y, steps) for steps in (1, 4, 0, 9)]
    due = whole_log["step"] % hessian_every == 0
    for name, column in whole_log.items():
        found = np.concatenate([piece[name] for piece in pieces])
        if name in ("lambda_max", "hessian_norm", "spectral_radius", "throttled_radius"):
            np.testing.assert_allclose(found, np.where(due, column, np.nan)[::every], rtol=1e-12)
        else:
            np.testing.assert_array_equal(found, column[::every], name)


def test_record_gives_the_multiples_of_every_whatever_came_before(whole_log):
    learner = new_learner()
    learner.record(X, Y, 2, [])
    rows, norms = learner.record(X, Y, 12, [Place("target", 1), Place("weight_norm")], every=3)
    assert (rows.shape, learner.steps_done) == ((4, 4), 14)
    assert norms.ravel().tolist() == whole_log["weight_norm"][3::3].tolist()


@pytest.mark.parametrize(("fields", "entries"), [(("loss", "gain"), 5), ((), 0)])
def test_take_gives_fields_and_then_overflows(whole_log, fields, entries):
    learner = new_learner()
    rows = learner.take(learner.work(X, Y, 14, None), fields, 3)
    assert (len(rows), learner.steps_done) == (entries, 14)
    counts = (whole_log[f"overflow_{name}"][:, n] for name, n in learner.loop.program.slots)
    table = np.column_stack([*(whole_log[it] for it in fields), *counts])[::3]
    assert rows.tolist() == table[:entries].tolist()
    assert table[:, len(fields) :].any()


def test_learners_predict_together_as_they_do_alone():
    first, *others = learners = [new_learner(seed) for seed in range(3)]
    together = first.predict_beside(others, X)
    np.testing.assert_array_equal(together, [it.predict(X) for it in learners])
    assert together.shape == (3, 7, 2)
    assert (together[0] != together[1]).any()


@pytest.mark.parametrize("controller", ["clip_value", "legacy_row_col_projection", "none"])
def test_alpha_in_the_log_is_the_mean_scale_of_all_parameters(controller):
    step = new_learner(controller=controller).step(X[:2], Y[:2])
    scales = [
        np.broadcast_to(
            step[f"{name}_scale"][n] if f"{name}_scale" in step else 1, it.shape
        ).ravel()
        for name in ("weight", "bias")
        for n, it in enumerate(step[name])
    ]
    scales, log = np.concatenate(scales), step["log"]
    assert (log["alpha_least"], log["alpha_greatest"]) == (scales.min(), scales.max())
    assert log["alpha"] == pytest.approx(scales.mean(), rel=1e-12)


@pytest.mark.parametrize(("name", "least"), [("log_every", 1), ("hessian_every", 0)])
def test_the_limits_of_logging(name, least):
    assert MAX_STEPS == 10**10
    for value in (least, MAX_STEPS):
        assert getattr(new_learner(**{name: value}), name) == value
    for value in (least - 1, MAX_STEPS + 1):
        with pytest.raises(InputError, match=name):
            new_learner(**{name: value})
