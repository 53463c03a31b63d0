"""Moves floating nodes into fixed point wherever that changes no bit.

A binary64 rate times a fixed gradient is a floating node, yet the cast that follows takes the exact
product of two words. So each floating node may get a *twin*: a fixed node with the same values.
Whatever has a fixed result then reads the twins, and the floating nodes are often left unused.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fixloop.firmware.hardware.folding import UNROUNDED_OPERAND
from fixloop.firmware.hardware.types import Interval, interval_of, value_operands
from fixloop.formats.fixed import FLOAT, FLOAT32, Format
from fixloop.program.exact import OPERATORS
from fixloop.program.primitives import Node
from fixloop.program.program import BINARY64, Program

# Significant bits, and a bound on the exponents that keeps clear of each format's limits.
_CAPACITY = {FLOAT: (53, 300), FLOAT32: (24, 100)}
_WITHOUT_TWIN = ("state", "mac", "sum", "divide", "square_root", "function", "singular_value")


def lowered(
    program: Program, formats: Sequence[Format], ports: Mapping[int, int]
) -> tuple[Program, tuple[Format, ...]]:
    """The program and its formats. `ports` gives each `input` node the word that it arrives in."""
    lowering = _Lowering((*formats, FLOAT))
    for at, node in enumerate(program.nodes):
        if at in ports:
            lowering.add_port(node, ports[at])
        else:
            lowering.add(node)
    number = lowering.copies
    nodes = tuple(
        it._replace(options={**it.options, "next": number[it.options["next"]]})
        if it.op == "state"
        else it
        for it in lowering.nodes
    )
    return replace(
        program,
        nodes=nodes,
        words=(*program.words, BINARY64),
        tensors=tuple(it._replace(node=number[it.node]) for it in program.tensors),
        counted=(),
        marks={key: tuple(number[it] for it in its) for key, its in program.marks.items()},
    ), lowering.formats


class _Lowering:
    def __init__(self, formats: tuple[Format, ...]) -> None:
        self.formats = formats
        self.nodes: list[Node] = []
        self.copies: list[int] = []  # the new number of each old node
        self._intervals: list[Interval | None] = []
        self._twins: dict[int, int] = {}
        self._unrounded: dict[int, int] = {}  # twins of the unrounded values

    def add_port(self, node: Node, word: int) -> None:
        port = self._append(node._replace(options={**node.options, "word": word}))
        real = self._append(Node("cast", (port,), node.shape, {"word": len(self.formats) - 1}))
        self._twins[real] = port
        self.copies.append(real)

    def add(self, old: Node) -> None:
        node = old._replace(operands=tuple(self.copies[it] for it in old.operands))
        is_fixed = self._interval(node) is not None
        copy = self._append(self._reading_twins(node) if is_fixed else node)
        if not is_fixed and (twin := self._new_twin(copy)) is not None:
            self._twins[copy] = twin
        self.copies.append(copy)

    def _interval(self, node: Node) -> Interval | None:
        return interval_of(node, [self._intervals[it] for it in node.operands], self.formats)

    def _append(self, node: Node) -> int:
        self._intervals.append(self._interval(node))
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _fits(self, at: int, format: Format = FLOAT) -> bool:
        interval, (bits, exponent) = self._intervals[at], _CAPACITY[format]
        if interval is None:
            return False
        return interval.magnitude <= 2**bits and abs(interval.fraction) <= exponent

    def _rounded(self, operands: Sequence[int]) -> list[int] | None:
        """Fixed nodes that equal R of each of these, if all have one."""
        if all(it in self._twins or self._fits(it) for it in operands):
            return [self._twins.get(it, it) for it in operands]
        return None

    def _reading_twins(self, node: Node) -> Node:
        operands = [self._twins.get(it, it) for it in node.operands]
        if node.op in UNROUNDED_OPERAND:
            place = UNROUNDED_OPERAND[node.op]
            operands[place] = self._unrounded.get(node.operands[place], operands[place])
        if node.op in ("compare", "mac"):  # one floating operand rounds the other
            pair = self._rounded(node.operands[:2])
            if pair is None or (node.options.get("fused") and not self._product_fits(node, pair)):
                pair = list(node.operands[:2])
            operands[:2] = pair
        return node._replace(operands=tuple(operands))

    def _product_fits(self, node: Node, pair: Sequence[int]) -> bool:
        return self._fits(self._append(Node("multiply", tuple(pair), node.shape, {})))

    def _new_twin(self, at: int) -> int | None:
        node = self.nodes[at]
        if node.op == "constant":
            return self._constant_twin(node)
        if node.op == "cast":
            source, format = node.operands[0], self.formats[node.options["word"]]
            exact = source in self._twins and format == FLOAT
            twin = self._twins.get(source, source)
            return twin if exact or self._fits(twin, format) else None
        values = self._rounded(node.operands[value_operands(node)])
        if node.op in _WITHOUT_TWIN or values is None:
            return None
        operands = [self._twins.get(it, it) for it in node.operands]
        twin = self._append(Node(node.op, tuple(operands), node.shape, _without_word(node)))
        if node.op in OPERATORS:
            self._unrounded[at] = twin
        may_round = node.op in (*OPERATORS, "shift")
        return twin if self._fits(twin) or not may_round else None

    def _constant_twin(self, node: Node) -> int | None:
        values = node.options["values"]
        if not all(map(math.isfinite, values)):
            return None
        interval = Interval.of_values(values)
        if max(interval.magnitude.bit_length(), abs(interval.fraction)) > _CAPACITY[FLOAT][1]:
            return None
        return self._append(node._replace(options=_without_word(node) | {"floating": False}))


def _without_word(node: Node) -> dict[str, Any]:
    return {key: it for key, it in node.options.items() if key != "word"}
