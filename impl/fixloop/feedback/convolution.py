"""The 3×3 convolution with padding 1, its adjoint, and the two statistics that the fits need.

Fields are examples × rows × columns × channels. Kernels are out × in × 3 × 3. The convolution
leads from a *parent* field to a *child* field, and a *context* is shaped like the child.
"""

from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np

from fixloop.feedback.product import Array, gathered_product

Pair = tuple[int, int]
TAPS: list[Pair] = [(row, column) for row in range(3) for column in range(3)]
# How far apart two taps can be, of each opposite pair only one.
LAGS: list[Pair] = [(y, x) for y in range(3) for x in range(-2, 3) if (y, x) >= (0, 0)]


def as_matrix(kernel: Array) -> Array:
    """Lay out a kernel, or one kernel an example, as 9·in rows by out columns."""
    out, channels = kernel.shape[-4:-2]
    stacked = kernel.reshape(-1, out, channels, 9).transpose(0, 3, 2, 1)
    return np.ascontiguousarray(stacked).reshape(-1, 9 * channels, out)


def convolve(parent: Array, matrix: Array, stride: int) -> Array:
    """W * h, for W as `as_matrix` lays it out."""
    return _convolve_padded(_pad(parent), matrix, stride)


def adjoint(context: Array, kernel: Array, stride: int) -> Array:
    """T(c; Q), for one kernel or one kernel an example."""
    turned = kernel.swapaxes(-4, -3)[..., ::-1, ::-1]
    return _convolve_padded(_pad(context, spacing=stride), as_matrix(turned), 1)


def correlate(error: Array, context: Array, stride: int, *, summed: bool = True) -> Array:
    """Corr(e, c), shaped like the kernel: summed over the examples, or one for each."""
    padded = _pad(error)
    corners, patch = _patches(padded.shape[1:], stride)
    out = context.shape[-1]
    columns = context.reshape(len(context), -1, out)
    matrix = gathered_product(padded, patch, corners, columns, summed=summed)
    return np.moveaxis(matrix.reshape(*matrix.shape[:-2], 3, 3, -1, out), (-1, -2), (-4, -3))


def gram(context: Array, stride: int) -> Array:
    """The matrix G with ‖T(c; Q)‖² = Σ_i Q_iᵀ G Q_i, where Q_i is Q[:, i] flattened.

    An entry depends on its two taps only through their lag and through which border positions
    they leave out. So 13 products a region do the work of 81.
    """
    _, side, _, channels = context.shape
    padded = _pad(context, margin=2)
    offsets = _offsets(padded.shape[1:])
    lagged = np.concatenate([offsets[2 + y, 2 + x] - offsets[2, 2, 0] for y, x in LAGS])
    blocks = np.zeros((9, 9, channels, channels))
    for taps, (rows, columns) in _regions(side, stride).items():
        centres = offsets[rows + 2, columns + 2, 0]
        sums = gathered_product(padded, lagged, centres, context[:, rows, columns], summed=True)
        by_lag: dict[tuple[float, float], Array]  # taps between two strides never meet
        by_lag = dict(zip(LAGS, sums.reshape(-1, channels, channels), strict=True))
        for tap, other in product(taps, TAPS):
            lag = ((tap[0] - other[0]) / stride, (tap[1] - other[1]) / stride)
            if lag in by_lag:
                blocks[TAPS.index(other), TAPS.index(tap)] += by_lag[lag]
    earlier, later = np.triu_indices(9, 1)
    blocks[later, earlier] = blocks[earlier, later].swapaxes(1, 2)
    return blocks.transpose(2, 0, 3, 1).reshape(9 * channels, -1)


@cache
def _regions(side: int, stride: int) -> dict[tuple[Pair, ...], Array]:
    """Group the child's positions by the taps that land inside the parent."""
    inside = range(side * stride)
    regions = defaultdict(list)
    for row, column in product(range(side), repeat=2):
        top, left = row * stride - 1, column * stride - 1
        taps = tuple((y, x) for y, x in TAPS if top + y in inside and left + x in inside)
        regions[taps].append((row, column))
    return {taps: np.transpose(positions) for taps, positions in regions.items()}


def _convolve_padded(padded: Array, matrix: Array, stride: int) -> Array:
    side = (padded.shape[1] - 2) // stride
    corners, patch = _patches(padded.shape[1:], stride)
    return gathered_product(padded, corners, patch, matrix).reshape(len(padded), side, side, -1)


def _pad(field: Array, margin: int = 1, spacing: int = 1) -> Array:
    examples, side, _, channels = field.shape
    padded_side = side * spacing + 2 * margin
    padded = np.zeros((examples, padded_side, padded_side, channels), field.dtype)
    padded[:, margin:-margin:spacing, margin:-margin:spacing] = field
    return padded


@cache
def _patches(padded_shape: tuple[int, ...], stride: int) -> tuple[Array, Array]:
    """Where each patch of a padded field starts, and where its elements lie from there."""
    offsets = _offsets(padded_shape)
    return offsets[:-2:stride, :-2:stride, 0].flatten(), offsets[:3, :3].flatten()


def _offsets(shape: tuple[int, ...]) -> Array:
    return np.arange(np.prod(shape)).reshape(shape)
