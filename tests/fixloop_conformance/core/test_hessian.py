"""hessian.md: the Hessian and the figures logged from it."""

import numpy as np
from hypothesis import strategies as st

from fixloop_compare.bounds import gamma, hessian_roundings
from fixloop_conformance.harness import clause, for_all, premise, share
from fixloop_conformance.harness.agreement import check_run
from fixloop_conformance.harness.calls import Call, call, calls
from fixloop_conformance.harness.cast_errors import step_errors
from fixloop_conformance.harness.invariants import all_within
from fixloop_conformance.harness.laws import THROTTLE, controllers
from fixloop_conformance.harness.reference import expect, loop_of
from fixloop_oracle.hessian import FIELDS, hessian

# In these regimes a z is either exactly 0 in binary64 too, or nowhere near it.
RUNS = calls(
    regimes=("roomy", "cramped"),
    depths=(1, 2),
    steps=(3,),
    controllers=controllers(THROTTLE, beta=[1.0]),
    lanes=False,
)


def subject_hessian(subject, case) -> np.ndarray:
    return subject.hessian(**{k: case[k] for k in ("x", "y", "layers", "theta", "bias", "loss")})


@clause("HESSIAN-1")
def test_terms_between_layers_make_the_hessian_indefinite(subject):
    # The loss is (v·w − 5)² / 2 at w = 1 and v = 2. The second unit sits on its kink, so it is off.
    case = call([[1]], [[5]], layers=[1, 2, 1], theta=[1, 0, 2, 3])
    expected = [[4, 0, -1, 0], [0, 0, 0, 0], [-1, 0, 1, 0], [0, 0, 0, 0]]
    np.testing.assert_array_equal(subject_hessian(subject, case), expected)
    far = subject_hessian(subject, case.but(y=np.array([[9.0]])))
    assert np.linalg.eigvalsh(far)[0] < 0


@clause("HESSIAN-1", "HESSIAN-3")
@for_all(calls(regimes=("float",), lanes=False, one_batch=True), examples=40, exercised=0.3)
def test_hessian_matches_the_exact_one(subject, case):
    found, loop = subject_hessian(subject, case), loop_of(case)
    real = expect(case, real=True)
    premise(not step_errors(loop, real.thetas[0], real.steps[0]).near_a_kink)
    theta, x, y = case["theta"], case["x"], case["y"]
    exact = np.array(hessian(loop, theta, x, y), dtype=float)
    sizes = np.array(hessian(loop, abs(theta), abs(x), -abs(y)), dtype=float)
    # One more rounding made `exact` a float.
    all_within(abs(found - exact), gamma(hessian_roundings(loop) + 1) * sizes, "H")


@clause("HESSIAN-2", "HESSIAN-3")
@for_all(st.builds(Call.but, RUNS, hessian_every=st.sampled_from([2, 1])), examples=25)
def test_logged_hessian_figures(subject, case):
    last = check_run(subject, case, *FIELDS).steps[-1]["log"]
    differ = last["throttled_radius"] != last["spectral_radius"]
    share("runs whose two radii differ", differ, at_least=0.08)


@clause("HESSIAN-2")
def test_a_feedback_gain_scales_the_step_in_the_radius(subject):
    datapath = {"name": "eclair", "feedback_gain": 8}
    settings = {"layers": [1, 1], "theta": [0, 0], "learning_rate": 0.25, "hessian_every": 1}
    case = call(
        [[1]], [[1]], datapath=datapath, loss="mse", bias=True, precision="wide", **settings
    )
    (step,) = check_run(subject, case, *FIELDS).steps
    assert abs(step["log"]["spectral_radius"] - 3) < 1e-9  # |1 − η·(8/2)·4|


@clause("HESSIAN-2")
def test_a_negative_eigenvalue_sets_the_radius(subject):
    case = call([[1]], [[40]], layers=[1, 1, 1], theta=[1, 1], learning_rate=0.01, hessian_every=1)
    (step,) = check_run(subject, case, *FIELDS).steps
    assert step["log"]["spectral_radius"] > 1 > abs(1 - 0.01 * step["log"]["lambda_max"])
