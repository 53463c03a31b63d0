"""Each proof by which generated code skips a check: on, just under and just over its limit.

Every case runs on the fast and the careful kernel, against the oracle's exact evaluator. A proof
covers a whole call, so cases that probe one are run one at a time: a value past the limit would
otherwise send its neighbours down the checked path too.
"""

import math
from itertools import product

import numpy as np
import pytest

from fixloop_conformance.harness.program_cases import Case, check_program, naming_last, node
from fixloop_conformance.harness.subjects import load_subject
from fixloop_conformance.harness.words import word

ENGINE = load_subject("builtin")
ZERO, ONE = (node("constant", values=[value], floating=False) for value in (0, 1))
COARSE = word(12, 8)  # holds the operands of most cases


def run(operands, *nodes, formats, steps=1):
    """`operands` are (format, rows), and come first among the nodes. Returns the overflows."""
    sources, state, inputs = [], {}, {}
    for at, (format, rows) in enumerate(operands):
        rows = np.atleast_2d(np.array(rows, float))
        if format == "input":
            sources.append(node("input", shape=rows.shape, name=f"v{at}"))
            inputs[f"v{at}"] = rows.tolist()
        else:
            sources.append(node("state", shape=rows.shape, word=len(formats), next=at))
            formats, state[at] = [*formats, format], rows.tolist()
    case = Case(naming_last(*sources, *nodes), formats, state, inputs, steps)
    return sum(sum(step["overflows"].values()) for step in check_program(ENGINE, case))


def cast_of(op, operands, format):
    shape, count = np.atleast_2d(operands[0][1]).shape, len(operands)
    first = [node(op, *range(count), shape=shape)] if op else []
    last = node("cast", count - 1 + len(first), shape=shape, word=0)
    return run(operands, *first, last, formats=[format])


def mac(left, right, format, start=0, fused=False, held_in=(COARSE, COARSE)):
    operands = [(held_in[0], left), (held_in[1], np.reshape(right, (-1, 1))), (format, start)]
    last = node("mac", 0, 1, 2, 3, word=0, fused=fused, order=None)
    return run(operands, ONE, last, formats=[format])


def total(values, format, start=0, squared=False, held_in=COARSE):
    operands = [(held_in, values), (word(48, 48), start)]
    terms = node("multiply", 0, 0, shape=(1, len(values))) if squared else ZERO
    return run(operands, terms, node("sum", 2 * squared, 1, word=0), formats=[format])


# Routes: what the formats alone prove.


@pytest.mark.parametrize("fraction", range(10, 17))
@pytest.mark.parametrize("format", [word(42, 42), word(8, 8, overflow="AP_WRAP")])
def test_the_direct_path_ends_where_binary64_would_lose_the_side_of_a_tie(format, fraction):
    wholes = [2**39 - 1, 2**39 - 2, 1 - 2**39, -(2**39)]
    parts = [0.5 + side * 2.0**-fraction for side in (-1, 0, 1)]
    large, small = zip(*product(wholes, parts), strict=True)
    cast_of("add", [(word(40, 40), large), (word(fraction + 1, 1), small)], format)


@pytest.mark.parametrize("integer", [7, 8, 9])
def test_rounding_is_skipped_only_for_values_on_the_grid(integer):
    cast_of(None, [(word(8, integer), np.arange(-4, 5) * 2.0 ** (integer - 8))], word(10, 10))


@pytest.mark.parametrize("width", [27, 28])
def test_an_uncast_product_is_trusted_only_up_to_53_bits(width):
    big, format = 2 ** (width - 1) - 1, word(width, width)
    operands = [(format, big), (format, big - 1), (format, big - 2)]
    square, near = node("multiply", 1, 1), node("multiply", 0, 2)  # they differ by 1
    differ = node("compare", 4, 3, relation="less")
    run(operands, square, near, differ, node("cast", 5, word=0), formats=[COARSE])
    differ = node("subtract", 3, 4)
    run(operands, square, near, differ, node("cast", 5, word=0), formats=[COARSE])


@pytest.mark.parametrize("lsb", [1, 2, 4])
@pytest.mark.parametrize("rounding", ["AP_TRN", "AP_RND", "AP_RND_MIN_INF", "AP_RND_CONV"])
def test_a_cast_of_a_float_tells_apart_the_least_floats_and_the_neighbours_of_ties(rounding, lsb):
    ties = np.arange(-3, 4) * lsb / 2
    values = [*ties, *np.nextafter(ties, math.inf), *np.nextafter(ties, -math.inf)]
    cast_of(None, [("input", values)], word(8, 7 + lsb.bit_length(), rounding))


@pytest.mark.parametrize("rounding", ["AP_TRN", "AP_RND_INF"])
@pytest.mark.parametrize("width", [8, 48])
def test_a_far_value_wraps_with_its_low_bits(width, rounding):
    format = word(width, width, rounding, "AP_WRAP")
    lows = (-1.5, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 3)
    values = [sign * 2.0**n + low for sign in (1, -1) for n in range(47, 55) for low in lows]
    cast_of(None, [("input", values)], format)
    for value in (2.0**n + 1 for n in range(47, 56)):
        quotient = node("divide", 0, 1, word=0)
        run([("input", value), (COARSE, 3)], quotient, formats=[format])


