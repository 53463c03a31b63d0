"""shift.md: the shift throttle."""

import math

import pytest
from hypothesis import strategies as st

from fixloop_compare.bounds import gamma
from fixloop_conformance.core.learner_calls import (
    check_learner,
    check_refused,
    check_tensors,
    learners,
    one_weight,
)
from fixloop_conformance.harness import clause, for_all, premise, share, within, words
from fixloop_conformance.harness.agreement import trained
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.choices import Choices
from fixloop_conformance.harness.laws import controllers
from fixloop_conformance.harness.reference import largest_eigenvalue, learner_of, starts
from fixloop_conformance.harness.words import word

NAME = "shift_throttle"
LAWS = controllers(NAME, chi=[1.8, 0.3, 0.02], polyak=[0.8, 0.1, 64.0])
REGISTERS = ("input_energy", "delta_energy", "delta_ratio", "stiffness")
OF_THE_NETWORK = ("input_energy", "delta_ratio", "stiffness")


@st.composite
def narrowed(draw, datapath="default", **wanted):
    """A learner in which half of the registers have a format of their own."""
    case, choose = draw(learners(datapath, LAWS, **wanted)), Choices(draw)
    counted = learner_of(case).overflows if starts(case) else ()
    for role in (*REGISTERS, "activation_energy", "gradient_energy"):
        if role in counted and choose.sometimes(50):
            kinds = [words.cramped, words.snug, words.roomy, words.odd, words.binary64]
            roles = case["precision"]
            if role not in OF_THE_NETWORK and choose.sometimes(25):
                roles = roles.setdefault("layers", {}).setdefault("0", {})
            roles[role] = words.format_for(choose, kinds, "accumulator")
    return case


@clause("SHIFT-1", "SHIFT-2")
@pytest.mark.parametrize("datapath", ["default", "enabol", "lms"])
@for_all(lambda datapath: narrowed(datapath), examples=8)
def test_registers_of_any_format(subject, datapath, case):
    check_tensors(subject, case)
    check_learner(subject, case)


@clause("SHIFT-1", "SHIFT-2")
@pytest.mark.parametrize("setting", ["frozen", "schedule", "cross_entropy", "activation"])
@for_all(lambda setting: narrowed(**{setting: ()}), examples=4)
def test_registers_with_a_learners_choices(subject, setting, case):
    check_tensors(subject, case)


@clause("SHIFT-2")
@for_all(narrowed(optimizer=("momentum",)), examples=6)
def test_momentum_leaves_the_limits_on_the_gradient(subject, case):
    check_tensors(subject, case)


@clause("SHIFT-1")
def test_default_energies_hold_the_largest_sum(subject):
    precision = {"preset": "wide", "input": word(4, 2), "gradient": word(4, 2)}
    case = call([[-2] * 3] * 3, [[9]] * 3, layers=[3, 1], theta=[0] * 3, precision=precision)
    (step,) = subject.trace(**case.but(controller={"name": NAME}))
    assert (step["input_energy"][0].item(), step["delta_energy"][0].item()) == (36, 12)


@clause("SHIFT-1")
@pytest.mark.parametrize("role", ["activation_energy", "gradient_energy"])
def test_one_layer_and_one_sample_lack_two_registers(subject, role):
    check_refused(subject, one_weight(controller={"name": NAME}), precision={role: word(8, 4)})


@clause("SHIFT-1")
def test_a_last_ratio_that_is_cast_to_zero_counts_as_one(subject):
    case = one_weight(controller={"name": NAME, "polyak": 2}, learning_rate=4)
    run = trained(subject, case.but(precision={"delta_ratio": "ap_ufixed<2,4>"}))
    assert run["log"]["alpha"][0] == 1 / 4


@clause("SHIFT-2")
@for_all(calls(regimes=words.EVERY, steps=(3,), controllers=LAWS, lanes=False), examples=25)
def test_alpha_is_a_power_of_two_or_zero(subject, case):
    premise(starts(case))
    alphas = trained(subject, case)["log"]["alpha"]
    assert all(alpha == 0 or math.frexp(alpha)[0] == 0.5 for alpha in alphas)
    assert all(alpha == 0 or 2**-15 <= alpha <= 1 for alpha in alphas)
    share("steps with 0 < α < 1", sum((alphas > 0) & (alphas < 1)), len(alphas), at_least=0.15)


