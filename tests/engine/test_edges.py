"""The engine's Python face at its edges: limits from both sides, properties and defaults."""

import math
from contextlib import nullcontext
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

import fixloop
from fixloop.engine.hessian import hessian
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta
from fixloop.errors import InputError
from fixloop.formats.arrays import as_floats
from fixloop.formats.fixed import FLOAT, parse_format
from fixloop.formats.precision import Precision
from fixloop_oracle.learner import train as oracle_train


def refused_if(condition, match=None):
    return pytest.raises(InputError, match=match) if condition else nullcontext()


def tiny(**changes):
    return fixloop.train(**{"x": [[1]], "y": [[0]], "layers": [1, 1], "steps": 1} | changes)


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize(
    ("text", "limit"), [("fixed<{},1>", 512), ("fixed<8,{}>", 480), ("fixed<8,-{}>", 480)]
)
def test_limits_of_a_format(text, limit, excess):
    with refused_if(excess):
        parse_format(text.format(limit + excess))


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize(
    ("text", "limit"), [("fixed<{},1>", 48), ("fixed<8,{}>", 200), ("fixed<8,-{}>", 200)]
)
def test_limits_of_the_engines_words(text, limit, excess):
    with refused_if(excess):
        tiny(precision={"update": text.format(limit + excess)})


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize(
    ("what", "sizes"),
    [
        ("layers", lambda more: {"layers": [1] * (65 + more)}),
        ("parameters", lambda more: {"layers": [2_000_000 + more, 1]}),
        ("batch × units", lambda more: {"layers": [1, 1], "batch": 10_000_000 + more}),
        ("batch × parameters", lambda more: {"layers": [1000, 1000], "batch": 1000 + more}),
    ],
)
def test_limits_of_a_loop(what, sizes, excess):
    with refused_if(excess, f"^{what}: "):
        Loop.build(bias=False, **sizes(excess))


@pytest.mark.parametrize(
    ("text", "lsb", "lowest", "highest"),
    [
        ("ap_fixed<5,2>", 0.125, -2, 1.875),
        ("ap_ufixed<3,5>", 4, 0, 28),
        ("ap_fixed<2,2,AP_RND,AP_SAT_SYM>", 1, -1, 1),
    ],
)
def test_a_format_knows_its_values(text, lsb, lowest, highest):
    format = parse_format(text)
    assert (format.lsb, format.lowest, format.highest) == (lsb, lowest, highest)
    inside, outside = [lowest, 0, highest], [lowest - lsb, lsb / 2, highest + lsb]
    assert [format.holds(value) for value in inside + outside] == [True] * 3 + [False] * 3
    assert parse_format(str(format)) == format


def test_float_has_no_rails():
    assert (FLOAT.lsb, FLOAT.lowest, FLOAT.highest) == (0, -math.inf, math.inf)
    assert FLOAT.holds(0.1)


@pytest.mark.parametrize(("flag", "signed"), [("true", 1), ("1", 1), ("false", 0), ("0", 0)])
def test_the_sign_flag_of_ac_fixed(flag, signed):
    assert parse_format(f"ac_fixed<8,4,{flag}>").signed == signed


def test_settings_are_frozen():
    loop = Loop.build(layers=[1, 1])
    for settings, field in ((loop, "batch"), (loop.precision, "table"), (FLOAT, "width")):
        with pytest.raises((FrozenInstanceError, ValueError), match=r"frozen|cannot assign"):
            setattr(settings, field, 2)


def test_defaults_of_a_loop():
    loop = Loop.build(layers=[2, 3])
    assert (loop.bias, loop.learning_rate, loop.batch, loop.parameter_count) == (True, 0.05, 1, 9)


def test_a_missing_layer_is_told_the_range():
    with pytest.raises(InputError, match=r"they are 0 to 2$"):
        Precision.resolve({"layers": {"3": {"weight": "float"}}}, 3)


def test_a_precision_lists_only_the_overrides_that_differ():
    narrow = "ap_fixed<4,2,AP_TRN,AP_WRAP>"
    for layer in ("1", "2"):
        given = {"preset": "wide", "layers": {layer: {"update": narrow}}}
        assert Precision.resolve(given, 3).as_dict()["layers"] == given["layers"]


def test_one_column_may_come_flat():
    flat, column = tiny(x=[1, 2, 3], y=[2, 4, 7], batch=3), [[1], [2], [3]]
    np.testing.assert_array_equal(flat.theta, tiny(x=column, y=[[2], [4], [7]], batch=3).theta)


@pytest.mark.parametrize(("x_rows", "y_rows"), [(2, 3), (3, 2), (300, 300)])
def test_x_and_y_need_the_same_rows(x_rows, y_rows):
    with refused_if(x_rows != y_rows):
        tiny(x=np.ones(x_rows), y=np.ones(y_rows))


def test_starting_weights_are_glorot_uniform():
    loop = Loop.build(layers=[100, 50])
    ((weight, bias),) = loop.unpack(starting_theta(loop, 0))
    assert -0.2 <= weight.min() < -0.199
    assert 0.199 < weight.max() <= 0.2
    assert not bias.any()


def test_a_hessian_taken_in_blocks_is_the_same(monkeypatch):
    loop, generator = Loop.build(layers=[2, 3, 2]), np.random.default_rng(0)
    # On this grid every sum is exact, whatever its order.
    arrays = [generator.integers(-8, 9, shape) / 4 for shape in (17, (8, 2), (8, 2))]
    whole = hessian(loop, *arrays)
    monkeypatch.setattr("fixloop.engine.hessian._JACOBIAN_VALUES", 3 * 17 * 3)
    np.testing.assert_array_equal(hessian(loop, *arrays), whole)


