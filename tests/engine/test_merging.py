"""Two roundings made as one. Every run is compared with NumPy."""

import numpy as np
import pytest

from fixloop.engine.codegen.casts import Cast
from fixloop.engine.codegen.kernel import kernel_text
from fixloop_conformance.harness.words import word

pytestmark = pytest.mark.usefixtures("on_x86")

WHOLE, SIXTEENTHS = word(8, 8), word(8, 4)
PARTS = np.arange(-16, 16) / 16


def two_casts(bench, first, second, addend=WHOLE, between=lambda it: it):
    value = bench.given(word(12, 4), (1, 512)) * 0.75
    inner = between(bench.t.cast(first, value))
    bench.result = bench.t.cast(second, bench.given(addend, (1, 512)) + inner)
    return bench.run(np.arange(-256, 256) / 256, [0, 1, -1])


@pytest.mark.parametrize(
    ("first", "second", "addend", "merged"),
    [
        (word(9, 8), word(12, 12), WHOLE, 1),
        (word(9, 8, "AP_TRN"), word(12, 12), word(9, 8), 1),
        (word(9, 8), word(12, 12, "AP_TRN"), WHOLE, 1),
        (word(9, 8), word(12, 12), word(10, 8), None),
        (word(8, 8), word(12, 12), word(9, 8), None),
        (word(9, 8, "AP_RND_INF"), word(12, 12), WHOLE, None),
        (word(3, 2, signed=False), word(12, 12), WHOLE, None),
    ],
)
def test_two_casts_merge_if_the_first_is_finer_than_all_after_it(
    bench, first, second, addend, merged
):
    ran = two_casts(bench, first, second, addend)
    assert (ran.route.path, ran.merged) == ("down", merged)


@pytest.mark.parametrize("rounding", ["AP_RND", "AP_TRN"])
def test_two_casts_of_a_scalar_merge_too(bench, monkeypatch, rounding):
    merges, after = [], Cast.after
    monkeypatch.setattr(Cast, "after", lambda *it: merges.append(it) or after(*it))
    value = bench.start_from(word(12, 4), (1, 1))
    bench.t.assign(value, value + 1 / 256)
    inner = bench.t.cast(word(9, 8, rounding), value * 0.75)
    bench.result = bench.t.cast(word(12, 12), bench.given(WHOLE, (1, 1)) + inner)
    kernel_text(bench.run(-1, 1, steps=512).plan, "again")
    assert merges


@pytest.mark.parametrize(("integer", "merged"), [(26, 1), (27, None)])
def test_two_casts_merge_only_if_binary32_holds_both_nudges(bench, integer, merged):
    ran = two_casts(bench, word(10, 4), word(12, integer))
    assert (ran.in_binary32, ran.merged) == (True, merged)


@pytest.mark.parametrize(("sign", "merged"), [(1, 1), (-1, None)])
@pytest.mark.parametrize("recast", [False, True])
def test_a_negated_cast_is_not_merged(bench, sign, merged, recast):
    def between(value):
        value = value if sign > 0 else -value
        return bench.t.cast(word(12, 10), value) if recast else value

    assert two_casts(bench, word(9, 8), word(12, 12), between=between).merged == merged


def test_a_cast_in_binary32_does_not_merge_with_one_in_binary64(bench):
    bench.t.cast(WHOLE, bench.given(SIXTEENTHS, (8, 64)), "busy")
    inner = bench.t.cast(word(9, 8), bench.given(SIXTEENTHS, (1, 32)))
    bench.result = bench.t.cast(word(40, 40), inner + bench.given(word(36, 36), (1, 32)))
    ran = bench.run(0, PARTS, 2**34 + 1)
    assert ran.plan.narrowing.working
    assert (ran.in_binary32, ran.merged) == (False, None)


@pytest.mark.parametrize(("fraction", "merged"), [(10, 1), (11, None), (17, None)])
def test_casts_that_round_to_nearest_merge_only_if_binary64_holds_all(bench, fraction, merged):
    t, value = bench.t, bench.given(word(fraction + 1, 1))
    t.cast(word(4, 4, "AP_RND_CONV"), value, "keeps_the_loop_to_nearest")
    bench.result = t.cast(word(44, 44), t.cast(word(4, 3), value) + bench.given(word(41, 41)))
    ran = bench.run(0.25 + np.array([-1, 0, 1]) * 2.0**-fraction, [2**40 - 1, 2**40 - 2])
    assert (ran.route.path, ran.merged) == ("direct", merged)


