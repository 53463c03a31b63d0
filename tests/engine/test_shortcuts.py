"""Each shortcut of generated code is taken wherever it is sound. test_proofs.py has the far side.

A shortcut that is missed changes no bit of any result, so only these tests can notice.
"""

from itertools import groupby

import numpy as np
import pytest

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.lowering import kinds_of, lower
from fixloop.engine.codegen.memory import Layout
from fixloop.engine.codegen.plan import Plan
from fixloop.engine.codegen.routes import Route
from fixloop.engine.codegen.stages import EVERY_STEP
from fixloop.engine.loop import Loop
from fixloop.formats.fixed import parse_format
from fixloop.program.tracing import Draft, Tracer
from fixloop_conformance.harness.words import word

SHORT, FINE, LONG = word(12, 4), word(24, 4), word(48, 8)
UNSIGNED = word(12, 4, signed=False)
ROW = (1, 8)


@pytest.fixture
def t(monkeypatch):
    monkeypatch.setattr(compiling, "can_round_down", lambda: False)
    return Tracer(Draft())


@pytest.fixture
def rounding_down(t, monkeypatch):
    monkeypatch.setattr(compiling, "can_round_down", lambda: True)


def varying(t, format, shape=ROW):
    """A state that changes from step to step, so that nothing is folded or hoisted."""
    state = t.state(format, shape)
    t.assign(state, t.state(format, shape))
    return state


def plan_of(t, result, style="fast"):
    """Also gives the instruction of the result."""
    t.draft.mark("output", [result])
    program = t.draft.finish()
    formats = tuple(parse_format(it.role) for it in program.words)
    lowered = lower(program, kinds_of(formats))
    return Plan(lowered, formats, style), lowered.kept[program.marks["output"][0]].at


def route_of(t, result, style="fast"):
    plan, at = plan_of(t, result, style)
    return plan.routes[at]


def layout_of(t, result):
    return Layout(plan_of(t, result)[0].analysis.lowered, 8, frozenset(), frozenset())


@pytest.mark.parametrize(
    ("mode", "rounding"),
    [
        *((it, "shifted") for it in ("AP_TRN", "AP_RND", "AP_RND_MIN_INF")),
        *((it, "signed") for it in ("AP_TRN_ZERO", "AP_RND_ZERO", "AP_RND_INF")),
        *((it, "native") for it in ("AP_RND_CONV", "AP_RND_CONV_ODD")),
    ],
)
def test_each_mode_has_its_cheapest_rounding(t, mode, rounding):
    assert route_of(t, t.cast(word(12, 4, mode), varying(t, FINE))) == Route("direct", rounding)


@pytest.mark.parametrize("format", [SHORT, FINE])
def test_a_value_on_the_grid_is_not_rounded(t, format):
    assert route_of(t, t.cast(format, varying(t, SHORT))) == Route("direct", "none")


@pytest.mark.parametrize("overflow", ["AP_SAT", "AP_WRAP"])
@pytest.mark.parametrize(("source", "path"), [(word(25, 1), "direct"), (word(27, 1), "stand_in")])
def test_a_product_is_cast_directly_while_binary64_holds_it(t, source, path, overflow):
    product = varying(t, source) * varying(t, source)
    assert route_of(t, t.cast(word(20, 4, overflow=overflow), product), "general").path == path


@pytest.mark.parametrize(("overflow", "path"), [("AP_SAT", "direct"), ("AP_WRAP", "stand_in")])
def test_only_a_word_that_wraps_needs_the_bits_of_a_value_far_beyond_it(t, overflow, path):
    product = varying(t, word(32, 9)) * varying(t, word(32, 9))
    assert route_of(t, t.cast(word(12, 4, overflow=overflow), product), "general").path == path


@pytest.mark.parametrize(
    ("formula", "overflow"),
    [
        (lambda signed, unsigned: unsigned + unsigned * 0.25, "none"),
        (lambda signed, unsigned: signed * signed, "none"),
        (lambda signed, unsigned: signed * signed + unsigned, "none"),
        (lambda signed, unsigned: abs(signed), "none"),
        (lambda signed, unsigned: signed * unsigned, "saturate"),
        (lambda signed, unsigned: -unsigned, "saturate"),
    ],
)
def test_the_fast_kernel_checks_an_unsigned_word_only_if_a_value_may_be_negative(
    t, formula, overflow
):
    result = t.cast(UNSIGNED, formula(varying(t, SHORT), varying(t, UNSIGNED)))
    assert route_of(t, result).overflow == overflow


