"""Each limit of binary32 in generated code: on it, just under it and just over it.

Every run is compared with NumPy, and says whether its result was computed in binary32. Most words
have an LSB of 1, so that a value is its own code.
"""

from itertools import product

import numpy as np
import pytest

from fixloop_conformance.harness.words import word

pytestmark = pytest.mark.usefixtures("on_x86")

ROOM = 2**22 - 4  # LSBs on either side of the anchor
TERM = ROOM // 4 - 1  # the largest term of a sum that is added in pieces
LONG, WHOLE, QUARTERS = word(32, 32), word(24, 24), word(4, 2)
PARTS = np.arange(-4, 4) / 4


def nightly(*values):
    return pytest.param(*values, marks=pytest.mark.nightly)


def with_busy_cast(bench):
    """Enough work that rounds down in binary32 for narrowing to pay, whatever else is done."""
    bench.t.cast(word(8, 8), bench.given(QUARTERS, (40, 64)), "busy")
    return lambda *values, **keywords: bench.run(PARTS, *values, **keywords)


# Casts.


@pytest.mark.parametrize("rounding", ["AP_RND", nightly("AP_TRN")])
def test_a_cast_into_a_long_word_is_narrow_while_its_peak_is_beside_the_anchor(bench, rounding):
    bench.result = bench.t.cast(word(32, 32, rounding), bench.given(WHOLE) + bench.given(QUARTERS))
    for size, sign in product((ROOM - 1, ROOM, ROOM + 1, 2**22 + 1, 2**23 - 1), (1, -1)):
        assert bench.run(sign * size, [0, 0.25]).in_binary32 == (size <= ROOM)
        bench.run(sign * size, PARTS)


def test_a_product_is_narrow_while_its_factors_prove_it_beside_the_anchor(bench):
    bench.result = bench.t.cast(LONG, bench.given(WHOLE) * bench.given(QUARTERS))
    for size, sign in product((ROOM - 2, ROOM, 2**23 - 1), (1, -1)):
        assert bench.run(sign * size, PARTS).in_binary32 == (size < ROOM)


@pytest.mark.parametrize(
    ("format", "narrow"),
    [
        (word(21, 21), True),
        (word(22, 22, overflow="AP_SAT_SYM"), False),
        (word(20, 20, "AP_TRN", "AP_SAT_ZERO", signed=False), True),
        (word(21, 21, signed=False), False),
        nightly(word(21, 21, overflow="AP_SAT_SYM"), True),
        nightly(word(22, 22), False),
    ],
)
def test_a_cast_that_overflows_is_narrow_if_its_word_is_short(bench, format, narrow):
    run = with_busy_cast(bench)
    bench.result = bench.t.cast(format, bench.given(WHOLE) + bench.given(QUARTERS))
    assert run(2**23 - 1, PARTS).in_binary32 == narrow
    for end in (0, 2**20, -(2**20), 2**21, -(2**21)):
        ran = run([end] * 7 + [-(2**23)], PARTS)
        assert (ran.in_binary32, ran.overflows > 0) == (narrow, True)


@pytest.mark.parametrize(("width", "narrow"), [(21, True), (22, False), nightly(24, False)])
def test_a_cast_that_wraps_is_narrow_if_the_low_bits_of_any_value_survive(bench, width, narrow):
    run, value = with_busy_cast(bench), bench.given(word(width, width)) + bench.given(QUARTERS)
    bench.result = bench.t.cast(word(6, 6, overflow="AP_WRAP", signed=False), value)
    for end in (2 ** (width - 1) - 1, -(2 ** (width - 1))):
        assert run(end, PARTS).in_binary32 == narrow


