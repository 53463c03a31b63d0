"""datapath.md: roles, the forward pass and the update."""

import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, count, for_all, share, within, words
from fixloop_conformance.harness.agreement import (
    THETA,
    check_run,
    check_same_run,
    check_trace,
    trained,
)
from fixloop_conformance.harness.calls import Call, call, calls, share_lanes
from fixloop_conformance.harness.laws import THROTTLE, controllers
from fixloop_conformance.harness.reference import loop_of, vectors
from fixloop_conformance.harness.words import EVERY, word

ONE_STEP = calls(regimes=EVERY)
THROTTLED = controllers(THROTTLE, beta=[1.0, 0.3, 40.0], alpha_min=[0.01, 0.3])
SMALL = call([[1.0]], [[0.0]], layers=[1, 1], theta=[1.0])
A, B, C = word(7, 3, "AP_TRN"), word(9, 4, "AP_RND_CONV"), word(6, 2, "AP_RND", "AP_WRAP")
SHORTHANDS = [
    "wide",
    "tight",
    "float",
    B,
    {"weight": A},
    {"activation": A},
    {"accumulator": B},
    {"gradient": B, "update": A, "bias": C},
    {"preset": "tight", "weight": B, "rate": word(8, 2)},
    {"weight": A, "activation": B, "accumulator": B, "layers": {"1": {"weight": C}}},
    {"activation": B, "layers": {"0": {"activation": C, "accumulator": A}, "1": {"activation": A}}},
    {"preset": "wide", "layers": {"0": {"weight": C, "accumulator": A}}},
]


def spelt_out(case: Call) -> dict:
    table = loop_of(case).precision
    layers = {
        str(number): {role: str(roles[role]) for role in words.LAYER_ROLES}
        for number, roles in enumerate(table)
    }
    return {role: str(format) for role, format in table[0].items()} | {"layers": layers}


@clause("DATAPATH-1")
@pytest.mark.parametrize("shorthand", SHORTHANDS, ids=range(len(SHORTHANDS)))
def test_a_shorthand_runs_as_its_roles_spelt_out(subject, shorthand):
    generator = np.random.default_rng(0)
    # The large scales reach the rails, which shows each role's integer bits as well.
    for scale in (1, 6, 200):
        x, y = generator.normal(0, scale, (2, 8, 2))
        theta = generator.normal(0, math.sqrt(scale), 17)
        case = call(x, y, layers=[2, 3, 2], theta=theta, bias=True, batch=4, steps=2)
        throttle = {"name": THROTTLE, "alpha_min": 0.25}
        case = case.but(learning_rate=0.11, precision=shorthand, controller=throttle)
        explicit = case.but(precision=spelt_out(case))
        check_same_run(trained(subject, explicit), trained(subject, case))
        count()


@clause("DATAPATH-1")
@pytest.mark.parametrize("layers", [{"0": {"input": A}}, {"0": {"rate": A}}, {"1": {"weight": A}}])
def test_overrides_of_network_roles_or_missing_layers_are_refused(subject, layers):
    with pytest.raises(ValueError):  # noqa: PT011
        subject.train(**SMALL.but(precision=SMALL["precision"] | {"layers": layers}))


@clause("DATAPATH-2")
@for_all(ONE_STEP, examples=20)
def test_inputs_and_targets_are_cast(subject, case):
    check_trace(subject, case, "input", "target")
    (step,), others = subject.trace(**case), [False] * (len(case["layers"]) - 2)
    assert [part is not None for part in step["input"]] == [True, *others]
    assert [part is not None for part in step["target"]] == [*others, True]


@clause("DATAPATH-2")
@for_all(calls(regimes=("cramped", "odd", "snug"), steps=(0,)), examples=20)
def test_theta_is_cast_at_the_start_uncounted(subject, case):
    check_run(subject, case, *THETA, "overflows")


@clause("DATAPATH-2")
@for_all(calls(regimes=("roomy",), depths=(1,), steps=(5,), lanes=False), examples=20)
def test_batches_go_round_the_rows(subject, case):
    share("runs that wrap", case["steps"] * case["batch"] > len(case["x"]), at_least=0.3)
    check_run(subject, case, *THETA)


