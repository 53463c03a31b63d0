"""Casts made with the processor rounding toward −∞.

Every run is compared with NumPy, and says by which route its result was cast.
"""

import math
from itertools import product

import numpy as np
import pytest

from fixloop_conformance.harness.words import word

pytestmark = pytest.mark.usefixtures("on_x86")

WHOLE, SIXTEENTHS = word(8, 8), word(8, 4)
PARTS = np.arange(-16, 16) / 16
HAIR = 2.0**-45


def rounds_to_nearest():
    """Python's own floats follow the processor's mode."""
    one, three_quarters_of_an_ulp = float("1"), math.ldexp(0.75, -52)
    return one + three_quarters_of_an_ulp > one


@pytest.mark.parametrize("evaluator", ["fast", "careful"])
@pytest.mark.parametrize(
    ("rounding", "path"), [("AP_TRN", "down"), ("AP_RND", "down"), ("AP_RND_INF", "stand_in")]
)
def test_a_long_product_a_hair_from_a_tie_needs_no_stand_in(bench, rounding, path, evaluator):
    left, right = (bench.given(word(48, 3)) for _ in range(2))
    bench.result = bench.t.cast(word(8, 7, rounding), left * right)
    for size in (1, 0.25, -1, -0.25):
        hairs = np.array([1, -1, 0, 1]) * HAIR
        ran = bench.run(size + hairs, 1 - hairs * [1, 1, 1, 0] / size, evaluator=evaluator)
        assert (ran.route.path, ran.numpy_steps) == (path, 0)


@pytest.mark.parametrize(
    ("rounding", "evaluator", "path"),
    [
        *((it, "fast", "down") for it in ("AP_TRN_ZERO", "AP_RND_ZERO", "AP_RND_MIN_INF")),
        ("AP_RND_INF", "careful", "direct"),
        ("AP_RND_CONV", "fast", "direct"),
        ("AP_RND_CONV_ODD", "fast", "direct"),
    ],
)
def test_a_mode_that_a_nudge_gives_rounds_an_exact_value_down(bench, rounding, evaluator, path):
    """Rounding down makes the difference of equal numbers −0."""
    left, right = (bench.given(SIXTEENTHS, (1, 32)) for _ in range(2))
    bench.result = bench.t.cast(word(8, 8, rounding), left - right)
    for others in (0, PARTS, 1):
        assert bench.run(PARTS, others, evaluator=evaluator).route.path == path


@pytest.mark.parametrize(("integer", "path"), [(25, "down"), (26, "stand_in")])
def test_a_value_wraps_after_rounding_down_only_below_50_bits(bench, integer, path):
    left, right = bench.given(word(30, integer)), bench.given(word(30, 26))
    bench.result = bench.t.cast(word(4, 4, overflow="AP_WRAP"), left * right)
    ends = 2.0 ** (integer - 1) - np.arange(1, 9) * 3 / 16
    for sign in (1, -1):
        ran = bench.run(sign * ends, 2**25 - 5 / 16)
        assert (ran.route.path, ran.numpy_steps, ran.overflows) == (path, 0, 8)


@pytest.mark.parametrize(("overflow", "far"), [("AP_WRAP", 2.0**48), ("AP_SAT", 1e300)])
def test_a_far_float_is_left_to_numpy(bench, overflow, far):
    bench.result = bench.t.cast(word(6, 4, overflow=overflow), bench.given("float"))
    for size, sign in product((np.nextafter(far, 0), far, math.inf), (1, -1)):
        ran = bench.run(sign * size)
        assert (ran.route.path, ran.numpy_steps) == ("down", size == far)


@pytest.mark.parametrize(("width", "path"), [(27, "down"), (28, "stand_in")])
def test_a_quotient_is_rounded_down_only_if_its_dividend_is_exact(bench, width, path):
    left, right, divisor = (bench.given(word(width, width)) for _ in range(3))
    bench.result = bench.t.divide(word(32, 32, "AP_TRN"), left * right, divisor)
    odd = 2 ** (width - 1) - np.arange(1, 17, 2)
    assert bench.run(odd, odd[::-1], odd).route.path == path


@pytest.mark.parametrize(("format", "path"), [(WHOLE, "down"), ("float", "stand_in")])
def test_a_matrix_product_rounds_down_unless_a_factor_is_floating(bench, format, path):
    left, right = bench.given(format, (1, 4)), bench.given(SIXTEENTHS, (4, 8))
    bench.result = bench.t.mac(word(12, 12), left, right, fused=True)
    assert bench.run([1, -3, 5, 7], PARTS).route.path == path


@pytest.mark.parametrize(("addend", "path"), [(2.0**-20, "down"), (2.0**-60, "direct")])
def test_a_loop_rounds_down_only_if_its_float_arithmetic_is_exact(bench, addend, path):
    t, value = bench.t, bench.given(SIXTEENTHS)
    t.assign(t.state("float", value.shape), t.real(value) - addend)
    bench.result = t.cast(WHOLE, value)
    assert bench.run(PARTS[::4]).route.path == path


@pytest.mark.parametrize("evaluator", ["fast", "careful"])
def test_floats_between_such_casts_round_to_nearest_and_so_does_python_afterwards(bench, evaluator):
    t, divisor = bench.t, bench.given(WHOLE)
    quotient = t.divide(word(24, 8), bench.given(SIXTEENTHS), divisor)
    grown = t.name("grown", t.function("exp", quotient))
    t.name("total", t.total([grown]))
    t.draft.mark("on_request", [t.real(quotient) / 3])
    bench.result = t.cast(word(24, 8), grown)
    for divisors in (3, [3, 0]):  # the second makes the step void
        ran = bench.run(divisors, PARTS[1::4], steps=5, every=2, evaluator=evaluator)
        assert ran.route.path == "down"
        assert rounds_to_nearest()


@pytest.mark.parametrize("rounding", ["AP_TRN", "AP_RND"])
def test_the_least_floats_keep_their_sign_through_a_product(bench, rounding):
    bench.result = bench.t.cast(word(8, 8, rounding), bench.given("float") * bench.given("float"))
    ran = bench.run([5e-324, -5e-324, 0, -0.0], [5e-324] * 4 + [-0.5] * 4)
    assert (ran.route.path, ran.numpy_steps) == ("down", 0)


def test_the_general_kernel_tells_each_kind_of_overflow_from_its_numbers(bench):
    value = bench.given(SIXTEENTHS, (1, 32))
    for overflow in ("AP_SAT", "AP_SAT_SYM", "AP_SAT_ZERO", "AP_WRAP"):
        bench.result = bench.t.cast(word(3, 2, overflow=overflow), value, overflow)
    ran = bench.run(PARTS * 7, evaluator="careful")
    assert (ran.route.path, ran.route.overflow, ran.overflows > 0) == ("down", "any", True)
