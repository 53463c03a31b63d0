"""One element of a node's matrix, and the rounding R."""

import math
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from fixloop_oracle import arithmetic
from fixloop_oracle.arithmetic import Scalar

Number: TypeAlias = Fraction | float  # a float only if it is infinite or NaN


class Element(NamedTuple):
    value: Number
    floating: bool
    unrounded: Number  # what a cast sees: PROGRAM-3


Elements: TypeAlias = list[list[Element]]


def is_finite(value: Number) -> bool:
    return isinstance(value, Fraction)


def number(value: Scalar) -> Number:
    """A Fraction has no negative zero."""
    if isinstance(value, Fraction | int) or math.isfinite(value):
        return arithmetic.exact(value)
    return float(value)


def binary64(value: Number) -> float:
    """R, as a Python float."""
    if isinstance(value, float):
        return value
    return arithmetic.binary64_ratio(value.numerator, value.denominator) + 0.0


def fixed(value: Scalar) -> Element:
    exact = arithmetic.exact(value)
    return Element(exact, False, exact)


def floating(value: Scalar) -> Element:
    """R(value)."""
    rounded = number(binary64(number(value)))
    return Element(rounded, True, rounded)


def of_kind(value: Scalar, is_floating: bool) -> Element:
    return floating(value) if is_floating else fixed(value)


def settled(element: Element) -> Element:
    """The element as another node passes it on, without its unrounded value."""
    return element._replace(unrounded=element.value)


def alike(a: Element, b: Element) -> tuple[Element, Element]:
    """If either is floating, both are taken through R."""
    is_floating = a.floating or b.floating
    return of_kind(a.value, is_floating), of_kind(b.value, is_floating)


def whole_part(element: Element, least: int, most: int) -> int:
    """An index or an amount. Raises NonFinite where PROGRAM-14 makes the step void."""
    return min(max(math.floor(arithmetic.exact(element.value)), least), most)
