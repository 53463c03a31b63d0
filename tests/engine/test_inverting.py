"""A quotient by a constant, made as a product. Every run is compared with NumPy."""

import numpy as np
import pytest

from fixloop_conformance.harness.words import word

pytestmark = pytest.mark.usefixtures("on_x86")

EVERY_CODE = np.arange(-1024, 1024)
SHAPE = (1, len(EVERY_CODE))


@pytest.mark.parametrize("rounding", ["AP_RND", "AP_TRN"])
@pytest.mark.parametrize(
    ("divisor", "fraction", "overflow"),
    [(3, 0, "AP_SAT"), (1.5, 6, "AP_SAT"), (24, 2, "AP_WRAP"), (1000, 9, "AP_SAT_ZERO")],
)
def test_every_value_of_a_word_gives_its_quotient(bench, divisor, fraction, overflow, rounding):
    value = bench.given(word(11, 7), SHAPE)
    bench.result = bench.t.divide(word(6, 6 - fraction, rounding, overflow), value, divisor)
    ran = bench.run(EVERY_CODE / 16)
    assert (ran.route.inverts, ran.numpy_steps) == (True, 0)


@pytest.mark.parametrize(
    ("width", "divisor", "in_binary32", "inverts"),
    [
        (21, 3, True, True),
        (23, 61, True, True),
        (24, 61, True, False),
        (48, 3, False, True),
        (48, 999, False, True),
    ],
)
def test_it_serves_while_the_error_of_the_reciprocal_stays_inside_the_gap(
    bench, width, divisor, in_binary32, inverts
):
    value = bench.given(word(width, width), SHAPE)
    bench.result = bench.t.divide(word(*[21 if in_binary32 else 48] * 2, "AP_TRN"), value, divisor)
    ran = bench.run(EVERY_CODE - np.where(EVERY_CODE < 0, -1, 1) * 2.0 ** (width - 1))
    assert (ran.in_binary32, ran.route.inverts) == (in_binary32, inverts)


def test_a_difference_is_taken_before_it_is_multiplied(bench):
    left, right = (bench.given(word(11, 7), SHAPE) for _ in range(2))
    bench.result = bench.t.divide(word(14, 8), left - right, 2.5)
    assert bench.run(EVERY_CODE / 16, [1, -3.0625, 0]).route.inverts


@pytest.mark.parametrize("divisor", [0.1, 3.3, -3])
def test_other_constants_are_divided_by(bench, divisor):
    bench.result = bench.t.divide(word(16, 12), bench.given(word(11, 7), SHAPE), divisor)
    assert not bench.run(EVERY_CODE / 16).route.inverts


def test_a_float_is_divided(bench):
    bench.result = bench.t.divide(word(8, 8, "AP_TRN"), bench.given("float"), 3)
    assert not bench.run([np.nextafter(3, 0), 3]).route.inverts