def test_two_casts_do_not_merge_through_one_that_rounds_to_even(bench):
    def between(value):
        return bench.t.cast(word(9, 8, "AP_RND_CONV"), value)

    assert two_casts(bench, word(12, 8), word(12, 12), between=between).merged is None


def test_a_quotient_does_not_merge_with_the_cast_after_it(bench):
    quotient = bench.t.divide(word(16, 8), bench.given(SIXTEENTHS, (1, 32)), 3)
    bench.result = bench.t.cast(word(10, 8), quotient)
    assert bench.run(PARTS).merged is None


@pytest.mark.parametrize(
    ("addend", "total", "merged"),
    [
        (word(9, 7), word(14, 12), 1),
        (word(10, 7), word(15, 12), None),  # finer than the first cast
        (word(9, 7), word(14, 12, signed=False), None),  # may overflow
    ],
)
def test_two_casts_merge_through_an_exact_sum(bench, addend, total, merged):
    t = bench.t
    inner = t.cast(word(10, 8), bench.given(word(12, 4), (1, 512)) * 0.75)
    exact = t.name("exact", t.cast(total, inner + bench.given(addend, (1, 512))))
    bench.result = t.cast(word(12, 12), exact)
    assert bench.run(np.arange(-256, 256) / 256, [0, 0.25, -0.5]).merged == merged


@pytest.mark.parametrize("overflow", ["AP_SAT", "AP_SAT_SYM", "AP_SAT_ZERO", "AP_WRAP"])
@pytest.mark.parametrize("rounding", ["AP_RND", "AP_TRN"])
def test_the_second_of_two_merged_casts_may_overflow(bench, rounding, overflow):
    t, shape = bench.t, (1, 2048)
    inner = t.cast(word(9, 8), bench.given(word(12, 4), shape) * 0.75)
    bench.result = t.cast(word(3, 3, rounding, overflow), inner + bench.given(WHOLE, shape), "sum")
    ran = bench.run(np.arange(-1024, 1024) / 128, [0, 1, -100])
    assert (ran.merged, ran.overflows > 0) == (1, True)


def test_a_merged_scalar_adds_the_state_from_before_its_update(bench):
    t, state = bench.t, bench.start_from(word(12, 10), (1, 1))
    inner = t.cast(word(12, 10), bench.given(SIXTEENTHS, (1, 1)) * 0.75)
    exact = t.cast(word(14, 12), inner + state)
    t.assign(state, exact)
    bench.result = t.cast(word(12, 12), exact)
    assert bench.run(-8, 0.9375, steps=20).merged == 1


@pytest.mark.parametrize(("integer", "gathers"), [(17, True), (18, False), (21, False)])
def test_an_addend_joins_the_nudges_only_if_binary32_holds_their_sum(bench, integer, gathers):
    t, shape = bench.t, (1, 512)
    inner = t.cast(word(10, 4), bench.given(word(12, 4), shape))
    bench.result = t.cast(word(21, 21), inner + bench.given(word(integer, integer), shape))
    ran = bench.run(np.arange(-256, 256) / 256, [2 ** (integer - 1) - 3, 3 - 2 ** (integer - 1), 0])
    assert (ran.in_binary32, ran.route.merged.gathers) == (True, gathers)


@pytest.mark.parametrize("shape", [(1, 1), (1, 8)])
@pytest.mark.parametrize("rounding", ["AP_RND", "AP_TRN"])
def test_the_peak_of_a_merged_cast_hides_no_overflow_of_the_sum_before_it(bench, rounding, shape):
    t = bench.t
    inner = t.cast(word(10, 8), bench.given(SIXTEENTHS, shape) * 0.75)
    exact = t.cast(word(9, 7), inner + bench.given(WHOLE, shape), "exact")
    bench.result = t.cast(word(8, 13, rounding), exact * 1)  # with an LSB of 32
    assert bench.run(1, 10).plan.peak_of
    for addend in (47, 63, 64, 70, -64, -65, -70):
        assert bool(bench.run(1, addend).overflows) == (not -65 < addend < 64)


def test_a_sum_that_a_merged_cast_rounds_to_zero_may_still_overflow(bench):
    t = bench.t
    inner = t.cast(word(10, 8), bench.given(SIXTEENTHS) * 0.75)
    exact = t.cast(word(6, 4), inner + bench.given(WHOLE), "exact")
    bench.result = t.cast(word(8, 13), exact)
    assert bench.run(1, 9).overflows == 8