@pytest.mark.parametrize(("value", "fits"), [(-(2.0**59), False), (-(2.0**58), True), (5.0, True)])
def test_the_lowest_code_of_a_wide_symmetric_word(value, fits):
    with refused_if(not fits):
        assert fixloop.quantize([value], "ap_fixed<60,60,AP_TRN,AP_SAT_SYM>") == [value]


def test_a_wide_symmetric_word_refuses_only_for_its_rails():
    values = [3.0, -(2.0**58), 2.0**70]
    with pytest.raises(InputError):
        fixloop.quantize(values, "ap_fixed<60,60,AP_TRN,AP_SAT_SYM>")
    saturated = fixloop.quantize(values, "ap_fixed<54,54,AP_TRN,AP_SAT_SYM>")
    assert saturated.tolist() == [3, 1 - 2**53, 2**53 - 1]


@pytest.mark.parametrize("overflow", ["AP_SAT", "AP_SAT_SYM"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_wide_word_refuses_just_the_rails_that_do_not_fit(overflow, sign):
    values = [3.0, 0.0, sign * 2.0**70]
    with refused_if(sign > 0 or overflow == "AP_SAT_SYM"):
        found = fixloop.quantize(values, f"ap_fixed<60,60,AP_TRN,{overflow}>")
        assert found.tolist() == [3, 0, -(2**59)]


def test_a_run_goes_on_from_another_learners_state():
    controller = {"name": "margin_throttle", "order": 2, "chi": 0.01}
    loop, rows = Loop.build(layers=[1, 1], controller=controller), ([1, 3, 2], [2, -1, 0])
    first, second = Learner(loop, [1, 0]), Learner(loop, [5, 5])
    first.advance(*rows, 4)
    second.state = first.state
    np.testing.assert_equal(second.advance(*rows, 3), first.advance(*rows, 3))


def test_a_state_brings_the_last_movement_of_every_parameter():
    loop = Loop.build(layers=[3, 2], controller="dynamic_global_throttle", learning_rate=0.125)
    x = np.random.default_rng(0).normal(size=(5, 3))
    first, second = (Learner(loop, starting_theta(loop, seed)) for seed in (0, 1))
    first.advance(x, x[:, :2], 4)
    second.state = first.state
    np.testing.assert_equal(second.advance(x, x[:, :2], 3), first.advance(x, x[:, :2], 3))


def test_data_are_copied_only_if_machine_code_cannot_read_them():
    values, odd = np.arange(4.0), np.zeros(33, np.uint8)[1:].view(np.float64)
    assert np.shares_memory(as_floats("x", values), values)
    assert (odd.flags.aligned, as_floats("x", odd).flags.aligned) == (False, True)


def test_a_learner_resumes_at_the_row_that_follows():
    x = np.arange(1.0, 8)
    learner = Learner(Loop.build(layers=[1, 1], batch=3, learning_rate=1e-300), [1, 0])
    logs = [learner.advance(x, x, steps) for steps in (1, 2, 1, 1)]
    logs.append(learner.advance(x, x, 1, first_row=18))
    greatest = np.concatenate([log["activation_max"][:, 0] for log in logs])
    least = np.concatenate([log["activation_min"][:, 0] for log in logs])
    assert (least.tolist(), greatest.tolist()) == ([1, 4, 1, 3, 1, 5], [3, 6, 7, 5, 7, 7])


def test_predictions_span_several_batches():
    x = np.arange(22.0).reshape(11, 2)
    learner = Learner(Loop.build(layers=[2, 1], batch=3), [2, 3, 1])
    assert learner.predict(x)[:, 0].tolist() == (x @ [2, 3] + 1).tolist()


@pytest.mark.parametrize(("weight", "value", "inputs"), [(12, 12, 1), (30, 3, 2), (5, 5, 6)])
def test_a_sum_saturates_though_its_operands_are_far_below_the_rail(weight, value, inputs):
    precision = {"preset": "wide", "accumulator": "ap_fixed<12,8,AP_RND,AP_SAT>"}
    theta = [weight] * inputs + [0]
    run = tiny(x=[[value] * inputs], layers=[inputs, 1], theta=theta, precision=precision)
    assert run.overflows["accumulator"] == [1]
    assert run.log["activation_max"].tolist() == [[127.9375]]


def test_a_deep_network_with_its_own_formats_and_scales_matches_the_oracle():
    words = [f"ap_fixed<{width},4,AP_RND,AP_SAT>" for width in (8, 6, 22, 16)]
    precision = {"preset": "wide", "layers": {n: {"activation": it} for n, it in enumerate(words)}}
    draws = np.random.default_rng(0)
    call = {"layers": [3, 3, 5, 40, 9], "batch": 8, "steps": 1, "precision": precision}
    call |= {"controller": {"name": "clip_value", "max_value": 0.001}, "learning_rate": 1}
    x, y, theta = (draws.uniform(-0.5, 1, shape).tolist() for shape in ((8, 3), (8, 9), 641))
    expected = oracle_train(x, y, theta=theta, **call).theta
    assert fixloop.train(x, y, theta=theta, **call).theta.tolist() == list(expected)


def test_a_hessian_beyond_binary64_gives_null_figures():
    log = tiny(x=[[1e200]], theta=[0, 0], hessian_every=1).log
    assert np.isnan([log["lambda_max"], log["spectral_radius"]]).all()
