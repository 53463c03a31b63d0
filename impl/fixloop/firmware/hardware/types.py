"""The narrowest type that holds every value of a node exactly."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from fixloop.engine.learner import MAX_STEPS
from fixloop.formats.fixed import FLOAT, Format
from fixloop.program.primitives import Node

# The leading one of a binary64 number lies between these positions.
_FLOATING_POSITIONS = -1074, 1023


class Interval(NamedTuple):
    """Codes from `lowest` to `highest`, each of which stands for code / 2^fraction."""

    lowest: int
    highest: int
    fraction: int = 0

    @staticmethod
    def of_format(format: Format) -> "Interval":
        return Interval(*format.codes, format.width - format.integer)

    @staticmethod
    def of_values(values: Iterable[float]) -> "Interval":
        numbers = [Fraction(value) for value in set(values)]
        fraction = max((_fraction_bits(number) for number in numbers if number), default=0)
        codes = [int(number * Fraction(2) ** fraction) for number in numbers]
        return Interval(min(codes), max(codes), fraction)

    @property
    def magnitude(self) -> int:
        return max(-self.lowest, self.highest)

    @property
    def format(self) -> Format:
        signed = self.lowest < 0
        bits = max(max(self.highest, 0).bit_length(), max(~self.lowest, 0).bit_length())
        width = max(bits + signed, 1)
        return Format(width, width - self.fraction, signed)

    def ends(self, fraction: int) -> tuple[int, int]:
        """The lowest and highest code on a grid that is at least as fine."""
        return self.lowest << fraction - self.fraction, self.highest << fraction - self.fraction


def _fraction_bits(number: Fraction) -> int:
    return number.denominator.bit_length() - (number.numerator & -number.numerator).bit_length()


def type_of(node: Node, interval: Interval | None, formats: Sequence[Format]) -> Format:
    """A node with a word has that word's format, modes included."""
    if "word" in node.options:
        format: Format = formats[node.options["word"]]
        return format
    return interval.format if interval else FLOAT


def interval_of(
    node: Node, operands: Sequence[Interval | None], formats: Sequence[Format]
) -> Interval | None:
    """None for a floating node. `lsb` and `input` have been replaced, or given a word."""
    options = node.options
    if "word" in options:
        format = formats[options["word"]]
        return None if format.is_float else Interval.of_format(format)
    match node.op:
        case "constant":
            return None if options["floating"] else Interval.of_values(options["values"])
        case "step":
            return Interval(0, MAX_STEPS)
        case "random":
            return Interval(0, 2 ** options["bits"] - 1)
        case "compare":
            return Interval(0, 1)
        case "leading_one":
            return _positions(operands[0], options["zero"])
        case "function" | "singular_value":
            return None
    deciding = operands[value_operands(node)]
    fixed = [it for it in deciding if it]
    return _of_fixed(node, fixed) if len(fixed) == len(deciding) else None


def value_operands(node: Node) -> slice:
    """The operands that a node without a word takes its values from: no condition or index."""
    return {"select": slice(1, 3), "lookup": slice(1), "shift": slice(1)}.get(node.op, slice(None))


def _positions(value: Interval | None, zero: int) -> Interval:
    ends = _FLOATING_POSITIONS
    if value:
        ends = -value.fraction, value.magnitude.bit_length() - 1 - value.fraction
    return Interval(min(zero, *ends), max(zero, *ends))


def _of_fixed(node: Node, operands: Sequence[Interval]) -> Interval:
    first, last = operands[0], operands[-1]
    fraction = max(first.fraction, last.fraction)
    (low, high), (other_low, other_high) = first.ends(fraction), last.ends(fraction)
    match node.op:
        case "add":
            return Interval(low + other_low, high + other_high, fraction)
        case "subtract":
            return Interval(low - other_high, high - other_low, fraction)
        case "multiply":
            return _product(first, last)
        case "negate":
            return Interval(-high, -low, fraction)
        case "absolute":
            return Interval(0, first.magnitude, fraction)
        case "shift":
            least, most = node.options["least"], node.options["most"]
            return _product(first, Interval(1, 1 << most - least, -least))
    return Interval(min(low, other_low), max(high, other_high), fraction)


def _product(left: Interval, right: Interval) -> Interval:
    corners = [one * other for one in left[:2] for other in right[:2]]
    return Interval(min(corners), max(corners), left.fraction + right.fraction)
