"""The least and the greatest eigenvalue of each of many symmetric matrices.

LAPACK finds all of them, and is slow for a small matrix. The code here gives a matrix to each lane
of a vector, makes it tridiagonal by Householder's reflections, and bisects for its two ends. The
method depends on the size alone, so a result is the same whatever other matrices come with it.
"""

import functools
from collections.abc import Iterator

import numpy as np

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.llvm_text import Code, Index, Lanes
from fixloop.formats.arrays import Floats

_COMPILED_SIZES = range(16, 97)  # LAPACK is as quick for fewer rows, and more leave the cache
# Both of these are for entries scaled to under 1, and leave an error far below one rounding.
_NEGLIGIBLE_SQUARES = 2.0**-130
_BISECTIONS = 64


def extreme_eigenvalues(matrices: Floats) -> Floats:
    """A row of two for each matrix; NaN for one that is not finite. This overwrites them."""
    peaks = np.maximum(matrices.max(axis=(1, 2)), -matrices.min(axis=(1, 2)))
    is_void = ~np.isfinite(peaks)
    matrices[is_void] = peaks[is_void] = 0
    if matrices.shape[1] in _COMPILED_SIZES:
        scales = np.ldexp(1.0, -np.frexp(peaks)[1].clip(np.finfo(float).minexp))
        with np.errstate(over="ignore"):
            ends = _by_lanes(matrices, scales) / scales[:, None]
    else:
        ends = np.linalg.eigvalsh(matrices)[:, [0, -1]]
    return np.where(is_void[:, None], np.nan, ends)


def _by_lanes(matrices: Floats, scales: Floats) -> Floats:
    (count, size, _), lanes = matrices.shape, compiling.most_lanes()
    memory, ends = np.zeros((size + 1, size, lanes)), np.empty((-(-count // lanes), 2, lanes))
    sizes = np.array([size], np.int64)
    for start, found in zip(range(0, count, lanes), ends, strict=True):
        group = matrices[start : start + lanes] * scales[start : start + lanes, None, None]
        memory[:size, :, : len(group)] = group.transpose(1, 2, 0)
        compiling.call(_compiled(), *(it.ctypes.data for it in (memory, found, sizes)))
    return ends.transpose(0, 2, 1).reshape(-1, 2)[:count]


@functools.cache
def _compiled() -> str:
    return compiling.build_text(_Ends().text())


class _Ends:
    """It uses the lower triangle, and a spare row after the last."""

    def __init__(self) -> None:
        self._code, self._lanes = Code(), compiling.most_lanes()
        self._memory, self._ends, sizes = (
            Lanes(self._code, "ptr", 1, f"%{name}") for name in ("memory", "ends", "sizes")
        )
        self._size = self._code.load(sizes, 0, kind="i64")

    def text(self) -> str:
        code = self._code
        for done in code.loop(self._size, start=1):
            self._reflect(self._size - done)
        negated_least, greatest = self._bisect()
        code.store(-negated_least, self._ends, 0)
        code.store(greatest, self._ends, self._lanes)
        code.statement("ret i64 0")
        return code.module("i64 @function(ptr %memory, ptr %ends, ptr %sizes)")

    def _get(self, row: Index, column: Index) -> Lanes:
        return self._code.load(self._memory, (row * self._size + column) * self._lanes, self._lanes)

    def _put(self, row: Index, column: Index, value: Lanes) -> None:
        self._code.store(value, self._memory, (row * self._size + column) * self._lanes)

    def _dot(self, first: Lanes, second: Lanes, length: Lanes) -> Lanes:
        total = self._code.variable(0, self._lanes)
        for at in self._code.loop(length):
            total.value = total.value + self._get(first, at) * self._get(second, at)
        return total.value

    def _reflect(self, row: Lanes) -> None:
        """Clear the row up to its entry beside the diagonal, whose square is left in column 0."""
        code, spare = self._code, self._size
        squares, last = self._dot(row, row, row), self._get(row, row - 1)
        length = code.intrinsic("copysign", code.intrinsic("sqrt", squares), last)
        self._put(row, row - 1, last + length)  # the row is now the mirror's normal, v
        weight = code.select(squares > _NEGLIGIBLE_SQUARES, 1.0 / (squares + last * length), 0)
        self._multiply(row)
        along = self._dot(row, spare, row) * weight * 0.5
        for i in code.loop(row):
            self._put(spare, i, (self._get(spare, i) - along * self._get(row, i)) * weight)
            v, q = self._get(row, i), self._get(spare, i)
            for j in code.loop(i + 1):
                change = v * self._get(spare, j) + q * self._get(row, j)
                self._put(i, j, self._get(i, j) - change)
        self._put(row, 0, squares)

    def _multiply(self, row: Lanes) -> None:
        """The spare row gets this row times the block above it."""
        code, spare = self._code, self._size
        for i in code.loop(row):
            v = self._get(row, i)
            total = code.variable(self._get(i, i) * v)
            for j in code.loop(i):
                entry = self._get(i, j)
                total.value = total.value + entry * self._get(row, j)
                self._put(spare, j, self._get(spare, j) + entry * v)
            self._put(spare, i, total.value)

    def _bisect(self) -> list[Lanes]:
        """The greatest eigenvalue of −T and of T. Both go together, as each waits on divisions."""
        code, bound = self._code, 2.0 ** _COMPILED_SIZES.stop.bit_length()
        lows = [code.variable(-bound, self._lanes) for _ in range(2)]
        stride = code.variable(bound)
        for _ in code.loop(_BISECTIONS):
            middles = [low.value + stride.value for low in lows]
            for low, middle, is_above in zip(lows, middles, self._are_above(middles), strict=True):
                low.value = code.select(is_above, low.value, middle)
            stride.value = stride.value * 0.5
        return [low.value for low in lows]

    def _are_above(self, points: list[Lanes]) -> Iterator[Lanes]:
        """Whether x·I + T, and x·I − T, have only positive pivots."""
        code, first = self._code, self._get(0, 0)
        pivots = [code.variable(points[0] + first), code.variable(points[1] - first)]
        least = [code.variable(pivot.value) for pivot in pivots]
        for i in code.loop(self._size, start=1):
            entry, squared = self._get(i, i), self._get(i, 0)
            diagonals = points[0] + entry, points[1] - entry
            for pivot, low, diagonal in zip(pivots, least, diagonals, strict=True):
                pivot.value = diagonal - squared / pivot.value
                low.value = code.smaller(pivot.value, low.value)
        return (low.value > 0 for low in least)
