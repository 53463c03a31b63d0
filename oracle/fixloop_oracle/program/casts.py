"""PROGRAM-4 and PROGRAM-10: the primitives that go element by element into a format.

The option `word` arrives as a quantizer, which counts the node's overflows. Whatever is not finite
raises NonFinite on its way into a fixed-point format, which makes the step void.
"""

import math

from fixloop_oracle.arithmetic import NonFinite, exact
from fixloop_oracle.formats import Fixed, Quantizer, root_stand_in
from fixloop_oracle.program import elements
from fixloop_oracle.program.elements import Element, Number


def is_floating(word: Quantizer) -> bool:
    return not isinstance(word.format, Fixed)


def into_floating(value: Number, word: Quantizer) -> Element:
    """R(value), rounded once more if the format is binary32."""
    rounded = elements.floating(value).value
    if isinstance(rounded, float):
        return elements.floating(rounded)
    return elements.floating(word.encode(rounded.numerator, rounded.denominator))


def cast(v: Element, *, word: Quantizer) -> Element:
    """PROGRAM-4."""
    if is_floating(word):
        return into_floating(v.value, word)
    return elements.fixed(word(exact(v.unrounded)))


def divide(a: Element, b: Element, *, word: Quantizer) -> Element:
    """PROGRAM-10."""
    if is_floating(word):
        above, below = elements.binary64(a.value), elements.binary64(b.value)
        return into_floating(elements.number(above / below if below else math.nan), word)
    if b.value == 0:
        raise NonFinite("a division by zero")
    return elements.fixed(word(exact(a.unrounded) / exact(b.value)))


def square_root(v: Element, *, word: Quantizer) -> Element:
    """PROGRAM-10."""
    if not isinstance(word.format, Fixed):
        square = elements.binary64(v.value)
        return into_floating(elements.number(math.sqrt(square) if square >= 0 else math.nan), word)
    if v.value < 0:
        raise NonFinite("the root of a negative number")
    return elements.fixed(word(root_stand_in(exact(v.value), word.format.lsb)))
