"""Every primitive on ordinary values, at sizes on each side of a vector's length.

Compiled code hands a step that it doubts to NumPy, and the fast kernel one that it cannot prove to
the careful kernel. Needless doubts change no bit, so these tests also ask who took the steps.
"""

from itertools import product

import numpy as np
import pytest

from fixloop.engine.executor import Executor
from fixloop.engine.work import Recording, Work, record_width
from fixloop.formats.casting import cast_floats
from fixloop.formats.fixed import parse_format
from fixloop.program.tracing import Draft, Tracer
from fixloop_conformance.harness.words import word

pytestmark = pytest.mark.nightly

STEPS = 3
SHORT, LONG = word(12, 4), word(48, 4)
# Each takes values of size 1/4 to 1, and keeps the kind of its operands unless it is in ALWAYS.
PRIMITIVES = {
    "add": lambda t, a, b: a + b,
    "subtract": lambda t, a, b: a - b,
    "multiply": lambda t, a, b: a * b,
    "negate": lambda t, a, b: -a,
    "absolute": lambda t, a, b: abs(a),
    "select": lambda t, a, b: t.select(a < b, a, b),
    "maximum": lambda t, a, b: t.maximum(a),
    "row maximum": lambda t, a, b: t.maximum(a, by_row=True),
    "transpose": lambda t, a, b: a.T,
    "take": lambda t, a, b: a[:, [-1, 0, 0]],
    "spread": lambda t, a, b: t.spread(a[0], a.shape),
    "lookup": lambda t, a, b: t.lookup(a[0], b * 8),
    "shift": lambda t, a, b: t.shift(a, b * 4, -2, 2),
    "compare": lambda t, a, b: (a <= b) | (a == a) | (b != 0),
    "leading_one": lambda t, a, b: t.leading_one(a * 0.5),
    "random": lambda t, a, b: t.random(a.shape, 3),
    "step": lambda t, a, b: t.step,
    "quotient": lambda t, a, b: a / b,
    "root": lambda t, a, b: t.root(abs(a)),
    "function": lambda t, a, b: t.function("power", abs(a), t.function("tanh", b)),
    "singular_value": lambda t, a, b: t.singular_value(a),
    "lsb": lambda t, a, b: t.lsb(t.cast(SHORT, a)),
}
ALWAYS = {
    **dict.fromkeys(["compare", "leading_one", "random", "step"], "fixed"),
    **dict.fromkeys(["quotient", "root", "function", "singular_value", "lsb"], "floating"),
}


def ordinary(draws, shape):
    return draws.uniform(0.25, 1, shape) * draws.choice([-1, 1], shape)


def finished(t, results):
    t.draft.mark("results", results)
    return t.draft.finish()


def run(program, evaluator, draw=ordinary):
    """Each step's results and counts, from random states, and who took the steps."""
    draws = np.random.default_rng(0)
    formats = tuple(parse_format(it.role) for it in program.words)
    executor = Executor(program, formats, evaluator=evaluator)
    for state in program.states:
        values = executor.view(state)
        values[:] = cast_floats(draw(draws, values.shape), program.format_of(state, formats))[0]
    nodes, none = program.marks["results"], np.zeros((1, 1))
    rows = np.zeros((STEPS, record_width(program, nodes)))
    assert executor.run(Work(none, none, 0, 0, STEPS, 5, Recording(nodes, 1, rows))) == STEPS
    return rows, executor.steps_by


def assert_kernels_agree_unaided(t, results, kernels=("fast", "careful")):
    program = finished(t, results)
    expected, _ = run(program, "numpy")
    for kernel in kernels:
        rows, steps_by = run(program, kernel)
        np.testing.assert_array_equal(rows, expected, kernel)
        assert steps_by[kernel] == STEPS


@pytest.mark.parametrize("format", [SHORT, "float"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 11), (17, 2)], ids=str)
def test_every_primitive(shape, format):
    t = Tracer(Draft())
    a, b = t.state(format, shape), t.state(format, shape)
    t.assign(a, b), t.assign(b, a)
    # No peak is kept of these two, so a proof needs a word that holds any value of theirs.
    words = {"step": word(48, 48), "leading_one": word(48, 48)}
    results = [t.cast(words.get(name, word(24, 8)), of(t, a, b)) for name, of in PRIMITIVES.items()]
    assert_kernels_agree_unaided(t, results)


