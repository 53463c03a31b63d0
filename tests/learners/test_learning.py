"""The learners at work: in fixed point they learn as in float, and stay in compiled code."""

import numpy as np
import pytest

import fixloop
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta

_DRAWS = np.random.default_rng(0)
X = _DRAWS.normal(size=(1000, 6))
LABELS = (X @ _DRAWS.normal(size=(6, 4))).argmax(axis=1)
Y = X @ np.linspace(-0.75, 0.75, 6)
CLASSIFIER = {"layers": [6, 4], "loss": "cross_entropy", "batch": 4, "log": "basic"}
LONG = {"steps": 20_000, "log_every": 100}


def accuracy(x, **settings):
    run = fixloop.train(x, LABELS, **CLASSIFIER | settings)
    return np.mean(run.predict(x).argmax(axis=1) == LABELS), run


@pytest.mark.nightly
def test_adam_in_wide_learns_as_in_float():
    call = {"optimizer": "adam", "learning_rate": 0.01, "steps": 2000, "log_every": 100}
    (real, _), (fixed, run) = (accuracy(X, precision=it, **call) for it in ("float", "wide"))
    assert fixed > real - 0.01 > 0.9
    assert not any(map(sum, run.overflows.values()))


def test_a_second_moment_that_underflows_is_counted_and_makes_no_large_step():
    precision = {"preset": "wide", "second_moment": "ap_fixed<8,4>"}
    call = {"layers": [1, 1], "bias": False, "theta": [0], "steps": 1, "learning_rate": 2**-7}
    run = fixloop.train([1], [2**-8], optimizer="adam", precision=precision, **call)
    assert run.underflows == {"first_moment": [0], "second_moment": [1]}
    assert run.theta[0] == 2**-7 * 2**-7 / 2**-12  # η·m over the gradient's LSB, not over ε


@pytest.mark.nightly
def test_logits_that_reach_the_rail_cost_little():
    (real, _), (fixed, run) = (accuracy(10 * X, precision=it, **LONG) for it in ("float", "wide"))
    assert run.overflows["activation"][0] > 1000
    assert fixed > real - 0.02


def test_logits_far_beyond_the_rail_do_not_drive_the_weights_to_theirs():
    _, run = accuracy(30 * X, precision="wide", **LONG)
    assert run.overflows["activation"][0] > 10_000
    assert run.overflows["weight"] == [0]


@pytest.mark.nightly
@pytest.mark.parametrize("variant", [{"normalised": True}, {"sign_error": True}, {"delay": 4}])
def test_each_lms_variant_finds_the_filter(variant):
    call = {"layers": [6, 1], "bias": False, "learning_rate": 0.01, "steps": 10_000}
    run = fixloop.train(X, Y, datapath={"name": "lms", **variant}, precision="wide", **call)
    assert np.mean((run.predict(X)[:, 0] - Y) ** 2) < 0.02 * Y.var()


def test_normalised_lms_divides_nothing_by_zero_in_silence():
    datapath = {"name": "lms", "normalised": True, "epsilon": 1e-30}
    call = {"layers": [2, 1], "bias": False, "steps": 2, "precision": "tight"}
    assert not fixloop.train([[0, 0]], [1], datapath=datapath, **call).stopped


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": {"name": "adam", "weight_decay": 0.001}, "activation": "tanh"},
        *(
            pytest.param(it, marks=pytest.mark.nightly)
            for it in (
                {"optimizer": "momentum", "activation": "sigmoid", "weight_rounding": "stochastic"},
                {"activation": "leaky_relu", "weight_rounding": "residual", "frozen": [0]},
                {"schedule": {"name": "inverse_time", "steps": 50}},
            )
        ),
    ],
)
def test_in_wide_no_step_falls_back_to_numpy(settings):
    call = {"layers": [6, 4, 4], "loss": "cross_entropy", "learning_rate": 0.003}
    loop = Loop.build(precision="wide", **call | settings)
    learner = Learner(loop, starting_theta(loop, 0), "basic", eager=True)
    learner.advance(X, LABELS, 2000)
    assert learner.steps_by["numpy"] == 0
