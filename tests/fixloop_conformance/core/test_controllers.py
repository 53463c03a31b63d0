"""controllers.md: the battery that every law faces."""

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_compare.bounds import gamma
from fixloop_conformance.capabilities.core import Oracle
from fixloop_conformance.harness import clause, for_all, premise
from fixloop_conformance.harness.agreement import (
    THETA,
    as_result,
    check_run,
    check_same_run,
    trained,
)
from fixloop_conformance.harness.calls import call, calls, layer_sizes
from fixloop_conformance.harness.invariants import check_cosines
from fixloop_conformance.harness.laws import NAMES, WITH_A_RAIL, controllers
from fixloop_conformance.harness.reference import loop_of, starts
from fixloop_conformance.harness.words import EVERY
from fixloop_oracle.formats import cast

every_law = pytest.mark.parametrize("name", NAMES)
STEERING = ("loss", "curvature", "instability", "alpha_least", "alpha_greatest", "alpha")


def runs(regimes=EVERY):
    """For a test of `every_law`: the strategy for the law that it is given."""
    return lambda name: calls(
        regimes=regimes, depths=(1, 2, 3), steps=(5, 9), controllers=controllers(name), lanes=False
    )


FINE_RUNS = runs(("roomy", "long", "float"))


@clause("CONTROL-1")
@every_law
@for_all(runs(), examples=15)
def test_a_law_follows_its_formula(subject, name, case):
    check_run(subject, case, *STEERING, *THETA, "overflows", "total_lost")


@clause("CONTROL-2")
@every_law
@for_all(FINE_RUNS, examples=10, exercised=0.3)
def test_scales_are_rates_between_zero_and_one(subject, name, case):
    premise(starts(case))
    log, loop = trained(subject, case)["log"], loop_of(case)
    least, mean, greatest = log["alpha_least"], log["alpha"], log["alpha_greatest"]
    slack = 1 + gamma(loop.parameter_count)
    assert ((least >= 0) & (least <= mean * slack) & (mean <= greatest * slack)).all()
    assert (np.maximum(mean, greatest) <= 1).all()
    assert all(cast(scale, loop.rate_format) == scale for scale in [*least, *greatest])
    if name not in WITH_A_RAIL:
        check_cosines(loop, log)


@clause("CONTROL-3")
@every_law
@pytest.mark.parametrize("precision", ["float", "wide"])
def test_a_law_stands_still_when_there_is_nothing_to_learn(subject, name, precision):
    case = call([[1, 2]], [[2]], layers=[2, 1], theta=[1, 0.5], steps=5, precision=precision)
    run = trained(subject, case.but(controller={"name": name}))
    log = run["log"]
    np.testing.assert_array_equal(run["theta"], case["theta"])
    np.testing.assert_array_equal([log["curvature"], log["instability"]], np.zeros((2, 5)))
    assert np.isnan([log["cosine"], log["budget_cosine"]]).all()


@clause("CONTROL-4", "LOG-5")
@every_law
@for_all(
    lambda name: st.tuples(FINE_RUNS(name), st.sets(st.integers(0, 5), min_size=1)), examples=6
)
def test_cutting_a_run_into_chunks_changes_nothing(subject, name, drawn):
    case, cuts = drawn
    premise(starts(case))
    chunks = np.diff([0, *sorted(cuts), case["steps"]]).tolist()
    unbounded = {key: value for key, value in case.items() if key != "steps"}
    resumed = as_result(subject.train_in_chunks(chunks, **unbounded))
    check_same_run(trained(subject, case), resumed)


_STAGES = {"name": "step", "steps": 2}
_DELAYED = {"datapath": {"name": "default", "delay": 2}, "weight_rounding": "residual"}
WITH_STATE = {
    "adam": {"optimizer": "adam", "schedule": _STAGES, **_DELAYED},
    "momentum": {"optimizer": "momentum", "frozen": [0], **_DELAYED},
    "lms": _DELAYED | {"datapath": {"name": "lms", "delay": 2}, "layers": [2, 2], "batch": 1},
    "absent biases": {
        "datapath": "enabol",
        "bias": False,
        "schedule": _STAGES,
        "precision": {"preset": "wide", "absent_bias_t": "ap_fixed<16,6>"},
    },
}


@clause("CONTROL-5")
@pytest.mark.parametrize("learner", WITH_STATE)
def test_the_order_of_the_datapaths_state(subject, learner):
    settings = {"layers": [2, 3, 2], "bias": True, "precision": "wide"} | WITH_STATE[learner]
    count = sum(layer_sizes(settings["layers"], settings["bias"]))
    x, y = [[1, 0.5], [-0.25, 0.75]], [[1, -1], [0.5, 2]]
    case = call(x, y, theta=np.cos(np.arange(count)), steps=3, learning_rate=0.125, **settings)
    np.testing.assert_array_equal(subject.datapath_state(**case), Oracle().datapath_state(**case))
