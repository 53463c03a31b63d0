"""Exact arithmetic on arrays: in binary64 where that loses nothing, and else on Fractions."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fixloop.formats.arrays import Floats
from fixloop.formats.casting import Mask, cast_floats, stand_in
from fixloop.formats.fixed import Format
from fixloop.program import ranges
from fixloop.program.ranges import Range

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
}


class VoidStep(Exception):
    """A value that must be finite is not (clause PROGRAM-14)."""


class Value(NamedTuple):
    array: np.ndarray  # of float64, or of Fractions where binary64 cannot hold a fixed value
    floating: bool
    range: Range = ranges.ANYTHING
    # For a floating sum or product: the operator and operands that give it before its rounding.
    unrounded: tuple[Callable[[Any, Any], Any], Floats, Floats] | None = None


def finite(array: np.ndarray) -> np.ndarray:
    if array.dtype != object and not np.isfinite(array).all():
        raise VoidStep
    return array


def each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    result: np.ndarray = np.frompyfunc(function, len(arrays), 1)(*arrays)
    return result


def fractions(array: np.ndarray) -> np.ndarray:
    return array if array.dtype == object else each(Fraction, finite(array))


def binary64(value: Value) -> Floats:
    """R of the clauses."""
    array = value.array
    return each(_nearest, array).astype(float) if array.dtype == object else array


def _nearest(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def alike(first: Value, second: Value) -> tuple[np.ndarray, np.ndarray]:
    """Two operands as arrays of one kind, ready to compare or to choose between."""
    if first.floating or second.floating:
        return binary64(first), binary64(second)
    if object in (first.array.dtype, second.array.dtype):
        return fractions(first.array), fractions(second.array)
    return first.array, second.array


def combine(op: str, first: Value, second: Value) -> Value:
    """PROGRAM-3."""
    function, (left, right) = OPERATORS[op], alike(first, second)
    if first.floating or second.floating:
        return Value(function(left, right), True, unrounded=(function, left, right))
    known = ranges.of_exact(op, None, (first.range, second.range))
    if not known.fits_binary64 and left.dtype != object:  # the values may be far from their bounds
        known = ranges.of_exact(op, None, (_measured(first), _measured(second)))
    if not known.fits_binary64:
        left, right = fractions(left), fractions(right)
    return Value(function(left, right), False, known)


def _measured(value: Value) -> Range:
    return value.range._replace(bound=float(abs(value.array).max()))


def unrounded(value: Value) -> np.ndarray:
    """Fractions. Raises VoidStep where the value is not finite."""
    if value.unrounded is None:
        return fractions(value.array)
    function, left, right = value.unrounded
    exact: np.ndarray = function(fractions(left), fractions(right))
    return exact


def cast(value: Value, format: Format) -> tuple[Value, Mask | None]:
    """PROGRAM-4: the result, and where it overflowed."""
    if format.is_float:
        return Value(cast_floats(binary64(value), format)[0], True), None
    result, overflowed = cast_floats(castable(value, format), format)
    return Value(result, False, ranges.of_format(format)), overflowed


def castable(value: Value, format: Format) -> Floats:
    """Binary64 numbers that cast to this fixed-point format as the value does."""
    if value.array.dtype == object or (value.unrounded and _rounding_may_matter(value, format)):
        return each(lambda exact: stand_in(exact, format), unrounded(value)).astype(float)
    return finite(value.array) if value.floating else value.array


def _rounding_may_matter(value: Value, format: Format) -> bool:
    """Rounding to binary64 can land on a multiple of half an LSB, but it cannot cross one."""
    halves = value.array * (2 / format.lsb)
    return not (abs(halves - np.rint(halves)) > 0).all()


def exact_root(value: Fraction, format: Format) -> Fraction:
    """A number that casts as √value does: the root if it is a half-LSB, else between the two."""
    if value < 0:
        raise VoidStep
    half = Fraction(format.lsb) / 2
    halves = math.isqrt(math.floor(value / half**2))
    return (halves + Fraction((halves * half) ** 2 != value, 2)) * half
