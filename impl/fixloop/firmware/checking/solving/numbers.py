"""Fixed-point arithmetic on terms: exact operations, casts, and the mistakes of corners."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from fixloop.firmware.checking.corners import CastTo, Corner, Moved, OtherWay
from fixloop.firmware.checking.solving.terms import (
    TooHard,
    Whole,
    any_of,
    choose,
    clamped,
    ends,
    low_bits,
    quotient,
    unequal,
)
from fixloop.formats.fixed import FLOAT32, Format

_MOST_BITS = 50  # so that binary64 holds the ends of corners, which are in quarters of an LSB
# The quarters that each mode adds before it truncates.
_NUDGES: dict[str, Callable[[Whole], Whole]] = {
    "AP_TRN": lambda cell: 0,
    "AP_TRN_ZERO": lambda cell: choose(cell < 0, 3, 0),
    "AP_RND": lambda cell: 2,
    "AP_RND_ZERO": lambda cell: choose(cell < 0, 2, 1),
    "AP_RND_MIN_INF": lambda cell: 1,
    "AP_RND_INF": lambda cell: choose(cell < 0, 1, 2),
    "AP_RND_CONV": lambda cell: choose(low_bits(cell >> 2, 1), 2, 1),
    "AP_RND_CONV_ODD": lambda cell: choose(low_bits(cell >> 2, 1), 1, 2),
}


class Number(NamedTuple):
    """code × 2^exponent."""

    code: Whole
    exponent: int = 0

    @staticmethod
    def of(value: float | Fraction) -> "Number":
        if not math.isfinite(value):
            raise TooHard
        top, bottom = value.as_integer_ratio()
        zeros = max((top & -top).bit_length() - 1, 0)
        return Number(top >> zeros, zeros + 1 - bottom.bit_length())

    def fits(self, floating: Format) -> bool:
        bits, exponents = (24, 100) if floating == FLOAT32 else (53, 900)
        return max(map(abs, ends(self.code))) <= 2**bits and abs(self.exponent) < exponents

    def plus(self, other: "Number") -> "Number":
        left, right, exponent = aligned(self, other)
        return Number(left + right, exponent)

    def minus(self, other: "Number") -> "Number":
        left, right, exponent = aligned(self, other)
        return Number(left - right, exponent)

    def times(self, other: "Number") -> "Number":
        return Number(self.code * other.code, self.exponent + other.exponent)

    def floor(self) -> Whole:
        return self.code << self.exponent if self.exponent > 0 else self.code >> -self.exponent

    def differs_from(self, other: "Number") -> Whole:
        return unequal(*aligned(self, other)[:2])

    def is_between(self, low: float, high: float) -> Whole:
        unit = Fraction(2) ** self.exponent
        below = low > -math.inf and self.code < math.ceil(Fraction(low) / unit)
        above = high < math.inf and self.code > math.floor(Fraction(high) / unit)
        return choose(any_of(below, above), 0, 1)


def aligned(one: Number, other: Number) -> tuple[Whole, Whole, int]:
    """Both codes on one grid, and its exponent."""
    exponent = min((it.exponent for it in (one, other) if it.code != 0), default=0)
    left, right = (it.code and it.code << it.exponent - exponent for it in (one, other))
    return left, right, exponent


def either(flag: Whole, yes: Number, no: Number) -> Number:
    if isinstance(flag, int):
        return yes if flag else no
    left, right, exponent = aligned(yes, no)
    return Number(choose(flag, left, right), exponent)


def divided(dividend: Number, divisor: Number, format: Format) -> Number:
    """A number that casts to the format as the quotient does. The divisor is not zero."""
    exponent = format.integer - format.width - 1
    if divisor.code == 1:
        return Number(dividend.code, dividend.exponent - divisor.exponent)
    top, bottom, _ = aligned(dividend, Number(divisor.code, divisor.exponent + exponent))
    size = abs(bottom)
    halves, inexact = quotient(choose(bottom < 0, -top, top), clamped(size, 1, max(*ends(size), 1)))
    return Number((halves << 1) + inexact, exponent - 1)


def cast(value: Number, format: Format, corner: Corner | None = None) -> Number:
    """With the corner's mistake, where the value is in that corner."""
    if format.width > _MOST_BITS:
        raise TooHard
    exponent = format.integer - format.width
    cell = _cell(Number(value.code, value.exponent - exponent))
    result = Number(code := _code(cell, format))
    if corner:
        result = either(_holds(corner, cell), _mistaken(corner, cell, code), result)
    return Number(result.code, result.exponent + exponent)


def _cell(lsbs: Number) -> Whole:
    """As in corners.py, but in quarters."""
    if (dropped := -lsbs.exponent - 1) <= 1:
        return lsbs.code << 1 - dropped
    return (lsbs.code >> dropped << 1) + unequal(low_bits(lsbs.code, dropped), 0)


def _code(cell: Whole, format: Format) -> Whole:
    code = (cell + _NUDGES[format.rounding](cell) if low_bits(cell, 2) else cell) >> 2
    (lowest, highest), (low, high) = format.codes, ends(code)
    if lowest <= low and high <= highest:
        return code
    if format.overflow == "AP_WRAP":
        return low_bits(code - lowest, format.width) + lowest
    limited = clamped(code, lowest, highest)
    if format.overflow == "AP_SAT_ZERO":
        return choose(unequal(limited, code), 0, limited)
    return limited


def _holds(corner: Corner, cell: Whole) -> Whole:
    if corner.low > corner.high:
        return 0
    inside = Number(cell, -2).is_between(corner.low, corner.high)
    if not corner.remainders or not inside:
        return inside
    matches = (choose(unequal(low_bits(cell, 3), int(4 * it)), 0, 1) for it in corner.remainders)
    return choose(inside, any_of(*matches), 0)


def _mistaken(corner: Corner, cell: Whole, code: Whole) -> Number:
    match corner.mistake:
        case CastTo(format):
            return Number(_code(cell, format))
        case Moved(lsbs):
            return Number(code + lsbs)
        case OtherWay():
            return Number((cell >> 2 << 1) + 1 - code)
    return Number(cell, -2)
