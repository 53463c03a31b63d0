"""What a program costs in hardware, where every operation of a step has logic of its own."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from fixloop.engine.loop import Loop
from fixloop.formats.fixed import Format
from fixloop.program.primitives import Node
from fixloop.program.program import Program
from fixloop.program.ranges import Range
from fixloop.sizing.bounds import Bounds, Numbers, after_cast, holds, numbers_of

_RANDOM_ADDER_BITS = 7 * 32
_ONE_LOGIC_BIT_EACH = ("add", "subtract", "negate", "absolute", "select")


@dataclass(frozen=True)
class Cost:
    """Each bit counts as one cell. What needs floating point is left out."""

    stored_bits: int
    multiplier_bits: int
    """a × b for each multiplier of a by b bits, and likewise for dividers."""
    adder_bits: int
    """Of adders, and of the logic that rounds, saturates, compares, selects and shifts."""

    @property
    def total(self) -> int:
        return self.stored_bits + self.multiplier_bits + self.adder_bits


def cost_of_loop(loop: Loop) -> Cost:
    return cost_of(loop.program, loop.formats, numbers_of(loop))


def cost_of(program: Program, formats: tuple[Format, ...], numbers: Numbers) -> Cost:
    nodes = learning_nodes(program)
    counter = _Counter(program, Bounds(program, formats, numbers, nodes))
    for at in nodes:
        counter.add(at)
    return Cost(counter.stored, counter.multipliers, counter.adders)


def needs_floating_point(loop: Loop) -> bool:
    """Whether θ or ŷ depends on a floating word that may round."""
    program, nodes = loop.program, learning_nodes(loop.program)
    bounds = Bounds(program, loop.formats, numbers_of(loop), nodes)
    words = (at for at in nodes if "word" in program.nodes[at].options)
    return "python_scales" in program.marks or any(not bounds.ranges[at].grid for at in words)


@lru_cache(maxsize=64)
def learning_nodes(program: Program) -> list[int]:
    """Those that θ and ŷ depend on. The others only serve logs."""
    return program.needed_by([*program.marks["theta"], *program.marks["output"]])


def _width(value: Range) -> int:
    """0 for a floating value, and for one that is always 0."""
    if not (value.grid and 0 < value.bound / value.grid < math.inf):
        return 0
    return max(math.ceil(math.log2(value.bound / value.grid)) + (not value.nonnegative), 1)


def _cast_bits(value: Range, format: Format) -> int:
    """An increment to round, and a choice of rail to saturate."""
    if format.is_float:
        return 0
    rounds = value.grid < format.lsb and format.rounding != "AP_TRN"
    saturates = format.overflow != "AP_WRAP" and not holds(format, value)
    return (rounds + saturates) * _width(after_cast(value, format))


class _Counter:
    def __init__(self, program: Program, bounds: Bounds) -> None:
        self._program, self._bounds = program, bounds
        self.stored = self.multipliers = self.adders = 0

    def add(self, at: int) -> None:
        node, bounds = self._program.nodes[at], self._bounds
        size = math.prod(node.shape)
        if at in bounds.constants or ("word" in node.options and bounds.format_of(node).is_float):
            return
        if node.op == "state":
            self.stored += size * bounds.format_of(node).width
        else:
            self.multipliers += size * self._multiplier_bits(at, node)
            self.adders += size * sum(self._adder_bits(at, node))

    def _multiplier_bits(self, at: int, node: Node) -> int:
        """For one element."""
        if node.op in ("multiply", "mac"):
            terms = self._bounds.term(node)[1] if node.op == "mac" else 1
            first, second = map(self._factor_width, node.operands[:2])
            return terms * first * second
        if node.op in ("divide", "square_root"):
            return _width(self._bounds.ranges[at]) * self._factor_width(node.operands[-1])
        return 0

    def _factor_width(self, at: int) -> int:
        """A constant power of two needs no multiplier."""
        value = self._bounds.ranges[at]
        return 0 if at in self._bounds.constants and value.bound <= value.grid else _width(value)

    def _adder_bits(self, at: int, node: Node) -> Iterator[int]:
        """For one element."""
        bounds, width = self._bounds, _width(self._bounds.ranges[at])
        widest = max((_width(bounds.ranges[it]) for it in node.operands), default=0)
        if node.op in _ONE_LOGIC_BIT_EACH:
            yield width
        elif node.op in ("compare", "leading_one"):
            yield widest
        elif node.op in ("maximum", "lookup"):
            yield width * math.prod(self._program.nodes[node.operands[0]].shape)
        elif node.op == "shift" and node.operands[1] not in bounds.constants:
            stages = (node.options["most"] - node.options["least"]).bit_length()
            yield _width(bounds.ranges[node.operands[0]]) * stages
        elif node.op == "random":
            yield _RANDOM_ADDER_BITS
        elif node.op in ("mac", "sum"):
            yield self._sum_bits(at, node)
        elif at in bounds.uncast and not self._is_plain_copy(at):
            yield _cast_bits(bounds.uncast[at], bounds.format_of(node))

    def _is_plain_copy(self, at: int) -> bool:
        bounds = self._bounds
        lsb = bounds.format_of(self._program.nodes[at]).lsb
        return bounds.uncast[at].grid >= lsb and bounds.cannot_overflow(at)

    def _sum_bits(self, at: int, node: Node) -> int:
        bounds = self._bounds
        (term, count), format = bounds.term(node), bounds.format_of(node)
        start = bounds.ranges[node.operands[2 if node.op == "mac" else 1]]
        saturates = format.overflow != "AP_WRAP" and not bounds.cannot_overflow(at)
        addition = (1 + saturates) * _width(bounds.ranges[at])
        return count * _cast_bits(term, format) + (count - (not start.bound)) * addition
