"""Ranges must hold every value, or a cast is wrong, and be tight, or it takes a slower route."""

import math
import operator
from itertools import product

import pytest

from fixloop.formats.fixed import parse_format
from fixloop.program import ranges
from fixloop.program.ranges import Range

VALUES = [[0.25, -3.0, 1.5], [6.0, 0.0, 20.0], [0.375, 5.0], [-7.0, -0.5]]
PAIRS = list(product(VALUES, repeat=2))


def assert_holds(known, values):
    assert all(it % known.grid == 0 and abs(it) <= known.bound for it in values)
    assert min(values) >= 0 or not known.nonnegative


def assert_nearly(known, grid, bound, nonnegative):
    """A bound may be rounded up, by a few units in its last place."""
    assert (known.grid, known.nonnegative) == (grid, nonnegative)
    assert bound <= known.bound <= bound * (1 + 2.0**-48)


@pytest.mark.parametrize(
    ("values", "known"),
    [
        ([0.25, -3.0, 1.5], Range(0.25, 3, False)),
        ([6.0, 0.0, 20.0], Range(2, 20, True)),
        ([0.375, -0.25], Range(0.125, 0.375, False)),
        ([1.0, math.inf], ranges.ANYTHING),
        ([math.nan], ranges.ANYTHING),
    ],
)
def test_a_constant_has_its_coarsest_grid(values, known):
    assert ranges.of_exact("constant", {"values": values}, []) == known


def test_zero_never_refines_a_grid():
    zero, coarse = ranges.of_constant([0.0]), Range(2.0**200, 2.0**210, True)
    assert_nearly(ranges.of_sum(zero, coarse), *coarse)
    assert ranges.of_product(ranges.of_product(zero, zero), zero) == zero


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("ap_fixed<6,3>", Range(0.125, 4, False)),
        ("ap_ufixed<6,3>", Range(0.125, 7.875, True)),
        ("float32", Range(0, math.inf, False)),
    ],
)
def test_a_format_reaches_its_farther_rail(text, known):
    assert ranges.of_format(parse_format(text)) == known


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_arithmetic_holds_every_result_with_no_room_to_spare(left, right):
    a, b = map(ranges.of_constant, (left, right))
    both, finer = a.nonnegative and b.nonnegative, min(a.grid, b.grid)
    for op, function, tightest in [
        ("add", operator.add, (finer, a.bound + b.bound, both)),
        ("subtract", operator.sub, (finer, a.bound + b.bound, False)),
        ("multiply", operator.mul, (a.grid * b.grid, a.bound * b.bound, both)),
    ]:
        known = ranges.of_exact(op, {}, [a, b])
        assert_holds(known, [function(*pair) for pair in product(left, right)])
        assert_nearly(known, *tightest)
    either = ranges.of_exact("select", {}, [ranges.ANYTHING, a, b])
    assert either == ranges.of_constant(left + right)


def test_a_bound_is_never_rounded_down():
    odd = 1 + 2.0**-52
    assert ranges.of_sum(Range(0, 1.0), Range(0, 2.0**-60)).bound > 1
    assert ranges.of_product(Range(0, odd), Range(0, odd)).bound > odd * odd


def test_zero_times_what_may_not_be_finite_is_unbounded():
    pair = [Range(1, 0), ranges.ANYTHING]
    assert ranges.of_product(*pair).bound == ranges.of_product(*pair[::-1]).bound == math.inf


def test_signs():
    signed, positive = Range(0.5, 3), Range(0.5, 3, True)
    assert not signed.nonnegative
    assert ranges.of_exact("absolute", {}, [signed]) == positive
    assert ranges.of_exact("negate", {}, [positive]) == signed
    assert ranges.of_exact("multiply", {}, [signed, signed], square=True).nonnegative
    assert not ranges.of_product(signed, signed).nonnegative


@pytest.mark.parametrize(
    ("op", "options", "known"),
    [
        *((op, {}, (0.5, 3, True)) for op in ("transpose", "take", "spread", "lookup", "maximum")),
        ("compare", {}, (1, 1, True)),
        ("random", {"bits": 5}, (1, 32, True)),
        ("shift", {"least": -3, "most": 5}, (1 / 16, 96, True)),
        ("shift", {"least": 0, "most": 1024}, (0.5, math.inf, True)),
        ("input", {"name": "x"}, (0, math.nextafter(math.inf, 0), False)),
        ("input", {"name": "learning_rate"}, (0, math.inf, False)),
        ("function", {}, (0, math.inf, False)),
    ],
)
def test_the_other_primitives(op, options, known):
    assert_nearly(ranges.of_exact(op, options, [Range(0.5, 3, True), Range(4, 8)]), *known)


def test_steps_and_exponents_are_whole_numbers_with_room_for_any_run():
    step, exponent = (ranges.of_exact(op, {}, []) for op in ("step", "leading_one"))
    assert_holds(step, [0, 1, 10**12])
    assert_holds(exponent, [-(10**6), 1, 10**6])
    assert (step.grid, exponent.grid, step.nonnegative) == (1, 1, True)
    assert step.fits_binary64
    assert exponent.fits_binary64


@pytest.mark.parametrize(
    ("grid", "bound", "fits"),
    [
        *((2.0**n, 2.0 ** (n + 53), True) for n in (-899, -3, 0, 846)),
        *((2.0**n, 2.0**n * (2**53 + 2), False) for n in (-3, 0, 5)),
        (0.25, 3, True),
        *((2.0**n, 2.0**n, False) for n in (-901, -900, 900, 901)),
    ],
)
def test_binary64_holds_53_bits_away_from_its_ends(grid, bound, fits):
    assert Range(grid, bound).fits_binary64 == fits
