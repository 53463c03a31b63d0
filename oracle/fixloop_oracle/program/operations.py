"""PROGRAM-3, PROGRAM-7 and PROGRAM-9: the primitives that go element by element, with no cast."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from fixloop_oracle.arithmetic import Refusal, exact
from fixloop_oracle.program import elements
from fixloop_oracle.program.elements import Element

RELATIONS = {"less": operator.lt, "at_most": operator.le, "equal": operator.eq}
LONGEST_SHIFT = 1100


def combine(operation: Callable[[Any, Any], Any], a: Element, b: Element) -> Element:
    """PROGRAM-3."""
    a, b = elements.alike(a, b)
    if not (elements.is_finite(a.value) and elements.is_finite(b.value)):
        return elements.floating(operation(elements.binary64(a.value), elements.binary64(b.value)))
    unrounded = operation(a.value, b.value)
    return elements.of_kind(unrounded, a.floating)._replace(unrounded=unrounded)


def add(a: Element, b: Element) -> Element:
    return combine(operator.add, a, b)


def subtract(a: Element, b: Element) -> Element:
    return combine(operator.sub, a, b)


def multiply(a: Element, b: Element) -> Element:
    return combine(operator.mul, a, b)


def negate(a: Element) -> Element:
    return elements.of_kind(-a.value, a.floating)


def absolute(a: Element) -> Element:
    return elements.of_kind(abs(a.value), a.floating)


def compare(a: Element, b: Element, *, relation: str) -> Element:
    """PROGRAM-7."""
    if relation not in RELATIONS:
        raise Refusal(f"unknown relation {relation!r}")
    a, b = elements.alike(a, b)
    return elements.fixed(int(RELATIONS[relation](a.value, b.value)))


def select(condition: Element, a: Element, b: Element) -> Element:
    """PROGRAM-7. NaN is not zero."""
    a, b = elements.alike(a, b)
    return a if condition.value != 0 else b


def floor_log2(size: Fraction) -> int:
    estimate = size.numerator.bit_length() - size.denominator.bit_length()
    return estimate if Fraction(2) ** estimate <= size else estimate - 1


def leading_one(v: Element, *, zero: int) -> Element:
    """PROGRAM-9."""
    size = abs(exact(v.value))
    return elements.fixed(floor_log2(size) if size else zero)


def shift(v: Element, amount: Element, *, least: int, most: int) -> Element:
    """PROGRAM-9."""
    if max(abs(least), abs(most)) > LONGEST_SHIFT:
        raise Refusal(f"a shift's limits must lie within ±{LONGEST_SHIFT}")
    factor = Fraction(2) ** elements.whole_part(amount, least, most)
    shifted = v.value * factor if elements.is_finite(v.value) else v.value
    return elements.of_kind(shifted, v.floating)