@clause("DATAPATH-3")
@for_all(calls(regimes=words.MOSTLY_CRAMPED), examples=80)
def test_multiply_accumulate(subject, case):
    expected = check_trace(subject, case, "accumulator")
    share(
        "runs whose accumulator overflows",
        expected.total("overflow_accumulator") > 0,
        at_least=0.08,
    )
    share_lanes(case["layers"][1:], "layer widths")


@clause("DATAPATH-3")
@pytest.mark.parametrize("overflow", words.OVERFLOWS)
def test_a_partial_sum_overflows_though_the_whole_would_fit(subject, overflow):
    case = call([[1.5, 1.5, -1.5]], [[0]], layers=[3, 1], theta=[1, 1, 1])
    roles = dict.fromkeys(words.ROLES, word(12, 4)) | {
        "accumulator": word(6, 2, "AP_RND", overflow)
    }
    expected = check_trace(subject, case.but(precision=roles), "accumulator")
    assert expected.total("overflow_accumulator") > 0


@clause("DATAPATH-3")
@pytest.mark.parametrize("lsb_exponent", [-6, 0, 6])
@pytest.mark.parametrize("last_code", [7, 8])
def test_a_sum_that_ends_on_its_rail_or_just_past_it(subject, lsb_exponent, last_code):
    lsb = 2.0**lsb_exponent
    case = call([[8 * lsb] * 3 + [last_code * lsb]], [[0]], layers=[4, 1], theta=[1] * 4)
    roles = dict.fromkeys(words.ROLES, word(20, 12)) | {"accumulator": word(6, 6 + lsb_exponent)}
    expected = check_trace(subject, case.but(precision=roles), "accumulator")
    assert expected.total("overflow_accumulator") == (last_code == 8)


@clause("DATAPATH-3")
@for_all(calls(regimes=("long",), lanes=False), examples=10)
def test_words_past_48_bits_are_exact_or_refused(subject, case):
    case = case.but(precision=case["precision"] | {"accumulator": word(70, 10, "AP_TRN")})
    try:
        subject.train(**case)
    except ValueError:
        share("runs past 48 bits refused", 1)
    else:
        share("runs past 48 bits refused", 0)
        check_run(subject, case, *THETA)


@pytest.mark.parametrize(
    "tensor",
    [
        pytest.param("accumulator", marks=clause("DATAPATH-3")),
        pytest.param("raw_weight_update", marks=clause("DATAPATH-6")),
        pytest.param("delta", marks=clause("BACKPASS-2")),
        pytest.param("weight_gradient", marks=clause("BACKPASS-4")),
    ],
)
@for_all(calls(regimes=("hairline",), depths=(2, 1), lanes=False), examples=40)
def test_the_last_bits_of_a_96_bit_product_decide_its_cast(subject, tensor, case):
    check_trace(subject, case, tensor)


@clause("DATAPATH-4")
@for_all(calls(regimes=EVERY, depths=(2, 3, 1)), examples=40)
def test_forward_pass(subject, case):
    check_trace(subject, case, "activation")


@clause("DATAPATH-5")
@for_all(ONE_STEP, examples=40)
def test_loss(subject, case):
    check_run(subject, case, "loss")


@clause("DATAPATH-6")
@for_all(ONE_STEP, examples=40)
def test_raw_update(subject, case):
    check_trace(subject, case, "raw_weight_update", "raw_bias_update")


@clause("DATAPATH-6")
@pytest.mark.parametrize(
    ("learning_rate", "rate"),
    [(0.0, "float"), (-0.5, "float"), (0.01, word(5, 2)), (2.5, word(8, 2)), (0.5, word(8, 1))],
    ids=["zero", "negative", "rounds to zero", "overflows", "cannot hold 1"],
)
def test_a_rate_that_its_format_spoils_is_refused(subject, learning_rate, rate):
    case = SMALL.but(learning_rate=learning_rate, precision=SMALL["precision"] | {"rate": rate})
    with pytest.raises(ValueError):  # noqa: PT011
        subject.train(**case)


@clause("DATAPATH-7")
@for_all(calls(regimes=EVERY, steps=(2, 3), controllers=THROTTLED, lanes=False), examples=40)
def test_scaled_update(subject, case):
    expected = check_trace(subject, case, "weight_update", "bias_update")
    share("runs with α < 1", expected.steps[-1]["log"]["alpha"] < 1, at_least=0.25)


