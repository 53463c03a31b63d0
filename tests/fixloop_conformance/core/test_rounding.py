"""rounding.md: stochastic and residual rounding of the weights."""

from fractions import Fraction

import numpy as np
import pytest

from fixloop_conformance.core.learner_calls import (
    check_learner,
    check_refused,
    check_tensors,
    learners,
    one_weight,
    thetas,
)
from fixloop_conformance.harness import clause, count, for_all, premise, share, words
from fixloop_conformance.harness.agreement import THETA, check_run, trained
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.laws import NAMES, controllers
from fixloop_conformance.harness.reference import learner_of, loop_of
from fixloop_oracle import rounding
from fixloop_oracle.arithmetic import exact
from fixloop_oracle.network import PARTS

WEIGHT, LSB = words.word(8, 4), 2**-4


def like_theta(step, pattern):
    layers = zip(
        *(step.get(pattern.format(p), [None] * len(step["weight"])) for p in PARTS), strict=True
    )
    tensors = [np.ravel(tensor) for layer in layers for tensor in layer if tensor is not None]
    return np.array(list(map(Fraction, np.concatenate(tensors))))


@clause("ROUNDING-1")
@pytest.mark.parametrize("name", ["stochastic", "residual"])
@pytest.mark.parametrize("datapath", ["default", "lms"])
def test_the_update_keeps_its_extra_bits(subject, datapath, name):
    case = one_weight(0, 3 * LSB / 128, datapath=datapath, weight_rounding=name)
    (step,) = subject.trace(**case.but(precision={"weight": WEIGHT, "update": WEIGHT}))
    assert step["weight_update"][0] == 3 * LSB / 256


@clause("ROUNDING-1")
@pytest.mark.parametrize(
    "changes",
    [
        {"precision": {"weight": "ap_ufixed<8,4>"}},
        {"precision": {"weight": WEIGHT, "weight_residual": "ap_ufixed<16,4>"}},
        {"weight_rounding": {"name": "residual", "bits": 0}},
        {"weight_rounding": {"name": "stochastic", "bits": 25}},
    ],
    ids=str,
)
def test_unsigned_updates_and_bits_out_of_range_are_refused(subject, changes):
    check_refused(subject, one_weight(weight_rounding="residual"), **changes)


@clause("ROUNDING-1")
def test_a_frozen_layer_may_be_unsigned(subject):
    formats = {"preset": "wide", "layers": {"0": {"weight": "ap_ufixed<8,4>"}}}
    network = {"layers": [1, 1, 1], "theta": np.array([1, 0.5]), "frozen": [0]}
    case = one_weight(weight_rounding="residual", precision=formats).but(**network)
    check_run(subject, case, *THETA)


@clause("ROUNDING-1")
@for_all(
    learners(
        "default",
        controllers("margin_throttle", keep_alive=[True], chi=[0.02]) | controllers(*NAMES),
        ("roomy", "snug", "cramped"),
        weight_rounding=(),
    ),
    examples=10,
)
def test_rounding_under_any_controller(subject, case):
    check_learner(subject, case)


@clause("ROUNDING-2")
@pytest.mark.parametrize("name", ["default", "lms"])
@for_all(lambda name: learners(name, weight_rounding=("stochastic",)), examples=7)
def test_stochastic_rounding(subject, name, case):
    check_learner(subject, case)


@clause("ROUNDING-3")
@pytest.mark.parametrize(
    ("bits", "fine_lsbs"), [(1, range(-3, 4)), (3, range(-9, 10)), (8, [-1, 0, 77])], ids=str
)
def test_the_mean_over_all_random_bits_is_the_exact_sum(subject, bits, fine_lsbs):
    """Each row of W has one θ and one Δ, and is long enough to meet every value of r."""
    inputs, updates = 12 * 2**bits, np.multiply(fine_lsbs, LSB / 2**bits)
    starts = np.resize([-LSB, 0, 5 * LSB], len(updates))
    case = call(
        np.ones((1, inputs)),
        [inputs * starts + 2 * updates],
        layers=[inputs, len(updates)],
        theta=np.repeat(starts, inputs),
        weight_rounding={"name": "stochastic", "bits": bits},
        precision={"weight": WEIGHT},
    )
    loop = loop_of(case)
    drawn = [rounding.random_bits(0, 0, it, bits) for it in loop.parameters(loop.casts())]
    rows = np.reshape([drawn, trained(subject, case)["theta"]], (2, -1, inputs))
    for wanted, r, theta in zip(starts + updates, *rows, strict=True):
        outcomes = set(zip(r, theta, strict=True))
        assert sorted(value for value, _ in outcomes) == list(range(2**bits))
        assert sum(exact(new) for _, new in outcomes) / 2**bits == wanted
    count(len(updates))


@clause("ROUNDING-4")
def test_what_saturation_takes_is_not_kept(subject):
    case = one_weight(7, 11, weight_rounding="residual", precision={"weight": WEIGHT})
    case = case.but(x=np.ones((2, 1)), y=np.array([[11], [7 - LSB]]))
    assert thetas(subject, case, 2) == [8 - LSB, 7.5 - LSB]


@clause("ROUNDING-4")
@for_all(calls(regimes=["roomy", "snug"], depths=(1, 2), steps=(6,), lanes=False), examples=7)
def test_residual_rounding_loses_nothing(subject, case):
    premise("float" not in (case["precision"]["weight"], case["precision"]["bias"]))
    case = case.but(weight_rounding="residual")
    steps, learner = subject.trace(**case), learner_of(case)
    premise(not any(np.any(step["log"][f"overflow_{p}"]) for step in steps for p in PARTS))
    total = np.array(learner.theta)
    for step in steps:
        total = total + like_theta(step, "{}_update")
        assert list(like_theta(step, "{}") + like_theta(step, "{}_residual")) == list(total)
    share("runs that end with a residual", any(like_theta(steps[-1], "{}_residual")), at_least=0.5)


@clause("ROUNDING-4")
@pytest.mark.parametrize("name", ["default", "lms"])
@for_all(lambda name: learners(name, weight_rounding=("residual",)), examples=7)
def test_residual_rounding(subject, name, case):
    check_learner(subject, case)


@clause("ROUNDING-1", "ROUNDING-4")
@for_all(learners(weight_rounding=()), examples=5)
def test_the_tensors_of_either_rounding(subject, case):
    check_tensors(subject, case)