@pytest.mark.parametrize("rounding", ["AP_TRN", "AP_RND", "AP_RND_MIN_INF"])
@pytest.mark.parametrize(("first", "addend"), [(0, 0), (1, 0), (1, 1), (1, 2), (2, 2)])
def test_two_roundings_merge_only_if_the_first_is_as_fine_as_all_that_follows(
    first, addend, rounding
):
    """The parameters are fraction bits. The second cast has none."""
    pairs = product(np.arange(-16, 17) / 16, np.arange(3) * 2.0**-addend)
    values, addends = zip(*pairs, strict=True)
    shape = (1, len(values))
    run(
        [(COARSE, values), (word(4 + addend, 4), addends)],
        node("cast", 0, shape=shape, word=1),
        node("add", 2, 1, shape=shape),
        node("cast", 3, shape=shape, word=0),
        formats=[word(8, 8), word(8 + first, 8, rounding)],
    )


@pytest.mark.parametrize("fraction", [11, 13, 15, 17])
def test_two_roundings_merge_only_if_binary64_holds_the_first_value_with_the_addend(fraction):
    values = [0.25 + side * 2.0**-fraction for side in (-1, 0, 1)] * 2
    run(
        [(word(fraction + 1, 1), values), (word(40, 40), [2**39 - 1] * 3 + [2**39 - 2] * 3)],
        node("cast", 0, shape=(1, 6), word=1),
        node("add", 2, 1, shape=(1, 6)),
        node("cast", 3, shape=(1, 6), word=0),
        formats=[word(42, 42), word(4, 3)],
    )


# Proofs after the fact: what the peaks of a call prove.

LIMITS = {
    "signed": (word(4, 4), -8, 7),
    "symmetric": (word(4, 4, overflow="AP_SAT_SYM"), -7, 7),
    "wrapping": (word(4, 4, overflow="AP_WRAP"), -8, 7),
    "unsigned": (word(3, 3, signed=False), 0, 7),
}


@pytest.mark.parametrize("op", [None, "add", "multiply", "input"])
@pytest.mark.parametrize("limits", LIMITS)
def test_a_cast_overflows_from_half_an_lsb_past_a_limit(limits, op):
    format, least, greatest = LIMITS[limits]
    for end, sixteenths in product((least, greatest), (-16, -9, -8, 0, 7, 8, 16)):
        value = end + sixteenths / 16
        operands = {
            None: [(COARSE, value)],
            "input": [("input", value)],
            "add": [(COARSE, value - 2), (COARSE, 2)],
            "multiply": [(word(16, 8), value / 4), (COARSE, 4)],
        }[op]
        overflows = cast_of(op if len(operands) == 2 else None, operands, format)
        assert overflows == (not least - 0.5 <= value < greatest + 0.5)


def test_a_negated_unsigned_value_is_not_taken_for_positive():
    unsigned = word(3, 3, signed=False)
    assert [cast_of("negate", [(unsigned, value)], unsigned) for value in (0, 1)] == [0, 1]


@pytest.mark.parametrize("op", ["add", "multiply", "select", "absolute"])
def test_a_bound_passes_through_uncast_values(op):
    for value in (7, 8):
        operands = {"add": [value - 4, 4], "multiply": [value / 2, 2], "select": [0, 1, value]}
        given = [(COARSE, it) for it in operands.get(op, [-value])]
        count = len(given)
        nodes = node(op, *range(count)), node("absolute", count), node("cast", count + 1, word=0)
        assert run(given, *nodes, formats=[word(4, 4)]) == (value > 7)


def test_a_value_that_was_rounded_outward_counts_at_its_new_size():
    """−1/4 lies within ±1, and truncating makes it −8."""
    nodes = node("cast", 0, word=1), node("cast", 1, word=0)
    for value in (0, -0.25):
        formats = [word(3, 3), word(4, 7, "AP_TRN")]
        assert run([(word(3, 1), value)], *nodes, formats=formats) == (value < 0)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("limits", LIMITS)
def test_an_unchecked_sum_allows_for_its_start_its_detours_and_its_rounding(limits, fused):
    format, least, greatest = LIMITS[limits]

    def overflows(terms, start=0):
        padded = [*terms, *[0] * (8 - len(terms))]
        return bool(mac(padded, [1] * 8, format, start, fused))

    assert [overflows([0.5] * count) for count in (7, 8)] == [False, True]  # each rounds up to 1
    assert [overflows([1] * count) for count in (7, 8)] == [False, True]
    assert [overflows([-1] * count) for count in (1, 7, 8)] == [n < least for n in (-1, -7, -8)]
    assert [overflows([4, 3 + over, -4]) for over in (0, 1)] == [least == 0 and not fused, True]
    for start in (greatest - 1, greatest):
        assert overflows([1], start) == (start == greatest)