@clause("DATAPATH-7")
@pytest.mark.parametrize("rounding", words.ROUNDINGS)
def test_the_last_bits_of_the_scaled_update_decide_its_cast(subject, rounding):
    # G jumps from 0 to −y, which drives α to its floor. Both are a few hairs off a coarse grid.
    hair, fine = 2.0**-words.HAIR_BITS, word(48, 48 - words.HAIR_BITS, rounding)
    y = [whole + hairs * hair for whole in (-2, -1, 1, 3) for hairs in range(-3, 4)]
    case = call([[0], [1]], [y, y], layers=[1, len(y)], theta=np.zeros(len(y)), batch=1, steps=2)
    roles = case["precision"] | {"update": fine, "rate": fine}
    throttle = {"name": THROTTLE, "alpha_min": 0.5 + hair}
    case = case.but(learning_rate=1.0, precision=roles, controller=throttle)
    assert check_trace(subject, case, "weight_update").steps[1]["log"]["alpha"] == 0.5 + hair


@clause("DATAPATH-8")
@for_all(calls(regimes=EVERY, steps=(1, 2, 4)), examples=50)
def test_new_parameters(subject, case):
    expected = check_run(subject, case, *THETA)
    share("runs in which θ moves", expected.thetas[0] != expected.thetas[-1], at_least=0.3)


@clause("DATAPATH-8", "LOG-1")
@pytest.mark.parametrize("regime", list(words.REGIMES))
@for_all(lambda regime: calls(regimes=(regime,), steps=(2,), controllers=THROTTLED), examples=20)
def test_whole_runs_in_each_kind_of_format(subject, regime, case):
    check_run(subject, case, *THETA, "loss", "curvature", "overflows", "stopped")


@st.composite
def explosions(draw):
    """Runs with `float` roles and sizes near the end of binary64."""
    case = draw(calls(regimes=("float", "mixed"), steps=(6,), lanes=False, controllers=THROTTLED))
    sizes = st.sampled_from([1.0, 1e20, 1e60, 1e100, 1e153, 1e200, 1e307])
    scaled = {name: case[name] * draw(sizes) for name in draw(st.sampled_from(["x", "y", "xy"]))}
    roles = case["precision"] | dict.fromkeys(["rate", "input", "target", "accumulator"], "float")
    return case.but(**scaled, precision=roles, learning_rate=draw(sizes))


@clause("DATAPATH-9")
@for_all(explosions(), examples=45)
def test_a_void_step_stops_the_run_and_leaves_no_trace(subject, case):
    expected = check_run(subject, case, *THETA, "loss", "stopped", "overflows", "total_lost")
    share("runs that stop", expected.learner.stopped, at_least=0.15)


@clause("DATAPATH-9")
@pytest.mark.parametrize("name", ["x", "y", "theta"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_non_finite_data_is_refused(subject, name, value):
    with pytest.raises(ValueError):  # noqa: PT011
        subject.train(**SMALL.but(**{name: np.full_like(SMALL[name], value)}))


@clause("DATAPATH-10")
@pytest.mark.parametrize("line", vectors("loops.jsonl"), ids=lambda line: line["name"])
def test_golden_runs(subject, line):
    run = trained(subject, call(**{k: v for k, v in line.items() if k not in ("name", "expected")}))
    np.testing.assert_array_equal(run["theta"], line["expected"]["theta"], err_msg="θ")
    np.testing.assert_array_equal(run["log"]["alpha"], line["expected"]["alpha"], err_msg="α")


@clause("DATAPATH-10")
def test_published_vitis_losses(subject):
    (published,) = vectors("vitis_log.json")
    x = np.random.default_rng(42).uniform(0, 1, (1000, 4))
    y = x @ np.array(published["teacher"]).T
    x, y = (rows.astype(np.float32)[published["order"]] for rows in (x, y))
    losses = trained(subject, call(x, y, **published["train"]))["log"]["loss"][::10]
    for found, printed in zip(losses, published["loss_every_10_steps"], strict=True):
        last_digit = 10.0 ** (Decimal(printed).adjusted() - 5)
        within(abs(found - float(printed)), 2**-16 + last_digit / 2, f"loss {printed}")
        count()