@pytest.mark.parametrize(
    ("rounding", "width"),
    [
        ("AP_RND_INF", 22),
        ("AP_RND_INF", 23),
        *(
            nightly(*it)
            for it in product(("AP_RND_ZERO", "AP_TRN_ZERO", "AP_RND_MIN_INF"), (22, 23))
        ),
    ],
)
def test_a_mode_that_needs_the_exact_value_is_narrow_if_a_nudge_is_exact(bench, rounding, width):
    run, end = with_busy_cast(bench), 2 ** (width - 3)
    bench.result = bench.t.cast(word(24, 24, rounding), bench.given(word(width, width - 2)))
    for middle in (end - 1, 0, 1 - end):
        assert run(middle + PARTS).in_binary32 == (width == 22)


@pytest.mark.parametrize(("power", "narrow"), [(-38, True), (-39, False), (28, True), (29, False)])
def test_only_a_moderate_grid_is_narrow(bench, power, narrow):
    """The word's LSB is 2 to that power, and that of its operand a quarter as much."""
    run = with_busy_cast(bench)
    bench.result = bench.t.cast(word(8, 8 + power), bench.given(word(4, 2 + power)))
    assert run(PARTS * 2.0**power).in_binary32 == narrow


@pytest.mark.parametrize(("fraction", "narrow"), [(18, True), (19, False)])
def test_a_value_is_assumed_to_fit_only_if_a_healthy_run_has_room(bench, fraction, narrow):
    run, factor = with_busy_cast(bench), bench.given(word(24, 8))
    bench.result = bench.t.cast(word(32, 32 - fraction), factor * factor)
    assert run(PARTS + 2.0**-16).in_binary32 == narrow


@pytest.mark.parametrize("form", ["quotient", "root", "quotient of a product"])
def test_a_quotient_or_a_root_is_narrow_if_one_operation_gives_it(bench, form):
    run, t = with_busy_cast(bench), bench.t
    value, divisor = bench.given(word(24, 24, signed=False)), bench.given(WHOLE)
    bench.result = {
        "quotient": lambda: t.divide(word(21, 21), value, divisor),
        "root": lambda: t.square_root(word(21, 13), value),
        "quotient of a product": lambda: t.divide(word(21, 21), value * 3, divisor),
    }[form]()
    near_ties = 4095 * 4095 + np.arange(-4, 4)
    for divisors in (8190, -8190, 24570, 18, 50):
        assert run(near_ties, divisors).in_binary32 == (form != "quotient of a product")


# Values that are not cast.


@pytest.mark.parametrize(
    ("format", "greatest", "narrow"),
    [
        (word(25, 25), 2**24 - 1, True),
        (word(26, 26), 2**25 - 1, False),
        nightly(word(24, 24, signed=False), 2**24 - 1, True),
        nightly(word(25, 25, signed=False), 2**25 - 1, False),
        (word(8, 51), 127 * 2**43, True),
        (word(8, 52), 127 * 2**44, False),
    ],
)
def test_a_word_is_stored_in_binary32_if_that_holds_all_its_values(bench, format, greatest, narrow):
    run = with_busy_cast(bench)
    bench.result = abs(bench.given(format))
    ran = run([greatest, 0], steps=2)
    assert (ran.in_binary32, ran.stored_in_binary32) == (narrow, narrow)


def test_an_uncast_sum_is_narrow_while_its_terms_prove_it_exact(bench):
    run, longest = with_busy_cast(bench), word(25, 25)
    bench.result = bench.given(longest) + bench.given(longest)
    for size, sign in product((2**23 - 1, 2**23 + 1, 2**24 - 1), (1, -1)):
        assert run(sign * size, sign * 2**23).in_binary32 == (size < 2**23)


@pytest.mark.parametrize(("width", "narrow"), [(12, True), (13, False)])
def test_an_uncast_product_is_narrow_if_the_formats_prove_it_exact(bench, width, narrow):
    run = with_busy_cast(bench)
    bench.result = bench.given(word(12, 12, signed=False)) * bench.given(
        word(width, width, signed=False)
    )
    assert run(2**12 - 1, 2**width - 1).in_binary32 == narrow


