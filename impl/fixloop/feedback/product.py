"""A matrix product whose left factor is read in place, through two tables of offsets.

Every convolution here is such a product. BLAS would first need the 3×3 patches copied out, nine
times the field's size, and is slow on matrices only 16 columns wide. The sums run in one fixed
order, so a result does not depend on how the examples are split up.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from fixloop.compiler.jit import entry

Array = NDArray[Any]

# Enough sums to keep the multipliers busy, and few enough to stay in vector registers.
TILE_ROWS = 8
TILE_COLUMNS = 16


def gathered_product(
    left: Array, rows: Array, inner: Array, right: Array, *, summed: bool = False
) -> Array:
    """Per example e, the matrix Σ_k left[e].flat[rows[m] + inner[k]] · right[e, k, n].

    A `right` of length one serves every example. With `summed`, add up the examples' matrices.
    """
    if len(right) not in (1, len(left)) or right.shape[1] != len(inner):  # nothing checks later
        raise ValueError(f"{len(left)} × {len(inner)} elements cannot multiply {right.shape}")
    height, width = len(rows), right.shape[-1]
    if height % TILE_ROWS or width % TILE_COLUMNS:
        rows = np.pad(rows, (0, -height % TILE_ROWS))
        right = np.pad(right, ((0, 0), (0, 0), (0, -width % TILE_COLUMNS)))
    shape = (1 if summed else len(left), len(rows), right.shape[-1])
    out = (np.zeros if summed else np.empty)(shape, left.dtype)
    flat = np.ascontiguousarray(left).reshape(len(left), -1)
    _multiply(flat, rows, inner, np.ascontiguousarray(right, left.dtype), out, summed)
    return out[0, :height, :width] if summed else out[:, :height, :width]


@entry
def _multiply(
    left: Array, rows: Array, inner: Array, right: Array, out: Array, summed: bool
) -> None:
    for example in range(len(left)):
        factors = left[example], rows, inner, right[example % len(right)]
        product = out[example % len(out)]
        for column in range(0, out.shape[2], TILE_COLUMNS):
            for row in range(0, len(rows), TILE_ROWS):
                _tile(factors, product, row, column, summed)


def _tile(factors: tuple[Array, ...], out: Array, row: int, column: int, add: bool) -> None:
    """Set or add to one tile of `out`. This body runs only when the compiler is switched off."""
    left, rows, inner, right = factors
    down, across = slice(row, row + TILE_ROWS), slice(column, column + TILE_COLUMNS)
    tile = left[rows[down, None] + inner] @ right[:, across]
    out[down, across] = out[down, across] + tile if add else tile


@overload(_tile, inline="always")
def _compile_tile(factors, out, row, column, add):  # type: ignore[no-untyped-def]
    return lambda factors, out, row, column, add: _vector_tile(factors, out, row, column, add)


@intrinsic  # type: ignore[untyped-decorator]
def _vector_tile(_: Any, factors: Any, out: Any, row: Any, column: Any, add: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        packed, product, first_row, first_column, adding = arguments
        given = zip((*factors, out), (*cgutils.unpack_tuple(builder, packed), product), strict=True)
        *operands, product = (context.make_array(kind)(context, builder, at) for kind, at in given)
        _TileCode(builder, product, first_row, first_column).emit(operands, adding)

    return types.void(factors, out, types.intp, types.intp, types.boolean), emit


class _TileCode:
    """Writes `_tile` in LLVM, with each row of the tile as one vector."""

    def __init__(self, builder: Any, out: Any, row: Any, column: Any) -> None:
        self.builder, self.out, self.column = builder, out, column
        self.vector = ir.VectorType(out.data.type.pointee, TILE_COLUMNS)
        self.lines = [builder.add(row, row.type(line)) for line in range(TILE_ROWS)]
        self.sums = [cgutils.alloca_once_value(builder, self.vector(None)) for _ in self.lines]

    def emit(self, factors: list[Any], adding: Any) -> None:
        builder, (left, rows, inner, right) = self.builder, factors
        starts = [builder.gep(left.data, [self.element(rows.data, line)]) for line in self.lines]
        with builder.if_then(adding):
            for line, total in zip(self.lines, self.sums, strict=True):
                builder.store(builder.load(self.lanes(self.out, line), align=1), total)
        with cgutils.for_range(builder, inner.nitems) as loop:
            offset = self.element(inner.data, loop.index)
            factor = builder.load(self.lanes(right, loop.index), align=1)
            for start, total in zip(starts, self.sums, strict=True):
                self.multiply_add(total, self.element(start, offset), factor)
        for line, total in zip(self.lines, self.sums, strict=True):
            builder.store(builder.load(total), self.lanes(self.out, line), align=1)

    def element(self, start: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(start, [index]))

    def lanes(self, matrix: Any, line: Any) -> Any:
        """Where the tile's columns lie in one line of `matrix`."""
        builder = self.builder
        offset = builder.add(builder.mul(line, builder.extract_value(matrix.shape, 1)), self.column)
        return builder.bitcast(builder.gep(matrix.data, [offset]), self.vector.as_pointer())

    def multiply_add(self, total: Any, scalar: Any, factor: Any) -> None:
        builder, first_lane = self.builder, ir.VectorType(cgutils.int32_t, TILE_COLUMNS)(None)
        single = builder.insert_element(self.vector(None), scalar, cgutils.int32_t(0))
        spread = builder.shuffle_vector(single, single, first_lane)
        term = builder.fmul(spread, factor, flags=["contract"])
        builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
