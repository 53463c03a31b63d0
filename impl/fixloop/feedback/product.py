"""A matrix product whose left factor is read in place, through two tables of offsets.

Every convolution here is such a product. BLAS would first need the 3×3 patches copied out, nine
times the field's size, and is slow on matrices only 16 columns wide. The sums run in one fixed
order, so a result does not depend on how the examples are split up.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.llvm_text import Code, Lanes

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
    if left.dtype not in (np.float32, np.float64):
        raise ValueError(f"expected float32 or float64, not {left.dtype}")
    height, width = len(rows), right.shape[-1]
    if height % TILE_ROWS or width % TILE_COLUMNS:
        rows = np.pad(rows, (0, -height % TILE_ROWS))
        right = np.pad(right, ((0, 0), (0, 0), (0, -width % TILE_COLUMNS)))
    shape = (1 if summed else len(left), len(rows), right.shape[-1])
    out = (np.zeros if summed else np.empty)(shape, left.dtype)
    flat = np.ascontiguousarray(left).reshape(len(left), -1)
    right, places = (
        np.ascontiguousarray(right, left.dtype),
        [it.astype(np.int64) for it in (rows, inner)],
    )
    sizes = len(flat), flat.shape[1], len(rows), len(inner), right.shape[-1]
    strides = right[0].size * (len(right) > 1), out[0].size * (not summed)
    arrays = flat, *places, right, out, np.array([*sizes, *strides, summed], np.int64)
    name = _compiled("float" if left.dtype == np.float32 else "double")
    compiling.call(name, *(array.ctypes.data for array in arrays))
    return out[0, :height, :width] if summed else out[:, :height, :width]


@functools.cache
def _compiled(kind: str) -> str:
    return compiling.build_text(_function_text(kind))


def _function_text(kind: str) -> str:
    code, names = Code(), ("left", "rows", "inner", "right", "out", "sizes")
    left, rows, inner, right, out, sizes = (Lanes(code, "ptr", 1, f"%{name}") for name in names)
    examples, left_stride, height, depth, width, right_stride, out_stride, summed = (
        code.load(sizes, at, kind="i64") for at in range(8)
    )
    for example in code.loop(examples):
        factors = (
            code.address(left, example * left_stride, kind),
            code.address(right, example * right_stride, kind),
        )
        for column in code.loop(width, TILE_COLUMNS):
            for row in code.loop(height, TILE_ROWS):
                lines = [row + line for line in range(TILE_ROWS)]
                starts = [
                    code.address(factors[0], code.load(rows, it, kind="i64"), kind) for it in lines
                ]
                places = [example * out_stride + line * width + column for line in lines]
                sums = [code.variable(0, TILE_COLUMNS, kind) for _ in lines]
                with code.when(summed > 0):
                    for place, total in zip(places, sums, strict=True):
                        total.value = code.load(out, place, TILE_COLUMNS, kind)
                for k in code.loop(depth):
                    offset = code.load(inner, k, kind="i64")
                    factor = code.load(factors[1], k * width + column, TILE_COLUMNS, kind)
                    for start, total in zip(starts, sums, strict=True):
                        scalar = code.load(start, offset, 1, kind)
                        total.value = code.intrinsic("fmuladd", scalar, factor, total.value)
                for place, total in zip(places, sums, strict=True):
                    code.store(total.value, out, place)
    code.statement("ret i64 0")
    return code.module(f"i64 @function({', '.join(f'ptr noalias %{name}' for name in names)})")