@pytest.mark.parametrize(
    ("first", "second", "rounding", "overflow"),
    [
        (("AP_RND", "AP_SAT"), ("AP_TRN", "AP_SAT_SYM"), "shifted", "saturate"),
        (("AP_TRN", "AP_WRAP"), ("AP_RND_CONV", "AP_WRAP"), "signed", "wrap"),
        (("AP_RND", "AP_SAT"), ("AP_RND", "AP_WRAP"), "shifted", "any"),
    ],
)
def test_the_general_kernel_is_no_more_general_than_its_tensors_need(
    t, first, second, rounding, overflow
):
    scalar = t.cast(word(12, 4, "AP_RND_INF", "AP_SAT_ZERO"), varying(t, FINE, (1, 1)))
    result = t.cast(word(12, 4, *second), t.cast(word(16, 4, *first), varying(t, FINE)) * scalar)
    plan, _ = plan_of(t, result, "general")
    tensors = Route("direct", rounding, overflow)
    assert list(plan.routes.values()) == [Route("stand_in", "signed", "any"), tensors, tensors]


@pytest.mark.parametrize(("format", "merged"), [(word(13, 4), 1), (word(12, 4), None)])
def test_two_roundings_are_one_if_the_first_is_finer(t, format, merged):
    first = t.cast(format, varying(t, FINE) * varying(t, SHORT))
    found = route_of(t, t.cast(SHORT, varying(t, SHORT) + first)).merged
    assert (found and len(found.addends)) == merged


def test_roundings_merge_through_a_cast_that_changes_nothing(t):
    first = t.cast(word(16, 4), varying(t, FINE))
    assert route_of(t, t.cast(SHORT, t.cast(word(20, 6), first))).merged.addends == ()


@pytest.mark.parametrize(
    ("operands", "format", "in_fast", "in_general"),
    [
        (SHORT, FINE, "always", "never"),
        (SHORT, word(12, 4, "AP_RND_INF"), "always", "flag"),
        (UNSIGNED, UNSIGNED, "always", "never"),
        (SHORT, UNSIGNED, "flag", "never"),
        ("float", FINE, "never", "never"),
        (SHORT, "float", "never", "never"),
    ],
)
def test_which_products_skip_their_checks(t, operands, format, in_fast, in_general):
    result = t.mac(format, varying(t, operands), varying(t, operands).T)
    assert [route_of(t, result, it).unchecked for it in ("fast", "general")] == [
        in_fast,
        in_general,
    ]


@pytest.mark.parametrize(
    ("terms", "format", "unchecked"),
    [
        (SHORT, "float", "always"),
        (LONG, "float", "flag"),
        ("float", "float", "never"),
        (SHORT, "float32", "never"),
        (SHORT, FINE, "flag"),
    ],
)
def test_which_sums_take_any_order(t, terms, format, unchecked):
    assert route_of(t, t.sum(format, varying(t, terms) ** 2)).unchecked == unchecked


@pytest.mark.parametrize(("format", "path"), [(FINE, "direct"), (LONG, "stand_in")])
def test_an_uncast_product_is_watched_only_if_it_may_lose_bits(t, format, path):
    assert route_of(t, varying(t, format) * varying(t, format)).path == path


@pytest.mark.parametrize(("integer_bits", "compilable"), [(200, True), (280, False)])
@pytest.mark.parametrize("side", [1, -1])
def test_only_values_near_the_ends_of_binary64_are_left_to_numpy(t, side, integer_bits, compilable):
    far = t.shift(varying(t, SHORT), 0, *[side * integer_bits] * 2)
    assert plan_of(t, far * far)[0].analysis.compilable == compilable


@pytest.mark.parametrize(
    ("formula", "form", "operands"),
    [
        (lambda t, a, b: t.cast(SHORT, a * b + a), "product_plus", 3),
        (lambda t, a, b: t.cast(SHORT, a - a * b), "product_plus", 3),
        (lambda t, a, b: t.cast(SHORT, 1 * a), "single", 1),
        (lambda t, a, b: t.cast(SHORT, a * 1), "single", 1),
        (lambda t, a, b: t.divide(SHORT, a + b, 1), "sum", 2),
        *((lambda t, a, b, n=it: t.divide(SHORT, a, n), "product", 2) for it in (8, -0.25)),
        (lambda t, a, b: t.mac(SHORT, a.T, b), "product", 2),
        (lambda t, a, b: t.mac(SHORT, a.T, b, fused=True), "product", 2),
    ],
)
def test_arithmetic_and_its_cast_are_one_instruction(t, formula, form, operands):
    analysis = plan_of(t, formula(t, t.state(FINE, ROW), t.state(FINE, ROW)))[0].analysis
    (only,) = (it for it in analysis.lowered.instructions if it.op not in ("stored", "constant"))
    assert (only.options["form"], len(only.operands)) == (form, operands)


