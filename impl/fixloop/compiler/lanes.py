"""Eight float64 values at a time, for loops too short for a compiler to vectorise by itself.

Uncompiled, lanes are NumPy arrays and these functions are their definition. Compiled, `vectors`
maps each function, and the operators + - * / < <= > >= == != & | abs, to one LLVM operation.
Scalars stand for eight copies. No function checks an index.
"""

from typing import Any

import numpy as np

from fixloop.compiler import vectors
from fixloop.compiler.record import Floats

LANES = vectors.LANES
Lanes = Any
Mask = Any


@vectors.primitive
def spread(value: float) -> Lanes:
    return np.full(LANES, value, np.float64)


@vectors.primitive
def spread_at(array: Floats, index: int) -> Lanes:
    return np.full(LANES, array[index])


@vectors.primitive
def first(count: int) -> Mask:
    return np.arange(LANES) < count


@vectors.primitive
def load(array: Floats, start: int, mask: Mask) -> Lanes:
    """The masked elements from `start` on; the other lanes are zero."""
    lanes = np.zeros(LANES)
    lanes[mask] = array[start + mask.nonzero()[0]]
    return lanes


@vectors.primitive
def store(array: Floats, start: int, mask: Mask, lanes: Lanes) -> None:
    array[start + mask.nonzero()[0]] = lanes[mask]


@vectors.primitive
def store_packed(array: Floats, start: int, mask: Mask, lanes: Lanes) -> None:
    """Store the masked lanes side by side."""
    array[start : start + count(mask)] = lanes[mask]


@vectors.primitive
def where(mask: Mask, yes: Lanes, no: Lanes) -> Lanes:
    return np.where(mask, yes, no)


@vectors.primitive
def floor(lanes: Lanes) -> Lanes:
    return np.floor(lanes)


@vectors.primitive
def ceil(lanes: Lanes) -> Lanes:
    return np.ceil(lanes)


@vectors.primitive
def rint(lanes: Lanes) -> Lanes:
    return np.rint(lanes)


@vectors.primitive
def fmod(lanes: Lanes, modulus: float) -> Lanes:
    return np.fmod(lanes, modulus)


@vectors.primitive
def multiply_add(left: Lanes, right: Lanes, addend: float) -> Lanes:
    """Fused or not, as is fastest: only for operands where both give the same."""
    return left * right + addend


@vectors.primitive
def product_error(left: Lanes, right: Lanes) -> Lanes:
    """What rounding takes from `left * right` (Dekker's product; compiled, one fused operation)."""
    (left, left_exponent), (right, right_exponent) = np.frexp(left), np.frexp(right)
    left_high, right_high = np.rint(left * 2**26) / 2**26, np.rint(right * 2**26) / 2**26
    left_low, right_low = left - left_high, right - right_high
    error = left_high * right_high - left * right + left_high * right_low + left_low * right_high
    return np.ldexp(error + left_low * right_low, left_exponent + right_exponent)


@vectors.primitive
def widen(peak: Lanes, lanes: Lanes) -> Lanes:
    """The larger of `peak` and |lanes|, where NaN is larger than anything."""
    return np.maximum(peak, abs(lanes))


@vectors.primitive
def widest(peak: Lanes) -> float:
    """The largest lane of a result of `widen`."""
    return peak.max()  # type: ignore[no-any-return]


@vectors.primitive
def count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


@vectors.primitive
def total(lanes: Lanes) -> float:
    while len(lanes) > 1:
        lanes = lanes[: len(lanes) // 2] + lanes[len(lanes) // 2 :]
    return lanes[0]  # type: ignore[no-any-return]


@vectors.primitive
def greatest(lanes: Lanes) -> float:
    return lanes.max()  # type: ignore[no-any-return]
