"""`run.predict`, and what else a stored run must keep of its learner."""

from pathlib import Path

import numpy as np
import pytest

import fixloop

X = np.random.default_rng(0).normal(size=(7, 3))
ROSETTA = f"{Path(__file__).parents[2]}/examples/datapaths/rosetta.py:step"


def halved(settings, state, observation):
    return 0.5, state


def scaled_step(t, x, y):
    w, a = t.parameter("weight"), t.cast("input", x)
    z = t.cast("activation", t.mac("accumulator", a, w.T))
    t.output(z)
    gradient = t.cast("gradient", (z - y).T * a, "delta")
    t.cast("update", -t.rate() * t.name("weight_gradient", gradient), "raw_weight_update")
    t.assign(w, w + t.scale(w) * w.raw_update)


def test_in_float_it_is_the_network_at_the_final_theta():
    run = fixloop.train(X, X[:, 0], layers=[3, 2, 1], activation="tanh", batch=4, steps=3)
    first, bias, second, last_bias = np.split(run.theta, [6, 8, 10])
    wanted = np.tanh(X @ first.reshape(2, 3).T + bias) @ second + last_bias
    np.testing.assert_allclose(run.predict(X), wanted[:, None], rtol=1e-13)


@pytest.mark.parametrize(
    "settings",
    [
        {"layers": [3, 2, 1], "activation": "tanh", "optimizer": "adam", "frozen": [0]},
        {"output_activation": "sigmoid", "weight_rounding": "stochastic"},
        {"controller": halved},
        {"controller": "enabol_table", "datapath": "enabol"},
        {"datapath": ROSETTA},
        {"datapath": scaled_step, "controller": halved},
    ],
)
def test_a_loaded_run_predicts_what_its_next_step_would_output(settings, tmp_path):
    call = {"layers": [3, 1], "bias": False, "precision": "tight"} | settings
    run = fixloop.train(X, X[:, 0], steps=3, **call)
    run.save(tmp_path / "run")
    loaded = fixloop.load(tmp_path / "run")
    assert loaded.predict(X).tolist() == run.predict(X).tolist()
    assert loaded.underflows == run.underflows
    for row, output in zip(X[:3], loaded.predict(X).ravel(), strict=False):
        from_zero = fixloop.train([row], [0], theta=run.theta, steps=1, **call)
        assert from_zero.log["output_error"][0] == abs(output)


def test_rows_of_another_width_are_refused():
    with pytest.raises(fixloop.InputError, match="x has shape"):
        fixloop.train(X, X[:, 0], layers=[3, 1], steps=1).predict(X[:, :2])