@pytest.mark.parametrize(("width", "narrow"), [(18, True), (19, False)])
def test_a_float_sum_is_narrow_if_the_formats_prove_it_exact(bench, width, narrow):
    run = with_busy_cast(bench)
    bench.result = bench.t.total([bench.given(word(width, width, signed=False), (1, 64))])
    assert run([2**width - 1, 2**width - 2, 1]).in_binary32 == narrow


def test_a_narrow_sum_keeps_every_bit_of_its_start(bench):
    run, t = with_busy_cast(bench), bench.t
    total = t.sum("float", bench.given(QUARTERS, (1, 64)), start=2.0**30 + 2.0**-10)
    bench.result = t.select(bench.given(QUARTERS) > 0, total, -total)
    run(PARTS, PARTS)


def movement(bench, start):
    weight, change = bench.start_from(word(16, 16)), bench.given(word(16, 15))
    moved = bench.t.assign(weight, weight + change) - weight
    return bench.t.sum("float", moved * moved, start=start)


def test_the_movement_of_a_state_is_narrow_while_its_total_is_exact(bench):
    bench.result = movement(bench, 0)
    under = [4095, 90, 9, 3, 0, 0, 0]  # their squares add up to 2²⁴ − 1
    assert [bench.run(0, [*under, last]).in_binary32 for last in (0, 1)] == [True, False]
    assert not bench.run(0, [4097, *[0] * 7]).in_binary32


def test_a_negative_start_hides_no_part_of_the_movement(bench):
    bench.result = movement(bench, -(2**23))
    bench.run(0, [4097, *[0] * 7])


# Matrix products.


def product_of(bench, count, format=LONG, start=None, factor=WHOLE, columns=8):
    left, right = bench.given(factor, (1, count)), bench.given(QUARTERS, (count, columns))
    bench.result = bench.t.mac(format, left, right, start=start and bench.given(start, (1, 1)))


def test_a_short_sum_is_narrow_while_all_of_it_is_beside_the_anchor(bench):
    product_of(bench, 4)
    for size, sign in product((TERM - 1, TERM + 1, 2**21 + 1), (1, -1)):
        ran = bench.run(sign * size, PARTS)
        assert (ran.in_binary32, ran.route.piece) == (size < TERM, 0)


@pytest.mark.parametrize(
    ("count", "columns"), [(5, 8), (70, 1), nightly(7, 19), nightly(33, 8), nightly(64, 2)]
)
def test_a_sum_is_added_in_pieces_while_four_terms_fit_beside_the_anchor(bench, count, columns):
    product_of(bench, count, columns=columns)
    for size, sign in product((TERM, TERM + 1, 2**21 + 1), (1, -1)):
        ran = bench.run(sign * size, [-1, -1, -1, -1, 0.5, -0.75, 0.25])
        assert (ran.in_binary32, ran.route.piece) == ((True, 4) if size == TERM else (False, 0))


