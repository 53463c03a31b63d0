"""Controllers in plain Python, on the same kernels as the built-in ones."""

import math

import numpy as np
import pytest

import fixloop

X = np.random.default_rng(1).uniform(0, 3, (50, 4))
CALL = {"layers": [4, 8, 2], "batch": 5, "steps": 80, "learning_rate": 0.125, "hessian_every": 7}


def train(controller, precision="wide"):
    return fixloop.train(X, X[:, :2], controller=controller, precision=precision, **CALL)


def distance(left, right):
    total = 0.0
    for difference in left - right:
        total += difference * difference
    return math.sqrt(total)


def algorithm_1(settings, state, seen):
    """Keeps its own history, so it also shows that observed arrays may be kept."""
    instability = 0.0
    if state:
        theta, gradient, instability = state
        curvature = distance(seen.gradient, gradient) / (distance(seen.theta, theta) + 0.001)
        instability += 0.1 * (curvature - instability)
    alpha = max(1 / (1 + seen.learning_rate * instability), settings["alpha_min"])
    return alpha, (seen.theta, seen.gradient, instability)


def clip_each(settings, state, seen):
    return 1 / np.maximum(abs(seen.gradient), 1), state


@pytest.mark.parametrize("precision", ["float", "wide", "tight"])
@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        (fixloop.Controller(algorithm_1, {"alpha_min": 0.01}), "dynamic_global_throttle"),
        (clip_each, "clip_value"),
    ],
)
def test_a_python_law_gives_the_built_in_bits(own, built_in, precision):
    found, expected = train(own, precision), train(built_in, precision)
    assert expected.log["alpha"].min() < 1
    assert found.theta.tobytes() == expected.theta.tobytes()
    for field, column in expected.log.items():
        assert np.array_equal(found.log[field], column, equal_nan=True), field


def test_a_python_law_counts_each_overflow_once():
    narrow = "ap_fixed<4,1,AP_RND,AP_SAT>"
    found, expected = train(lambda *given: (1, None), narrow), train("none", narrow)
    assert sum(expected.overflows["input"]) > 0
    assert found.overflows == expected.overflows


def test_the_observation_holds_the_energies():
    seen = []
    train(lambda settings, state, observation: (1, seen.append(observation)), "float")
    assert seen[0].activation_energy[0] == pytest.approx((X[:5] ** 2).sum(1).mean() + 1)
    assert seen[0].delta_energy[1] == pytest.approx(seen[0].loss * 5 * 2)


@pytest.mark.parametrize("nan", [math.nan, np.where(np.arange(58) == 3, math.nan, 0.5)])
def test_a_non_finite_scale_stops_the_run(nan):
    run = train(lambda settings, state, seen: (nan if seen.step == 4 else 0.1, state))
    assert (run.stopped, run.steps, len(run.log["loss"])) == (True, 4, 4)
    assert np.isfinite(run.theta).all()


def test_a_python_law_can_hold_back_a_step_that_would_overflow():
    call = {"layers": [1, 1], "bias": False, "theta": [3e38], "steps": 3, "learning_rate": 1}
    runs = [
        fixloop.train([[1]], [[3.3e38]], controller=law, precision="float32", **call)
        for law in (lambda *given: (1, None), lambda *given: (0.25, None))
    ]
    assert [run.steps for run in runs] == [0, 3]


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (0.5, r"expected \(scale, new state\)"),
        ((0.5,), r"expected \(scale, new state\)"),
        ((None, None), r"expected \(scale, new state\)"),
        ((1.2, None), r"must lie in \[0, 1\], not 1.2"),
        ((-1, None), r"must lie in \[0, 1\]"),
        (([1, 1], None), "one scale or 58"),
    ],
)
def test_a_bad_result_names_the_step(result, cause):
    with pytest.raises(fixloop.InputError, match=f"step 0: .*{cause}"):
        train(lambda *arguments: result)
