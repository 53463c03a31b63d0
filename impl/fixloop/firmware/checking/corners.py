"""The corners of one cast, each with the mistake that it stands for (CHECK-1).

Values are in LSBs. A cast cannot tell apart the values between two neighbouring half LSBs, so each
such stretch is one *cell*, which goes by its middle: 2.1 and 2.4 are both 2.25.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fixloop.formats.arrays import Floats
from fixloop.formats.casting import cast_floats
from fixloop.formats.fixed import Format

_FRACTIONS = {
    "a {} tie above an even code": (0.5,),
    "a {} tie above an odd code": (1.5,),
    "a {} value under half an LSB above a code": (0.25, 1.25),
    "a {} value over half an LSB above a code": (0.75, 1.75),
}
_INEXACT = tuple(it for remainders in _FRACTIONS.values() for it in remainders)


@dataclass(frozen=True)
class CastTo:
    """Casts to another format of the same LSB."""

    format: Format  # of whole numbers

    def __call__(self, values: Floats, codes: Floats) -> Floats:
        return cast_floats(values, self.format)[0]


@dataclass(frozen=True)
class Moved:
    lsbs: int

    def __call__(self, values: Floats, codes: Floats) -> Floats:
        return codes + self.lsbs


@dataclass(frozen=True)
class OtherWay:
    def __call__(self, values: Floats, codes: Floats) -> Floats:
        other: Floats = 2 * np.floor(values) + 1 - codes
        return other


@dataclass(frozen=True)
class Unrounded:
    def __call__(self, values: Floats, codes: Floats) -> Floats:
        return values


Mistake = CastTo | Moved | OtherWay | Unrounded
"""From the cells and their right codes to the wrong ones."""


class Corner(NamedTuple):
    name: str
    low: float
    high: float
    fault: str = "gives another result"
    mistake: Mistake | None = None
    remainders: tuple[float, ...] = ()  # of the cell, modulo 2; empty for any
    error: float = 0.0  # that a faulty table has in its entry

    def holds(self, values: Floats) -> np.ndarray:
        inside = (self.low <= values) & (values <= self.high)
        if not self.remainders:
            return inside
        remainders = values - 2 * np.floor(values / 2)
        found: np.ndarray = inside & np.any([remainders == it for it in self.remainders], axis=0)
        return found


def cells(lsbs: Floats) -> Floats:
    found: Floats = (np.floor(2 * lsbs) + np.ceil(2 * lsbs)) / 4
    return found


def of_any_cast(format: Format) -> Iterator[Corner]:
    yield from _overflows(format)
    yield from _roundings(format)
    yield Corner("exact zero", 0, 0, "is one LSB too high", Moved(1))
    yield from _limits(format)


def past_the_range(format: Format) -> Iterator[Corner]:
    for name, low, high in _sides(format):
        yield Corner(name, low, high, "is kept in a wider word", _wider(format))


def of_the_word(format: Format, bits_above: int, bits_below: int) -> Iterator[Corner]:
    """For all casts of a node at once. Its codes of each sign need at most so many bits."""
    yield from past_the_range(format)
    yield Corner("an inexact value", *format.codes, "is not rounded", Unrounded(), _INEXACT)
    for sign, bits in (("positive", bits_above), ("negative", bits_below)):
        if bits > 1:
            half, width = 2.0 ** (bits - 1), bits - 1 + format.signed
            ends = (half, math.inf) if sign == "positive" else (-math.inf, -half - 1)
            narrower = _cast_to(format, width=width)
            yield Corner(f"a {sign} value that needs the top bit", *ends, "overflows", narrower)


def of_partial_sums(format: Format) -> Iterator[Corner]:
    wraps = format.overflow == "AP_WRAP"
    fault = "saturates on the way" if wraps else "is limited only at the end"
    mistake = _cast_to(format, overflow="AP_SAT") if wraps else _wider(format)
    for name, low, high in _sides(format):
        yield Corner(f"a sum that goes {name} and comes back", low, high, fault, mistake)


def _sides(format: Format) -> list[tuple[str, float, float]]:
    lowest, highest = format.codes
    return [("above the range", highest + 1, math.inf), ("below the range", -math.inf, lowest - 1)]


def _overflows(format: Format) -> Iterator[Corner]:
    modes = {"AP_WRAP": "wraps", "AP_SAT": "saturates", "AP_SAT_ZERO": "becomes zero"}
    del modes[format.overflow.removesuffix("_SYM")]
    mistakes = [(fault, _cast_to(format, overflow=mode)) for mode, fault in modes.items()]
    for side in _sides(format):
        yield from (Corner(*side, *mistake) for mistake in mistakes)
    lowest, highest = format.codes
    for name, limit, sign in (("upper", highest, 1), ("lower", lowest, -1)):
        near = limit + sign * np.array([0.25, 0.5, 0.75])
        carried = near[_wider(format)(near, near) != limit].tolist()
        ends = min(carried, default=math.inf), max(carried, default=-math.inf)
        yield Corner(f"rounding that carries past the {name} limit", *ends, *mistakes[0])
        beyond = _rounding_to(limit + sign, format)
        yield Corner(f"the first code beyond the {name} limit", *beyond, *mistakes[0])


def _roundings(format: Format) -> Iterator[Corner]:
    lowest, highest = format.codes
    signs = {"positive": (0.25, highest)} | ({"negative": (lowest, -0.25)} if lowest else {})
    for sign, (low, high) in signs.items():
        for name, remainders in _FRACTIONS.items():
            yield Corner(
                name.format(sign), low, high, "rounds the other way", OtherWay(), remainders
            )
    if lowest:
        name, up = "an exact negative value", Moved(1)
        yield Corner(name, lowest, -1, "is rounded up", up, (0, 1))


def _limits(format: Format) -> Iterator[Corner]:
    (lowest, highest), saturates = format.codes, format.overflow in ("AP_SAT", "AP_SAT_SYM")
    low, high = _rounding_to(highest, format)
    yield Corner("the greatest code", low, math.inf if saturates else high, "is avoided", Moved(-1))
    if not format.signed:
        return
    name, code = "the most negative code", -(2 ** (format.width - 1))
    if lowest > code:
        yield Corner(name, -math.inf, code, "is allowed", Moved(-1))
        return
    low, high = _rounding_to(code, format)
    # The last two are what a negation or an absolute value that overflows may make of it.
    moves = {
        "is avoided, as by AP_SAT_SYM": 1,
        "becomes zero": -code,
        "becomes the greatest": highest - code,
    }
    for fault, lsbs in moves.items():
        yield Corner(name, -math.inf if saturates else low, high, fault, Moved(lsbs))


def _rounding_to(code: int, format: Format) -> tuple[float, float]:
    """The least and the greatest cell that do so."""
    near = code + np.arange(-3, 4) / 4
    found = near[_wider(format)(near, near) == code].tolist()
    return min(found), max(found)


def _cast_to(format: Format, width: int | None = None, overflow: str | None = None) -> Mistake:
    width = width or format.width
    whole = replace(format, width=width, integer=width, overflow=overflow or format.overflow)
    return CastTo(whole)


def _wider(format: Format) -> Mistake:
    """By a bit at each end, so an unsigned word gains a sign."""
    return _cast_to(replace(format, signed=True), format.width + 2 - format.signed, "AP_SAT")