@pytest.mark.parametrize("start", [0, 7, 8, 15])
def test_a_sum_of_whole_terms_counts_its_start(start):
    whole = word(6, 6)
    assert bool(mac([1] * 8, [1] * 8, word(5, 5), start, held_in=(whole, whole))) == (start > 7)


def test_an_unsigned_sum_is_checked_if_a_term_may_be_negative():
    whole, unsigned = word(6, 6), word(3, 3, signed=False)
    overflows = [mac([it, 1], [1, 1], unsigned, held_in=(whole, whole)) for it in (1, 0, -1)]
    assert list(map(bool, overflows)) == [False, False, True]


def test_a_sum_feeds_the_next_proof_its_true_peak():
    for value in (3.5, 4):
        operands = [(COARSE, [value] * 2), (COARSE, [[1], [1]])]
        sums = node("mac", 0, 1, 2, 3, word=1, fused=False, order=None)
        nodes = ZERO, ONE, sums, node("cast", 4, word=0)
        assert run(operands, *nodes, formats=[word(4, 4), COARSE]) == (value == 4)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("limits", LIMITS)
def test_a_sum_over_a_tensor_overflows_one_term_past_its_limit(limits, squared):
    format, least, _ = LIMITS[limits]
    for count, start in product((7, 8), (0, -1)):
        overflows = total([0.75] * count + [0] * (8 - count), format, start, squared)
        assert bool(overflows) == (start < least or count + start > 7)


@pytest.mark.parametrize(("rounding", "fused"), [("AP_RND", False), ("AP_RND_INF", True)])
@pytest.mark.parametrize("bits", range(19, 30))
def test_an_unchecked_sum_needs_each_product_to_be_exact(bits, rounding, fused):
    """(1 + h)(1 − h)·3/2 is a hair under a tie, and binary64 loses the hair from about 2⁻⁵³ on."""
    hair, fine = 2.0**-bits, word(bits + 4, 3)
    for (left, right), start in product([(1.5 + 1.5 * hair, 1 - hair), (1.5, 1)], (0, 1, 1025)):
        mac([left, 0], [right, 0], word(12, 12, rounding), start, fused, (fine, fine))


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("bits", range(48, 56))
def test_a_float_sum_takes_any_order_only_while_it_is_exact(bits, squared):
    """The total has about that many bits, and its terms are odd."""
    count, size = 128, 2.0 ** ((bits - 7) / (1 + squared))
    size = min(size, 2**47 - 1)
    values = np.random.default_rng(bits).uniform(0.9 * size, size, count) // 2 * 2 - 1
    for held_in in {
        word(48, 48),
        word(math.ceil(math.log2(size)) + 1, math.ceil(math.log2(size)) + 1),
    }:
        total(values, "float", 2**47 - 1, squared, held_in)


@pytest.mark.parametrize(
    ("start", "change"), [(8, -4), (7, -4), (5, 1), (6, 1), (-6, -1), (-7, -1)]
)
def test_a_state_is_bounded_by_its_start_and_by_every_later_value(start, change):
    program = naming_last(
        node("state", word=1, next=3),
        node("state", word=1, next=1),
        node("add", 0, 1),
        node("cast", 2, word=1),
        node("cast", 0, word=0),
    )
    case = Case(program, [word(4, 4), word(8, 8)], {0: [[start]], 1: [[change]]}, steps=3)
    overflows = [step["overflows"][4] for step in check_program(ENGINE, case)]
    assert overflows == [not -8 <= start + step * change <= 7 for step in range(3)]


@pytest.mark.parametrize("value", [7, 8])
def test_a_state_is_bounded_by_a_next_value_that_no_step_computes(value):
    program = naming_last(*[node("state", word=1, next=1)] * 2, node("cast", 0, word=0))
    state = {0: [[0]], 1: [[value]]}
    steps = check_program(ENGINE, Case(program, [word(4, 4), word(8, 8)], state, steps=2))
    assert [step["overflows"][2] for step in steps] == [0, value > 7]


def test_a_sum_of_squares_passes_on_the_size_of_a_negative_start():
    """The second sum ends near zero, but is inexact on its way there."""
    operands = [(word(4, 70), -(2**66)), (word(4, 40), [0, 0]), (word(40, 40), [1, 2**33, 1, 1])]
    squares = node("multiply", 1, 1, shape=(1, 2)), node("multiply", 2, 2, shape=(1, 4))
    run(operands, *squares, node("sum", 3, 0, word=0), node("sum", 4, 5, word=0), formats=["float"])


@pytest.mark.parametrize(("start", "numpy_steps"), [(0.25, 0), (0.1, 1), (2.0**60, 1)])
def test_a_float_state_is_taken_as_exact_only_if_a_step_could_have_left_it(
    bench, start, numpy_steps
):
    last, value = bench.start_from("float"), bench.given(word(8, 4))
    bench.t.assign(last, value * value)
    bench.result = bench.t.cast(word(16, 10), last + value)
    assert bench.run(start, 1.5, steps=3).numpy_steps == numpy_steps
