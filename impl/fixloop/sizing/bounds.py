"""What a program's formats and settings prove about its values, whatever the data."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.formats.fixed import FLOAT, Format
from fixloop.program import ranges
from fixloop.program.evaluation import Evaluation
from fixloop.program.exact import VoidStep
from fixloop.program.primitives import CASTING, Node
from fixloop.program.program import Place, Program
from fixloop.program.ranges import Range

Numbers = tuple[tuple[str, float], ...]
_VARYING = ("input", "state", "step", "random")
_ROUND_UP = 1 + 2.0**-50


def numbers_of(loop: Loop) -> Numbers:
    """The settings that hardware holds as constants."""
    given = loop.controller.as_inputs | loop.numbers
    return tuple((name, it) for name, it in given.items() if isinstance(it, int | float))


def holds(format: Format, value: Range) -> bool:
    """Whether no value of that range overflows in a cast, in any rounding mode."""
    return value.bound <= format.highest and (value.nonnegative or value.bound <= -format.lowest)


def after_cast(value: Range, format: Format) -> Range:
    if format.is_float:
        digits = 53 if format == FLOAT else 24
        is_kept = value.grid > 2.0**-100 and value.bound <= min(value.grid * 2.0**digits, 2.0**100)
        return value if is_kept else ranges.ANYTHING
    if not holds(format, value):
        return ranges.of_format(format)
    bound = math.ceil(value.bound / format.lsb) * format.lsb
    return Range(max(value.grid, format.lsb), bound, value.nonnegative)


class Bounds:
    """The range of each node in `nodes`, which lists all that they depend on too."""

    def __init__(
        self, program: Program, formats: tuple[Format, ...], numbers: Numbers, nodes: Sequence[int]
    ) -> None:
        self._program, self._formats = program, formats
        self.constants = _constants(program, formats, numbers)
        self.ranges: dict[int, Range] = {}
        self.uncast: dict[int, Range] = {}
        """For a node that casts, the range of every value that it casts."""
        for at in nodes:
            self.ranges[at] = self.constants.get(at) or self._range(at, program.nodes[at])

    def format_of(self, node: Node) -> Format:
        format: Format = self._formats[node.options["word"]]
        return format

    def cannot_overflow(self, at: int) -> bool:
        node = self._program.nodes[at]
        format = self.format_of(node)
        if node.op == "cast":  # a range is symmetric, and so misses a format's own lowest value
            source = self._program.format_of(node.operands[0], self._formats)
            if format.lowest <= source.lowest and source.highest <= format.highest:
                return True
        return at in self.uncast and holds(format, self.uncast[at])

    def term(self, node: Node) -> tuple[Range, int]:
        """Of a `mac` or a `sum`: one term, and how many go into each result."""
        first, shape = self.ranges[node.operands[0]], self._program.nodes[node.operands[0]].shape
        if node.op == "sum":
            return first, math.prod(shape)
        return ranges.of_product(first, self.ranges[node.operands[1]]), shape[1]

    def _range(self, at: int, node: Node) -> Range:
        if node.op == "state":
            return ranges.of_format(self.format_of(node))
        operands = [self.ranges[it] for it in node.operands]
        if node.op not in CASTING:
            is_square = len(node.operands) == 2 and len(set(node.operands)) == 1
            return ranges.of_exact(node.op, node.options, operands, is_square)
        self.uncast[at] = self._uncast(node, operands)
        return after_cast(self.uncast[at], self.format_of(node))

    def _uncast(self, node: Node, operands: list[Range]) -> Range:
        if node.op == "cast":
            return operands[0]
        if self.format_of(node).is_float:
            return ranges.ANYTHING
        if node.op == "square_root":
            return Range(0, math.sqrt(operands[0].bound) * _ROUND_UP, True)
        if node.op == "divide":
            return self._quotient(operands[0], operands[1], node.operands[1] in self.constants)
        start, (term, count) = operands[2 if node.op == "mac" else 1], self.term(node)
        lsb = self.format_of(node).lsb
        terms = ranges.of_product(_with_rounding(term, lsb), Range(1, count, True))
        return ranges.of_sum(_with_rounding(start, lsb), terms)

    @staticmethod
    def _quotient(dividend: Range, divisor: Range, is_constant: bool) -> Range:
        """A divisor of 0 makes the step void, so it is at least one step of its grid."""
        if not divisor.grid:
            return ranges.ANYTHING
        if is_constant and divisor.bound == divisor.grid:
            return ranges.of_product(
                dividend, Range(1 / divisor.grid, 1 / divisor.grid, divisor.nonnegative)
            )
        nonnegative = dividend.nonnegative and divisor.nonnegative
        return Range(0, dividend.bound / divisor.grid * _ROUND_UP, nonnegative)


def _with_rounding(value: Range, lsb: float) -> Range:
    return value if value.grid >= lsb else value._replace(bound=(value.bound + lsb) * _ROUND_UP)


def safe_tensors(program: Program, formats: tuple[Format, ...], numbers: Numbers) -> list[Place]:
    """The named tensors whose own cast no data and no weights can make overflow."""
    bounds = Bounds(program, formats, numbers, range(len(program.nodes)))
    casts = (it for it in program.tensors if program.nodes[it.node].op in CASTING)
    return [
        it.place
        for it in casts
        if not program.format_of(it.node, formats).is_float and bounds.cannot_overflow(it.node)
    ]


def _constants(
    program: Program, formats: tuple[Format, ...], numbers: Numbers
) -> Mapping[int, Range]:
    words = _constant_nodes(program, numbers)[1]
    used = tuple(it if at in words else FLOAT for at, it in enumerate(formats))
    return _evaluated(program, used, numbers)


@lru_cache(maxsize=64)
def _constant_nodes(program: Program, numbers: Numbers) -> tuple[list[int], set[int]]:
    """The nodes that depend on settings alone, and the words that they use."""
    names, found = dict(numbers), dict[int, Node]()
    for at, node in enumerate(program.nodes):
        is_setting = node.op == "input" and node.options["name"] in names
        if is_setting or (node.op not in _VARYING and found.keys() >= set(node.operands)):
            found[at] = node
    return list(found), {it.options["word"] for it in found.values() if "word" in it.options}


@lru_cache(maxsize=256)
def _evaluated(program: Program, formats: tuple[Format, ...], numbers: Numbers) -> dict[int, Range]:
    nodes, settings = _constant_nodes(program, numbers)[0], program.settings
    given = {
        settings[name]: np.full(program.nodes[settings[name]].shape, value, float)
        for name, value in numbers
        if name in settings
    }
    try:
        values = Evaluation(program, formats, given).run(nodes)
    except VoidStep:  # these formats make a constant divisor 0, and so no run will pass
        return {}
    found = {at: ranges.of_constant(values[at].ravel().tolist()) for at in nodes}
    # binary64 may have rounded a longer constant.
    return {at: it for at, it in found.items() if values.value(at).array.dtype == float}
