"""rails.md: the gain, and the rails that hold it."""

import numpy as np
import pytest

from fixloop_compare.bounds import gain_roundings, gamma
from fixloop_conformance.harness import clause, example, for_all, share, within
from fixloop_conformance.harness.agreement import THETA, check_run, trained
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.cast_errors import largest_error, narrowing
from fixloop_conformance.harness.invariants import all_within, check_gain
from fixloop_conformance.harness.laws import WITH_A_RAIL, controllers
from fixloop_conformance.harness.reference import expect, loop_of
from fixloop_conformance.harness.words import EVERY
from fixloop_oracle.arithmetic import REAL
from fixloop_oracle.rails import row_l1, spectral

STATIC, LOOSE = "global_static_kappa_scale", "loose_kappa_plus_throttle"
PROJECTION = "legacy_row_col_projection"
NORMS = ["row_l1", "spectral"]
LOW_LIMITS = [0.5, 0.1, 1.3]


def runs(*names, steps=(1, 3), regimes=EVERY, **given):
    return calls(
        regimes=regimes, steps=steps, controllers=controllers(*names, **given), lanes=False
    )


def weights(case, theta) -> list[np.ndarray]:
    return [np.array(layer.weight) for layer in loop_of(case).unpack(theta.tolist())]


def true_norms(case, theta) -> np.ndarray:
    norm = spectral if case["controller"].get("gain_norm") == "spectral" else row_l1
    return np.array([float(norm(weight.tolist(), REAL)) for weight in weights(case, theta)])


def check_rail(subject, case):
    expected = check_run(subject, case, *THETA)
    free = expect(case.but(controller={"name": "none"}, steps=1))
    share("runs in which the rail acts", expected.thetas[1] != free.thetas[1], at_least=0.08)


@clause("RAIL-1")
@for_all(calls(regimes=EVERY, controllers=controllers(STATIC, k_max=[1e9])), examples=40)
def test_gain(subject, case):
    check_run(subject, case, "gain")


@clause("RAIL-1")
@for_all(runs(STATIC, regimes=("float", "roomy"), k_max=[1e9], gain_norm=["spectral"]), examples=25)
def test_the_rotations_find_the_largest_singular_value(subject, case):
    run = trained(subject, case)
    gain = np.prod([np.linalg.norm(weight, 2) for weight in weights(case, run["theta"])])
    # LAPACK's figure, the independent one here, is allowed the same error as the subject's.
    within(abs(run["log"]["gain"][-1] - gain), 2 * gamma(gain_roundings(loop_of(case))) * gain)


@clause("RAIL-1")
@pytest.mark.parametrize("layers", [[5, 4], [3, 6], [4, 4]], ids=str)
def test_every_bit_of_the_spectral_norm_shows_in_a_float_rail(subject, layers):
    rail = {"name": STATIC, "gain_norm": "spectral", "k_max": 0.7}
    for theta in np.random.default_rng(layers).normal(size=(4, layers[0] * layers[1])):
        case = call([[1] * layers[0]], [[0] * layers[1]], layers=layers, theta=theta)
        with example():
            check_run(subject, case.but(controller=rail), *THETA)


@clause("RAIL-2")
@for_all(runs(STATIC) | runs(STATIC, k_max=LOW_LIMITS), examples=45)
def test_global_scale(subject, case):
    check_rail(subject, case)


@clause("RAIL-3")
@for_all(runs(LOOSE, steps=(3,), k_max=LOW_LIMITS), examples=40)
def test_loose_rail_with_the_throttle(subject, case):
    check_rail(subject, case)


@clause("RAIL-4")
@for_all(runs(PROJECTION), examples=45)
def test_row_and_column_projection(subject, case):
    check_rail(subject, case)


GROWING = call(
    [[1, 0.5]], [[40, -30]], layers=[2, 3, 2], theta=np.arange(1, 18) / 20, bias=True, steps=2
)


@pytest.mark.parametrize(
    "controller",
    [
        pytest.param({"name": STATIC}, marks=clause("RAIL-2")),
        pytest.param({"name": STATIC, "gain_norm": "spectral"}, marks=clause("RAIL-2")),
        pytest.param({"name": LOOSE}, marks=clause("RAIL-3")),
        pytest.param({"name": PROJECTION}, marks=clause("RAIL-4")),
        pytest.param({"name": PROJECTION, "kappa": [0.5, 3.0]}, marks=clause("RAIL-4")),
    ],
    ids=lambda controller: "-".join(map(str, controller.values())),
)
def test_limits_on_growing_weights(subject, controller):
    expected = check_run(subject, GROWING.but(controller=controller), *THETA)
    assert expected.thetas[1] != expect(GROWING).thetas[1]


@clause("RAIL-2", "RAIL-3", "RAIL-4")
@pytest.mark.parametrize("name", WITH_A_RAIL)
@pytest.mark.parametrize("weight", [0.0, 1e308])
def test_zero_or_huge_weights_give_no_default_limit(subject, name, weight):
    with pytest.raises(ValueError):  # noqa: PT011
        subject.train(**GROWING.but(theta=np.full(17, weight), controller={"name": name}))


@clause("RAIL-5")
@for_all(runs(STATIC, LOOSE, k_max=LOW_LIMITS, gain_norm=NORMS), examples=60)
def test_gain_after_the_rail(subject, case):
    norms, k_max = true_norms(case, trained(subject, case)["theta"]), case["controller"]["k_max"]
    share("runs that end above 90% of k_max", norms.prod() > 0.9 * k_max, at_least=0.2)
    check_gain(loop_of(case), norms.prod(), norms[None], k_max)


@clause("RAIL-6")
@for_all(runs(PROJECTION, kappa=LOW_LIMITS), examples=40)
def test_sums_after_projection(subject, case):
    kappa, table = case["controller"]["kappa"], loop_of(case).precision
    for weight, roles in zip(weights(case, trained(subject, case)["theta"]), table, strict=True):
        for axis, count in enumerate(weight.shape):
            sums = abs(weight).sum(axis=axis)
            slack = count * largest_error(roles["weight"])
            slack += kappa * (narrowing(roles["weight"], 1) * narrowing(roles["rate"], 1) - 1)
            # This test's own sum makes up to `count` more roundings.
            all_within(sums - kappa, slack + (kappa + slack) * gamma(2 * count + 2), "sum − kappa")
            share("lines above 90% of kappa", (sums > 0.9 * kappa).sum(), len(sums), at_least=0.1)