@clause("SHIFT-2")
@pytest.mark.parametrize(
    ("rate", "alpha"),
    [(1.5, 1), (1.75, 1 / 2), (3, 1 / 2), (3.25, 1 / 4), (3 * 2**14, 2**-15), (50000, 0)],
)
@pytest.mark.parametrize(
    ("batch", "limits"),
    [(1, (1.5, 64)), (1, (64, 3)), (2, (1.5, 64)), (2, (64, 3))],
    ids=["chi alone", "polyak alone", "chi in a batch", "polyak in a batch"],
)
def test_the_fewest_halvings_that_meet_a_limit(subject, batch, limits, rate, alpha):
    """The curvature is 1 and the loss is G² / 2, so each pair of settings asks for α·η ≤ 1.5."""
    law = {"name": NAME, "chi": limits[0], "polyak": limits[1]}
    case = one_weight(controller=law, learning_rate=rate, batch=batch)
    case = case.but(precision={"stiffness": "ap_ufixed<30,20>"})
    assert trained(subject, case)["log"]["alpha"][0] == alpha


@clause("SHIFT-2")
def test_each_layer_has_its_own_alpha_within_half_of_the_limit(subject):
    """The input of 8 gives the first layer a curvature of 64. The second's input is 1."""
    law = {"name": NAME, "chi": 1, "polyak": 2}
    case = call([[8]], [[0]], layers=[1, 1, 1], theta=[1 / 8, 1], controller=law)
    log = trained(subject, case.but(learning_rate=1, loss="half_sse"))["log"]
    found = [log[name][0] for name in ("alpha", "alpha_least", "alpha_greatest")]
    assert found == [1 / 128, 1 / 128, 1 / 2]


@clause("SHIFT-2")
def test_a_scale_below_the_rates_lsb_is_never_rounded_up(subject):
    law = {"name": NAME, "chi": 1 / 8}
    case = one_weight(controller=law, learning_rate=1, precision={"rate": word(4, 2)})
    assert trained(subject, case)["log"]["alpha"][0] == 0


@clause("SHIFT-2")
@pytest.mark.parametrize("setting", ["chi", "polyak"])
@pytest.mark.parametrize(("edge", "beyond"), [(1 / 64, 0.0156), (64, 64.5)])
def test_settings_have_a_range(subject, setting, edge, beyond):
    case = one_weight(controller={"name": NAME, setting: edge})
    check_refused(subject, case, controller={"name": NAME, setting: beyond})


@st.composite
def one_layer_steps(draw):
    """At any rate and gain, with data that the formats hold exactly."""
    choose = Choices(draw)
    inputs, outputs, batch = (choose.between(1, most) for most in (5, 3, 9))
    x = choose.one_of([1, 4, 16]) * choose.values((batch, inputs), 3)
    bias = choose.sometimes(50)
    theta = choose.values(((inputs + bias) * outputs,), 3)
    return call(x, choose.values((batch, outputs), 3), layers=[inputs, outputs], theta=theta).but(
        bias=bias,
        loss=choose.one_of(["mse", "half_sse"]),
        learning_rate=choose.one_of([1.0, 0.046875, 7.0]),
        precision=choose.one_of(["float", "wide"]),
        controller=draw(controllers(NAME, chi=[1.8, 0.3], polyak=[64.0, 64.0, 0.8])),
    )


@clause("SHIFT-3")
@for_all(one_layer_steps(), examples=40)
def test_one_layer_stays_within_chi(subject, case):
    run, sharpness = trained(subject, case), case["learning_rate"] * largest_eigenvalue(case)
    premise(not any(run["overflows"]["stiffness"]))
    alpha, chi = run["log"]["alpha"][0], case["controller"]["chi"]
    share("steps with η·λ_max > 2 and α > 0", sharpness > 2 and alpha > 0, at_least=0.2)
    error_of_lambda = 2 * gamma(case["batch"] + 4 + 8 * (len(case["theta"]) + 1) ** 2)
    within(alpha * sharpness, (chi + alpha * 2**-8) * (1 + error_of_lambda), "αηλ")


@clause("SHIFT-3")
@for_all(one_layer_steps(), examples=20)
def test_one_layer_never_raises_the_loss_on_its_batch(subject, case):
    """With chi ≤ 1.8 the loss falls by a tenth of α·η·‖G‖², far more than binary64 can hide."""
    case = case.but(precision="float", steps=2)
    run = trained(subject, case)
    premise(run["log"]["gradient_norm"][0] > 1e-3 and not any(run["overflows"]["stiffness"]))
    before, after = run["log"]["loss"]
    assert after <= before
