"""What the firmware's vectors leave out: LMS by hand, roles, counters, state, and reals."""

import random
from fractions import Fraction

import pytest

from fixloop_oracle.formats import FLOAT, Fixed
from fixloop_oracle.learner import Learner, train
from fixloop_oracle.loop import Loop

draw = random.Random(2).uniform
X = [[draw(-1, 1) for _ in range(2)] for _ in range(5)]
Y = [[draw(-4, 4)] for _ in range(5)]
THETA = [draw(-1, 1) for _ in range(9)]
ALWAYS_ON = {"name": "enabol_table", "reset": "never", "sensor": "moved", "order": 1}


def learner(datapath, **changes):
    network = {"layers": [2, 2, 1], "learning_rate": 0.25, "precision": "wide"} | changes
    loop = Loop.build(datapath=datapath, **network)
    return Learner(loop, THETA[: loop.parameter_count])


def test_lms_rounds_the_scaled_error_first():
    precision = {"scaled_error": "ap_fixed<8,6>"}  # floors to quarters
    loop = Loop.build(layers=[2, 1], learning_rate=0.125, datapath="lms", precision=precision)
    step = Learner(loop, [0, 0, 0]).step([[3, -1]], [[3]])
    assert (step["delta"], step["scaled_error"]) == ([[[-3]]], [[[0.25]]])  # not 3/8
    assert (step["weight"], step["bias"]) == ([[[0.75, -0.25]]], [[0.25]])
    assert "weight_gradient" not in step


def test_subtracting_a_floored_update_differs_from_adding_one():
    def theta(subtract):
        settings = {"layers": [1, 1], "bias": False, "loss": "half_sse", "learning_rate": 0.375}
        settings |= {"datapath": {"name": "default", "subtract": subtract}}
        precision = {"update": "ap_fixed<8,6>"}
        return train([[1]], [[1]], theta=[0], steps=1, precision=precision, **settings).theta

    assert (theta(False), theta(True)) == ([0.25], [0.5])


@pytest.mark.parametrize("datapath", ["enabol", "eclair", "lms"])
def test_in_reals_every_datapath_is_plain_descent(datapath):
    layers = [2, 1] if datapath == "lms" else [2, 2, 1]
    own = learner(datapath, layers=layers, real=True, learning_rate=0.05)
    plain = learner("default", layers=layers, real=True, learning_rate=0.05, loss=own.loop.loss)
    assert own.advance(X, Y, 6)["step"] == plain.advance(X, Y, 6)["step"] == list(range(6))
    assert max(abs(a - b) for a, b in zip(own.theta, plain.theta, strict=True)) < Fraction(
        1, 10**50
    )


def test_own_roles_follow_within_their_layer():
    precision = {"activation": "fixed<8,3>", "gradient": "fixed<22,4>"}
    precision["layers"] = {1: {"result_t": "ufixed<6,2>"}}
    first, second = learner("enabol", precision=precision).loop.precision
    assert (first["loss_t"], second["loss_t"]) == (Fixed(16, 6), Fixed(12, 4, signed=False))
    assert (first["controller_metric_t"], first["weight_t"]) == (Fixed(48, 16), FLOAT)


def test_eclairs_input_and_target_belong_to_the_network():
    precision = {"preset": "tight", "layers": {0: {"weight_t": "fixed<5,2>"}}}
    first, _ = learner("eclair", precision=precision).loop.precision
    assert (first["input_t"].width, first["output_t"].width, first["target"]) == (8, 5, FLOAT)


@pytest.mark.parametrize(
    ("datapath", "changes", "counter", "present"),
    [
        ("enabol", {}, "relu_t", True),
        ("enabol", {"layers": [2, 1]}, "relu_t", False),
        ({"name": "enabol", "hidden": "linear"}, {}, "relu_t", False),
        ("enabol", {"bias": False}, "absent_bias_t", True),
        ("enabol", {"bias": False}, "bias_t", False),
        ("default", {"controller": ALWAYS_ON}, "controller_metric_t", True),
        ("default", {"controller": "enabol_table"}, "controller_metric_t", False),
        ("lms", {"layers": [2, 1]}, "gradient", False),
    ],
)
def test_a_run_has_the_counters_of_its_casts(datapath, changes, counter, present):
    run = learner(datapath, **changes)
    log = run.advance(X, Y, 1)
    found = counter in run.overflows, f"overflow_{counter}" in log, f"rail_{counter}" in log
    assert found == (present,) * 3


@pytest.mark.parametrize(
    ("datapath", "changes", "size"),
    [
        ({"name": "default", "delay": 2}, {}, 18),
        ("enabol", {"bias": False, "controller": ALWAYS_ON}, 9),
    ],
)
def test_a_run_carries_on_from_its_datapaths_state(datapath, changes, size):
    first, second = learner(datapath, **changes), learner(datapath, **changes)
    first.advance(X, Y, 3)
    assert len(first.state["datapath"]) == size
    assert any(first.state["datapath"])
    second.state = first.state
    assert second.advance(X, Y, 3) == first.advance(X, Y, 3)
