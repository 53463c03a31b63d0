"""cosine.md: the direction of an update."""

import numpy as np
import pytest

from fixloop_conformance.harness import clause, for_all, share
from fixloop_conformance.harness.agreement import check_run, trained
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.invariants import check_cosines, cosine_bounds
from fixloop_conformance.harness.laws import THROTTLE, controllers
from fixloop_conformance.harness.reference import loop_of
from fixloop_conformance.harness.words import EVERY, ROLES, word

RUNS = calls(regimes=EVERY, steps=(2,), depths=(1, 2), controllers=controllers(THROTTLE))
THROTTLED_RUNS = calls(
    regimes=("roomy", "roomy", "long", "mixed", "float"),
    steps=(8,),
    controllers=controllers(THROTTLE, beta=[1.0, 0.3, 4.0]),
    learning_rates=(0.05, 0.1, 0.25),
    lanes=False,
)


@clause("COSINE-1")
@for_all(RUNS, examples=40)
def test_update_cosine(subject, case):
    cosines = [step["log"]["cosine"] for step in check_run(subject, case, "cosine").steps]
    share("steps with a cosine", len(cosines) - cosines.count(None), len(cosines), at_least=0.3)


@clause("COSINE-1", "COSINE-2")
def test_a_dead_update_has_no_cosine(subject):
    roles = dict.fromkeys(ROLES, word(16, 4)) | {"update": word(4, 4)}
    log = trained(subject, call([[1]], [[0.25]], layers=[1, 1], theta=[0], precision=roles))["log"]
    assert np.isnan([log["cosine"], log["budget_cosine"]]).all()


@clause("COSINE-1")
def test_the_update_cosine_includes_the_rail(subject):
    log = trained(subject, DISTORTIONS["row and column projection"])["log"]
    assert log["cosine"][0] < 0 < log["budget_cosine"][0]


@clause("COSINE-2")
@for_all(RUNS, examples=40)
def test_budget_cosine(subject, case):
    check_run(subject, case, "budget_cosine")


@clause("COSINE-3")
@for_all(THROTTLED_RUNS, examples=80)
def test_a_scalar_alpha_keeps_the_direction(subject, case):
    log = trained(subject, case)["log"]
    assert (log["alpha_least"] == log["alpha_greatest"]).all(), "the throttle's α is one scalar"
    check_cosines(loop_of(case), log, at_least=0.25)


FINE = dict.fromkeys(ROLES, word(24, 10))
DISTORTIONS = {
    # Each layer has one parameter, so clipping by value gives each layer its own α.
    "per-layer alphas": call(
        [[1]],
        [[3]],
        layers=[1, 1, 1],
        theta=[4, 0.25],
        precision=FINE,
        controller={"name": "clip_value", "max_value": 0.5},
    ),
    "saturation": call(
        [[8, 1]], [[1]], layers=[2, 1], theta=[0, 0], precision=FINE | {"update": word(14, 0)}
    ),
    "row and column projection": call(
        [[1, 0.5]],
        [[4]],
        layers=[2, 1],
        theta=[1, 1],
        precision=FINE,
        controller={"name": "legacy_row_col_projection", "kappa": 1.0},
    ),
}


@clause("COSINE-4")
@pytest.mark.parametrize("distortion", list(DISTORTIONS))
def test_the_bound_bites(subject, distortion):
    case = DISTORTIONS[distortion]
    undistorted = case.but(precision=FINE, controller={"name": "none"})
    for run, breaks in ((case, True), (undistorted, False)):
        log = trained(subject, run)["log"]
        bound = cosine_bounds(loop_of(run), log)["cosine"]
        assert bound.applies[0]
        assert (1 - log["cosine"][0] > bound.shortfall[0]) == breaks
