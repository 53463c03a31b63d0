"""One number in hardware: an integer code with a known range, times a power of two."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from fixloop.formats.fixed import Format


class Signal(NamedTuple):
    """Its wire is as narrow as its range allows, and signed only if the range needs it."""

    low: int
    high: int
    exponent: int = 0
    wire: str = ""  # what stands for it in expressions; a constant has none

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def width(self) -> int:
        if self.signed:
            return max(~self.low, self.high).bit_length() + 1
        return max(self.high.bit_length(), 1)

    @property
    def lsb(self) -> Fraction:
        return Fraction(2) ** self.exponent

    @property
    def is_zero(self) -> bool:
        return self.low == self.high == 0

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def scaled(self, places: int) -> "Signal":
        """Times 2^places, which takes no logic."""
        return self if self.is_zero else self._replace(exponent=self.exponent + places)

    def codes(self, exponent: int) -> tuple[int, int]:
        """Its range on a grid that is at least as fine as its own."""
        places = 0 if self.is_zero else self.exponent - exponent
        return self.low << places, self.high << places

    def text(self, exponent: int | None = None, signed: bool = False) -> str:
        """Its code on that grid. One unsigned operand makes a whole Verilog expression unsigned."""
        exponent, signed = self.exponent if exponent is None else exponent, signed or self.signed
        if not self.wire:
            return literal(self.codes(exponent)[0], signed)
        zeros = self.exponent - exponent
        parts = ["1'b0"] * (signed != self.signed) + [self.wire] + [f"{zeros}'b0"] * (zeros > 0)
        if len(parts) == 1:
            return self.wire
        return f"$signed({{{', '.join(parts)}}})" if signed else f"{{{', '.join(parts)}}}"

    def bit(self, place: int) -> str:
        """Above the wire's top come copies of its sign."""
        if place >= self.width and not self.signed:
            return "1'b0"
        return f"{self.wire}[{min(place, self.width - 1)}]"

    def bits(self, top: int, bottom: int = 0) -> str:
        return f"{self.wire}[{min(top, self.width - 1)}:{bottom}]"


ZERO, ONE = Signal(0, 0), Signal(1, 1)


def constant(value: Fraction | float) -> Signal:
    """Of a multiple of a power of two. Its code is odd, so no wire carries its trailing zeros."""
    top, bottom = value.as_integer_ratio()
    if not top:
        return ZERO
    zeros = (top & -top).bit_length() - 1
    return Signal(top >> zeros, top >> zeros, zeros + 1 - bottom.bit_length())


def any_of(format: Format, wire: str = "") -> Signal:
    """One that can hold every value of the format."""
    return Signal(*format.codes, format.integer - format.width, wire)


def common_grid(signals: Iterable[Signal]) -> int:
    return min((it.exponent for it in signals if not it.is_zero), default=0)


def aligned(*signals: Signal) -> list[str]:
    """The operands of one expression: on one grid, and all signed or none."""
    exponent, signed = common_grid(signals), any(it.signed for it in signals)
    return [it.text(exponent, signed) for it in signals]


def literal(code: int, signed: bool = False) -> str:
    if code < 0:
        return f"(-{literal(-code, True)})"
    return f"{code.bit_length() + 1}'sd{code}" if signed else f"{code.bit_length() or 1}'d{code}"


def declared(signal: Signal) -> str:
    """Its type, as it follows `reg` or `wire`."""
    return f"{'signed ' * signal.signed}[{signal.width - 1}:0]"