@pytest.mark.parametrize(
    ("formula", "format", "overflow", "terms_fit"),
    [
        (lambda t, to, a: t.cast(to, a), word(12, 5), "none", False),
        (lambda t, to, a: t.cast(to, a), word(12, 3), "saturate", False),
        (lambda t, to, a: t.cast(to, abs(a)), word(12, 4, signed=False), "none", False),
        (lambda t, to, a: t.cast(to, t.cast(to, a * a)), SHORT, "none", False),
        (lambda t, to, a: t.cast(to, -t.cast(to, a * a)), SHORT, "saturate", False),
        (lambda t, to, a: t.mac(to, a, a.T), word(24, 11), "none", False),
        (lambda t, to, a: t.mac(to, a, a.T), word(24, 10), "saturate", True),
        (lambda t, to, a: t.mac(to, a, a.T), word(24, 7), "saturate", False),
    ],
)
def test_the_fitted_kernel_checks_only_what_can_overflow(t, formula, format, overflow, terms_fit):
    route = route_of(t, formula(t, format, varying(t, SHORT)), "fitted")
    assert (route.overflow, route.terms_fit) == (overflow, terms_fit)


@pytest.mark.parametrize(
    ("source", "mode", "path", "rounding"),
    [
        *((it, "AP_TRN", "down", "native") for it in (LONG, "float")),
        *((it, "AP_RND", "down", "shifted") for it in (LONG, "float")),
        (SHORT, "AP_RND_INF", "down", "signed"),
        (LONG, "AP_RND_INF", "stand_in", "signed"),
        (SHORT, "AP_RND_CONV", "direct", "native"),
    ],
)
@pytest.mark.usefixtures("rounding_down")
def test_which_casts_let_the_processor_round_down(t, source, mode, path, rounding):
    result = t.cast(word(12, 4, mode), varying(t, source) * varying(t, source))
    assert route_of(t, result)[:2] == (path, rounding)


@pytest.mark.parametrize(("integer_bits", "path"), [(20, "down"), (24, "stand_in")])
@pytest.mark.usefixtures("rounding_down")
def test_a_value_that_wraps_is_rounded_down_while_that_keeps_its_low_bits(t, integer_bits, path):
    source = varying(t, word(48, integer_bits))
    result = t.cast(word(12, 4, overflow="AP_WRAP"), source * source)
    assert route_of(t, result, "fitted").path == path


@pytest.mark.parametrize(
    ("format", "style", "in_binary32", "assumed"),
    [
        (word(16, 6), "narrow", True, False),
        (word(16, 6), "fitted", True, False),
        (word(16, 6), "fast", False, False),
        (word(16, 6), "general", False, False),
        (word(32, 14), "narrow", True, True),  # binary32 leaves it room up to 16
        (word(32, 13), "narrow", False, False),
        (word(32, 14), "fitted", False, False),
        (word(16, 6, "AP_RND_CONV"), "narrow", False, False),
    ],
)
@pytest.mark.usefixtures("rounding_down")
def test_which_casts_work_in_binary32(t, format, style, in_binary32, assumed):
    plan, at = plan_of(t, t.cast(format, varying(t, FINE) * varying(t, FINE)), style)
    assert (at in plan.narrowing.working, at in plan.narrowing.stored) == (in_binary32,) * 2
    assert (at in plan.limits) == assumed


@pytest.mark.parametrize(
    ("terms", "piece", "kept_narrow"), [(4, 0, True), (5, 4, True), (32, 4, True), (33, 4, False)]
)
@pytest.mark.usefixtures("rounding_down")
def test_a_long_sum_in_binary32_is_added_in_pieces(t, terms, piece, kept_narrow):
    factors = varying(t, FINE, (8, terms)), varying(t, FINE, (terms, 8))
    plan, at = plan_of(t, t.mac(word(32, 17), *factors), "narrow")
    assert at in plan.narrowing.working
    assert (plan.routes[at].piece, at in plan.narrowing.stored) == (piece, kept_narrow)