@pytest.mark.parametrize("overflow", ["AP_SAT", "AP_WRAP", "AP_SAT_ZERO"])
@pytest.mark.parametrize("format", [SHORT, LONG, "float"])
def test_every_form_of_cast_with_room_and_without(format, overflow):
    for integer_bits, kernels in [(6, ("fast", "careful")), (0, ("careful",))]:
        t, results = Tracer(Draft()), []
        a, b = t.state(format, (2, 5)), t.state(format, (2, 5))
        for rounding in ("AP_TRN", "AP_RND_INF"):
            to = word(30, integer_bits, rounding, overflow)
            results += (t.cast(to, it) for it in (a, a + b, a * b))
            results += t.divide(to, a * b, b), t.divide(to, a, -4), t.square_root(to, abs(a))
            if format != LONG:  # with these, three terms may not fit two binary64 numbers
                results.append(t.cast(to, a - a * b))
                results += t.sum(to, a * b), t.mac(to, a, b.T, fused=True, start=a[0, 0])
        assert_kernels_agree_unaided(t, results, kernels)


@pytest.mark.parametrize("format", [word(21, 9), word(21, 9, "AP_RND_CONV"), "float32"])
@pytest.mark.parametrize("turned", list(product([False, True], repeat=2)), ids=str)
def test_products_of_any_shape_and_layout(turned, format):
    t, results = Tracer(Draft()), []
    for rows, depth, columns in [(1, 35, 3), (1, 140, 7), (3, 2, 41), (19, 9, 5), (2, 16, 1)]:
        left, right = (
            t.state(SHORT, shape[::-1]).T if turn else t.state(SHORT, shape)
            for shape, turn in zip([(rows, depth), (depth, columns)], turned, strict=True)
        )
        options = {"start": right[0], "where": left[:, 0] > 0, "order": range(depth)[::-1]}
        results.append(t.mac(format, -left, right, fused=rows == 19, **options if rows > 2 else {}))
    assert_kernels_agree_unaided(t, results)


@pytest.mark.parametrize("name", PRIMITIVES)
@pytest.mark.parametrize(("format", "kind"), [(SHORT, "fixed"), ("float", "floating")])
def test_only_a_fixed_result_survives_beside_a_far_larger_number(name, format, kind):
    t = Tracer(Draft())
    value = PRIMITIVES[name](t, t.state(format, (2, 2)), t.state(format, (2, 2)))
    results = [t.cast("float", value + 2.0**70 - 2.0**70), t.cast("float", value)]
    for evaluator in ("numpy", "fast"):
        beside, alone = np.hsplit(run(finished(t, results), evaluator)[0][:, : 2 * value.size], 2)
        assert alone.any()
        np.testing.assert_array_equal(beside, alone * (ALWAYS.get(name, kind) == "fixed"))


def moved(t, format, a, b):
    weight = t.state(format, a.shape)
    return t.total([(t.assign(weight, weight - t.cast(format, a * b)) - weight) ** 2])


GROWING = {
    "cast": lambda t, to, a, b: t.cast(to, t.cast(to, a * b) - a),
    "add": lambda t, to, a, b: t.cast(to, abs(t.cast(to, a * b) + t.cast(to, a * a))),
    "quotient": lambda t, to, a, b: t.divide(to, t.cast(to, a * a), 3),
    "short mac": lambda t, to, a, b: t.mac(to, a[:, :4], b[:, :4].T),
    "mac in pieces": lambda t, to, a, b: t.cast(to, t.mac(to, a.T, b, start=a[0]) * 0.75),
    "long mac": lambda t, to, a, b: t.cast(to, t.mac(to, a, b.T) * 0.75),
    "movement": moved,
}


@pytest.mark.parametrize("format", [word(32, 17), word(30, 14, "AP_TRN", "AP_WRAP"), word(20, 9)])
@pytest.mark.parametrize("name", GROWING)
def test_values_may_outgrow_binary32_and_then_their_word(name, format):
    """Products rise by a factor of √2, through the limit of each assumption that a kernel makes."""
    t, operand = Tracer(Draft()), word(24, 9)
    a, b = t.state(operand, (9, 37)), t.state(operand, (9, 37))
    t.assign(a, b), t.assign(b, a)
    program = finished(t, [GROWING[name](t, format, a, b)])
    for size, least in product(2 ** np.arange(-3, 8, 0.25), (-1, 0.8)):

        def draw(draws, shape, size=size, least=least):
            return size * draws.uniform(least, 1, shape)

        np.testing.assert_array_equal(
            *(run(program, it, draw)[0] for it in ("fast", "numpy")), f"{size=}, {least=}"
        )