@pytest.mark.parametrize("count", [32, 33])
def test_a_sum_of_few_pieces_is_given_in_binary32_while_it_fits(bench, count):
    product_of(bench, count)
    for total, sign in product((2**23 - 1, 2**23, 2**24 + 1), (1, -1)):
        terms = [total // 32 + total % 32, *[total // 32] * 31, 0][:count]
        ran = bench.run(terms, sign)
        fits = total < 2**23
        assert (ran.in_binary32, ran.stored_in_binary32) == (
            fits or count > 32,
            fits and count == 32,
        )


def test_pieces_of_more_than_24_bits_are_not_hidden_by_the_lowest_start(bench):
    product_of(bench, 32, start=WHOLE)
    assert bench.run([2**19 - 1, *[2**19] * 31], 1, -(2**23)).in_binary32
    assert not bench.run([2**19 + 1, *[2**19] * 31], 1, -(2**23)).in_binary32


def test_a_sum_whose_start_may_pass_23_bits_is_not_added_in_pieces(bench):
    run = with_busy_cast(bench)
    product_of(bench, 32, start=word(25, 25))
    assert not run([2**19 + 1, *[2**19] * 31], 1, -(2**24)).in_binary32


def test_pieces_are_added_as_integers_while_30_bits_hold_them(bench):
    product_of(bench, 2100, word(40, 40), columns=1)
    for size in (2**30 // 2100 - 2, 2**30 // 2100, TERM):
        assert bench.run(size, 1).in_binary32 == (size < 2**30 // 2100)


@pytest.mark.parametrize(("width", "piece"), [(20, 4), (21, 0)])
def test_the_fitted_kernel_adds_in_pieces_if_the_formats_prove_them(bench, width, piece):
    run = with_busy_cast(bench)
    bench.t.cast(word(2, 2), bench.given(WHOLE), "overflowing")
    left, right = bench.given(word(width, width), (1, 32)), bench.given(word(3, 1), (32, 8))
    bench.result = bench.t.mac(LONG, left, right)
    for end in (2 ** (width - 1) - 1, -(2 ** (width - 1))):
        ran = run(9, end, PARTS)
        assert (ran.plan.analysis.style, ran.route.piece) == ("fitted", piece)
        assert (ran.in_binary32, ran.stored_in_binary32) == (bool(piece), False)


@pytest.mark.parametrize(("op", "count"), [("cast", 8), ("cast", 9), ("mac", 36), ("mac", 37)])
def test_binary32_is_used_only_where_it_takes_most_of_the_work(bench, op, count):
    """A term of a product in binary64 counts eight times. Each given state is also copied."""
    t, long = bench.t, bench.given(word(40, 30))
    if op == "mac":
        t.mac(LONG, long, long.T, "long")
    else:
        t.cast(LONG, long, "long")
    bench.result = t.cast(word(8, 8), bench.given(QUARTERS, (1, count)))
    assert bench.run(0, PARTS).in_binary32 == (count in (9, 37))


# Data.

TIES = np.array([0, 0.5, -0.5, 1, 2**20 - 0.5, -(2**20) - 0.5, 2**19 + 0.5, -3.5])
AWKWARD = [TIES, np.nextafter(TIES, np.inf), np.nextafter(TIES, -np.inf), -TIES]
EXTREME = [sign * size for size in (1e-320, 1e-46, 3.5e38, 1.7e308) for sign in (1, -1)]


@pytest.mark.parametrize(
    ("format", "sign", "narrow"),
    [
        (word(21, 21), 1, True),
        (word(21, 21, "AP_TRN", "AP_SAT_ZERO"), 1, True),
        (word(21, 21), -1, False),
        (word(25, 25), 1, False),
        (word(20, 20, overflow="AP_WRAP", signed=False), 1, False),
        (word(21, 21, "AP_RND_INF"), 1, False),
    ],
)
def test_data_are_rounded_down_as_they_load_if_their_cast_cannot_tell(bench, format, sign, narrow):
    run, x = with_busy_cast(bench), bench.rows((1, 8))
    bench.result = bench.t.cast(format, x if sign > 0 else -x)
    for row in (*AWKWARD, np.add(TIES, 2**23), EXTREME):
        assert run(x=[row]).in_binary32 == narrow


@pytest.mark.parametrize("use", ["kept", "divided", "compared"])
def test_data_with_another_use_keep_all_their_bits(bench, use):
    run, t, x = with_busy_cast(bench), bench.t, bench.rows((1, 8))
    other = {"kept": lambda: x, "divided": lambda: t.divide(word(8, 2), x, 3)}
    t.draft.mark("other", [other.get(use, lambda: t.cast(word(2, 2), x > 0.5, "above"))()])
    bench.result = t.cast(word(8, 8), x)
    assert not any(run(x=[row]).in_binary32 for row in AWKWARD)


def test_a_value_too_large_for_binary32_still_goes_unchecked(bench):
    bench.result = bench.t.cast(LONG, bench.given(WHOLE) * bench.given(QUARTERS))
    styles = [bench.run(size, 1.25).plan.analysis.style for size in (ROOM // 2, ROOM)]
    assert styles == ["narrow", "fast"]