@pytest.mark.parametrize(
    ("formula", "is_finite"),
    [
        (lambda t, square: t.total([square]) / 3, True),
        (lambda t, square: t.total([square]) / 64, True),
        (lambda t, square: square - square, True),
        (lambda t, square: t.total([square]) / 0.3, False),
        (lambda t, square: square * 1e300, False),
        (lambda t, square: square * square, False),
        (lambda t, square: t.sum("float32", square), False),
    ],
)
def test_a_float_that_must_be_finite_is_computed_only_for_a_record(t, formula, is_finite):
    value = varying(t, SHORT)
    t.name("loss", formula(t, t.real(value) ** 2))
    lowered = plan_of(t, value)[0].analysis.lowered
    (node,) = (it.node for it in t.draft.finish().tensors if it.name == "loss")
    assert (lowered.kept[node].at in lowered.on_request) == is_finite


@pytest.mark.usefixtures("rounding_down")
@pytest.mark.parametrize("controller", ["none", "dynamic_global_throttle"])
@pytest.mark.parametrize("layers", [[1, 2, 5], [2, 1, 2], [1, 1, 5], [2, 3, 1], [4, 8, 2]])
def test_a_step_leaves_rounding_down_just_once(layers, controller):
    loop = Loop.build(
        layers=layers, learning_rate=0.1, batch=1, precision="wide", controller=controller
    )
    plan = Plan(lower(loop.program, kinds_of(loop.formats)), loop.formats, "fast")
    modes = [mode for stage, mode in plan.modes.items() if mode and stage.when == EVERY_STEP]
    assert [mode for mode, _ in groupby(modes)].count("nearest") == 1


@pytest.mark.usefixtures("rounding_down")
def test_inputs_and_targets_are_rounded_to_binary32_together():
    loop = Loop.build(layers=[16, 64, 2], batch=1, precision="wide", datapath="enabol")
    plan = Plan(lower(loop.program, kinds_of(loop.formats)), loop.formats, "narrow")
    modes = [mode for stage, mode in plan.modes.items() if mode and stage.when == EVERY_STEP]
    assert modes[:3] == ["nearest", "nearest", "down"]


@pytest.mark.usefixtures("rounding_down")
def test_a_search_through_saturating_words_needs_two_general_kernels():
    loop = Loop.build(
        layers=[4, 8, 2],
        batch=32,
        precision="wide",
        controller="streaming_throttle",
        learning_rate=0.25,
    )
    roles, lowered = list(loop.precision[0]), lower(loop.program, kinds_of(loop.formats))
    rng, keys = np.random.default_rng(0), set()
    for widest in [14, 23] * 20:
        words = {role: word(rng.integers(10, widest), rng.integers(2, 5)) for role in roles}
        keys.add(Plan(lowered, loop.with_precision(words).formats, "general").key)
    assert len(keys) == 2


def test_values_between_casts_of_one_shape_stay_in_registers(t):
    weight = t.state(SHORT, (8, 8))
    t.assign(weight, weight - t.cast(SHORT, abs(t.cast(FINE, weight * 0.75)) * 0.25))
    layout = layout_of(t, t.maximum(t.assigned(weight)))
    assert len(layout.stages) == 1
    assert layout.size < 3 * 64  # the weights, the room that a last vector may stray into, scalars


def test_loops_that_read_one_tensor_go_through_it_together(t):
    values = t.cast(FINE, t.setting("x", (4, 8)))
    layout = layout_of(t, t.maximum(values) + t.maximum(abs(values)) + t.total([values**2]))
    assert [it.shape for it in layout.stages if it.shape != (1, 1)] == [(4, 8)]


def test_two_binary64_values_take_two_lanes(t):
    layout = layout_of(t, t.constant(1))
    assert (layout.axis((2, 1)), layout.lanes(2)) == (0, 2)


def test_a_singular_value_has_room_for_its_copy_of_the_matrix(t):
    layout = layout_of(t, t.singular_value(varying(t, "float", (16, 40))))
    (copy,) = filter(None, layout.scratch.values())
    assert copy.start + 16 * 40 <= layout.size


def test_tensors_start_on_cache_lines_and_no_stride_crowds_a_few_of_its_sets(t):
    shapes = [(1, 1), (3, 64), (1, 3), (128, 2), (5, 24)]
    layout = layout_of(t, t.total(t.state(SHORT, shape) for shape in shapes))
    homes = [
        layout.homes[at] for at, it in enumerate(layout.lowered.instructions) if it.op == "stored"
    ]
    assert [max(it.strides) for it in homes] == [0, 72, 1, 136, 24]
    assert not np.any([it.start % 8 for it in homes if max(it.strides) > 1])
    assert all(layout.new_memory().ctypes.data % 64 == 0 for _ in range(8))
