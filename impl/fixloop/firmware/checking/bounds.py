"""What the formats prove about each value of a design, whatever its data (CHECK-3).

Unlike program/ranges.py, it keeps both ends exactly, and follows them through casts and sums.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fixloop.firmware.checking.model import Model
from fixloop.formats.fixed import FLOAT, FLOAT32, Format
from fixloop.program import exact, ranges
from fixloop.program.evaluation import Evaluation
from fixloop.program.primitives import CASTING, Node

_VARYING = ("state", "step", "random")
_VIEWS = ("transpose", "take", "spread", "lookup", "maximum")


class Bounds(NamedTuple):
    """Of the values that are not NaN."""

    low: Any = -math.inf  # a Fraction, if it is finite
    high: Any = math.inf
    grid: Fraction = Fraction(0)  # a power of two that divides every value; 0 if none is known
    recurring: bool = False  # whether there are also values with no finite binary expansion
    floating: bool = False

    @staticmethod
    def of_format(format: Format) -> "Bounds":
        if format.is_float:
            return UNKNOWN
        return Bounds(Fraction(format.lowest), Fraction(format.highest), Fraction(format.lsb))

    @staticmethod
    def of_values(values: Iterable[Any], floating: bool = False) -> "Bounds":
        numbers = [Fraction(it) for it in values]
        return Bounds(min(numbers), max(numbers), min(map(_lowest_bit, numbers)), False, floating)

    @property
    def is_finite(self) -> bool:
        return bool(self.low > -math.inf and self.high < math.inf)

    def negated(self) -> "Bounds":
        return self._replace(low=-self.high, high=-self.low)


UNKNOWN = Bounds(floating=True)
_ZERO = Bounds(Fraction(0), Fraction(0), Fraction(ranges.of_constant([0.0]).grid))


def _lowest_bit(number: Fraction) -> Fraction:
    return Fraction(number.numerator & -number.numerator, number.denominator) or _ZERO.grid


def _either(one: Bounds, other: Bounds) -> Bounds:
    low, high = min(one.low, other.low), max(one.high, other.high)
    return Bounds(low, high, min(one.grid, other.grid), False, one.floating or other.floating)


def _sum(one: Bounds, other: Bounds) -> Bounds:
    if one.floating or other.floating:
        return UNKNOWN
    return Bounds(one.low + other.low, one.high + other.high, min(one.grid, other.grid))


def difference(one: Bounds, other: Bounds) -> Bounds:
    return _sum(one, other.negated())


def _product(one: Bounds, other: Bounds) -> Bounds:
    if one.floating or other.floating:
        return UNKNOWN
    corners = [left * right for left in one[:2] for right in other[:2]]
    return Bounds(min(corners), max(corners), one.grid * other.grid)


def _quotient(dividend: Bounds, divisor: Bounds) -> Bounds:
    if dividend.floating or not divisor.is_finite or divisor.low <= 0 <= divisor.high:
        return UNKNOWN
    ends = _product(dividend, Bounds(1 / divisor.high, 1 / divisor.low))
    if divisor.low != divisor.high:
        return ends
    power = _lowest_bit(divisor.low)
    return ends._replace(grid=dividend.grid / power, recurring=power != abs(divisor.low))


def _root(square: Bounds) -> Bounds:
    high = (
        Fraction(math.isqrt(max(math.ceil(square.high), 0)) + 1) if square.is_finite else math.inf
    )
    return Bounds(Fraction(0), high)


def _after_cast(value: Bounds, format: Format) -> Bounds:
    whole = Bounds.of_format(format)
    if format.is_float or not value.is_finite:
        return whole
    lsb = whole.grid
    low, high = math.floor(value.low / lsb) * lsb, math.ceil(value.high / lsb) * lsb
    if whole.low <= low and high <= whole.high:
        return Bounds(low, high, lsb if value.recurring else max(lsb, value.grid))
    if format.overflow == "AP_WRAP":
        return whole
    low, high = (min(max(it, whole.low), whole.high) for it in (low, high))
    limited = Bounds(low, high, lsb)
    return _either(limited, _ZERO) if format.overflow == "AP_SAT_ZERO" else limited


def _through_binary64(value: Bounds) -> Bounds:
    """Rounding keeps the order of values, and their grid."""
    low, high = (Fraction(float(it)) if abs(it) < 2**1000 else it for it in value[:2])
    return value._replace(low=low, high=high, floating=True)


class Analysis:
    def __init__(self, model: Model) -> None:
        self._model, self._nodes = model, model.program.nodes
        self.of_node: list[Bounds] = []
        self.before_cast: dict[tuple[int, str], list[Bounds]] = defaultdict(list)
        """What each part of a casting node is given. The parts are those of `Bin.part`."""
        self._constants = self._constant_bounds()
        for at, node in enumerate(self._nodes):
            found = self._bounds(at, node, [self.of_node[it] for it in node.operands])
            self.of_node.append(self._constants.get(at, found))

    def _constant_bounds(self) -> dict[int, Bounds]:
        model, constant = self._model, set[int]()
        for at, node in enumerate(self._nodes):
            varies = node.op in _VARYING or at in model.inputs.values()
            if not varies and constant.issuperset(node.operands):
                constant.add(at)
        run = Evaluation(model.program, model.formats, model.starting).run(sorted(constant))
        values = {at: run.value(at) for at in constant if np.isfinite(run[at]).all()}
        return {
            at: Bounds.of_values({*it.array.flat, *exact.unrounded(it).flat}, it.floating)
            for at, it in values.items()
        }

    def _bounds(self, at: int, node: Node, operands: Sequence[Bounds]) -> Bounds:
        if node.op in CASTING:
            return self._casting(at, node, operands)
        match node.op:
            case "input" if node.options["name"] in self._model.ports:
                port = self._model.ports[node.options["name"]]
                return Bounds.of_format(port)._replace(floating=True)
            case "state":
                return Bounds.of_format(self._model.format_of(at))
            case "select":
                return self._selected(node, *operands[1:])
            case "compare" | "step" | "random":
                most = ranges.of_exact(node.op, node.options, ()).bound
                return Bounds(Fraction(0), Fraction(most), Fraction(1))
            case op if op in _VIEWS:
                return operands[0] if op != "maximum" or not operands[0].floating else UNKNOWN
        return _of_arithmetic(node, operands)

    def _casting(self, at: int, node: Node, operands: Sequence[Bounds]) -> Bounds:
        match node.op:
            case "cast":
                return self._cast(at, operands[0])
            case "divide":
                return self._cast(at, _quotient(*operands))
            case "square_root":
                return self._cast(at, _root(operands[0]))
        rows, columns = self._nodes[node.operands[0]].shape
        if node.op == "sum":
            return self._summed(at, operands[1], operands[0], rows * columns)
        term = _product(*operands[:2])
        term = term if node.options["fused"] else self._cast(at, term, "product")
        total = self._summed(at, operands[2], term, columns)
        return _either(total, _ZERO)

    def _summed(self, at: int, start: Bounds, term: Bounds, count: int) -> Bounds:
        total, format, sums = self._cast(at, start, "start"), self._model.format_of(at), []
        for _ in range(count):
            sums.append(_sum(total, term))
            total = _after_cast(sums[-1], format)
        self._cast(at, reduce(_either, sums), "sum")
        if count > 1:
            self._cast(at, reduce(_either, sums[:-1]), "partial")
        return total

    def _cast(self, at: int, value: Bounds, part: str = "") -> Bounds:
        for key in {(at, part), (at, "")}:
            self.before_cast[key].append(value)
        format = self._model.format_of(at)
        if format == FLOAT32 and max(-value.low, value.high) < 2**100:
            low, high = (Fraction(float(np.float32(float(it)))) for it in value[:2])
            return Bounds(low, high, value.grid, floating=True)
        return _through_binary64(value) if format == FLOAT else _after_cast(value, format)

    def _selected(self, node: Node, yes: Bounds, no: Bounds) -> Bounds:
        """A value that is chosen by comparing it with a constant stays on its side of that."""
        condition, chosen = self._nodes[node.operands[0]], [yes, no]
        if condition.op == "compare" and condition.options["relation"] != "equal":
            for branch, at in enumerate(node.operands[1:]):
                lesser, greater = condition.operands[:: -1 if branch else 1]
                if at == lesser and (limit := self._short_constant(greater)):
                    chosen[branch] = chosen[branch]._replace(
                        high=min(chosen[branch].high, limit.high)
                    )
                if at == greater and (limit := self._short_constant(lesser)):
                    chosen[branch] = chosen[branch]._replace(low=max(chosen[branch].low, limit.low))
        either = _either(*chosen)
        return _through_binary64(either) if either.floating else either

    def _short_constant(self, at: int) -> Bounds | None:
        """Only one that binary64 holds, as a floating comparison would round any other."""
        known = self._constants.get(at)
        return known if known and _through_binary64(known)[:2] == known[:2] else None


def _of_arithmetic(node: Node, operands: Sequence[Bounds]) -> Bounds:
    if not operands:
        return UNKNOWN
    if any(it.floating for it in operands):
        return _of_floating(node, operands)
    first = operands[0]
    size = max(-first.low, first.high)
    match node.op:
        case "add" | "subtract" | "multiply":
            return {"add": _sum, "subtract": difference, "multiply": _product}[node.op](*operands)
        case "negate":
            return first.negated()
        case "absolute":
            return Bounds(Fraction(0), size, first.grid)
        case "shift":
            least, most = (Fraction(2) ** node.options[it] for it in ("least", "most"))
            return _product(first, Bounds(least, most, least))
        case "leading_one" if first.grid:
            positions = (leading_one(first.grid), leading_one(size or first.grid))
            return Bounds.of_values([*positions, node.options["zero"]])._replace(grid=Fraction(1))
    return UNKNOWN


def _of_floating(node: Node, operands: Sequence[Bounds]) -> Bounds:
    """Of the value both before and after its rounding, as a cast may be given either."""
    is_modest = all(max(-it.low, it.high) < 2**400 for it in operands)
    if not is_modest or node.op not in (*exact.OPERATORS, "negate", "absolute"):
        return UNKNOWN
    rounded = [_through_binary64(it)._replace(floating=False) for it in operands]
    unrounded = _of_arithmetic(node, rounded)
    return _either(unrounded, _through_binary64(unrounded))


def leading_one(number: Fraction) -> int:
    return number.numerator.bit_length() - number.denominator.bit_length()
