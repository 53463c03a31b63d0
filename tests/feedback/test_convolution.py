"""The vector product and what rests on it, at widths that fill whole tiles and that do not."""

import numpy as np
import pytest

from fixloop.feedback import product
from fixloop.feedback.convolution import adjoint, as_matrix, convolve, correlate, gram


def whole_numbers(*shape, dtype=np.float64):
    """Their sums are exact in any order, so results must be equal."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("height", "width"), [(1, 1), (16, 32), (9, 17)])
@pytest.mark.parametrize("factors", [1, 3])
def test_gathered_product(dtype, height, width, factors):
    left, right = whole_numbers(3, 60, dtype=dtype), whole_numbers(factors, 5, width, dtype=dtype)
    rows, inner = 2 * np.arange(height), np.array([0, 7, 1, 20, 3])
    expected = left[:, rows[:, None] + inner] @ right
    found = product.gathered_product(left, rows, inner, right)
    assert found.dtype == dtype
    assert np.array_equal(found, expected)
    summed = product.gathered_product(left, rows, inner, right, summed=True)
    assert np.array_equal(summed, expected.sum(axis=0))


def test_a_kernel_of_the_wrong_shape_is_refused_and_not_read_past_its_end():
    with pytest.raises(ValueError, match="cannot multiply"):
        convolve(whole_numbers(2, 4, 4, 16), as_matrix(whole_numbers(16, 8, 3, 3)), 1)


@pytest.mark.parametrize(
    ("out", "channels", "side", "stride"),
    [(16, 16, 32, 1), (32, 16, 16, 2), (64, 32, 8, 2), (64, 64, 8, 1), (5, 3, 3, 2)],
)
def test_the_four_operations_are_one_bilinear_form(out, channels, side, stride):
    context, kernel = whole_numbers(2, side, side, out), whole_numbers(out, channels, 3, 3)
    parent = whole_numbers(2, side * stride, side * stride, channels)
    padded = np.pad(parent, ((0, 0), (1, 1), (1, 1), (0, 0)))
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    child = np.tensordot(patches[:, ::stride, ::stride], kernel, ((3, 4, 5), (1, 2, 3)))
    spread = adjoint(context, kernel, stride)

    assert np.array_equal(convolve(parent, as_matrix(kernel), stride), child)
    assert (spread * parent).sum() == (child * context).sum()
    assert (correlate(parent, context, stride) * kernel).sum() == (child * context).sum()
    by_input = kernel.swapaxes(0, 1).reshape(channels, -1)
    assert (by_input @ gram(context, stride) * by_input).sum() == (spread**2).sum()
