"""Each primitive of an all-fixed program as logic. The methods follow the clauses of program.md."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.firmware.verilog import algorithms, arithmetic, choices
from fixloop.firmware.verilog.casts import cast
from fixloop.firmware.verilog.netlist import Netlist
from fixloop.firmware.verilog.signals import ZERO, Signal, any_of, constant
from fixloop.firmware.verilog.tables import Lookup
from fixloop.formats.fixed import Format
from fixloop.program.exact import each
from fixloop.program.functions import patterns
from fixloop.program.primitives import SCALAR, Node, Shape

Matrix = NDArray[Any]  # of signals

_RELATIONS = {"less": choices.less, "at_most": choices.at_most, "equal": choices.equal}


def matrix(signals: Iterable[Signal], shape: Shape = SCALAR) -> Matrix:
    return np.fromiter(signals, object).reshape(shape)


class Primitives:
    """`step` is the step's number, and `random_step` that modulo 2³²."""

    def __init__(
        self, net: Netlist, formats: Sequence[Format], seed: int, step: Signal, random_step: Signal
    ) -> None:
        self._net, self._formats, self._seed = net, formats, seed
        self._step_number, self._random_step = step, random_step
        self.voids: list[Signal] = []  # flags, any of which makes the step void

    def apply(self, node: Node, operands: Sequence[Matrix]) -> Matrix:
        return np.broadcast_to(getattr(self, f"_{node.op}")(node, *operands), node.shape)

    def _step(self, node: Node) -> Matrix:
        return matrix([self._step_number])

    def _constant(self, node: Node) -> Matrix:
        return matrix(map(constant, node.options["values"]), node.shape)

    def _add(self, node: Node, *operands: Matrix) -> Matrix:
        return self._each(getattr(arithmetic, node.op), *operands)

    _subtract = _multiply = _negate = _absolute = _add

    def _cast(self, node: Node, value: Matrix) -> Matrix:
        return self._each(partial(cast, format=self._formats[node.options["word"]]), value)

    def _mac(
        self, node: Node, left: Matrix, right: Matrix, start: Matrix, wanted: Matrix
    ) -> Matrix:
        total = self._cast(node, start)
        for k in node.options["order"] or range(left.shape[1]):
            product = self._each(arithmetic.multiply, left[:, k : k + 1], right[k : k + 1])
            term = product if node.options["fused"] else self._cast(node, product)
            total = self._cast(node, self._each(arithmetic.add, total, term))
        return self._select(node, wanted, total, matrix([ZERO]))

    def _sum(self, node: Node, values: Matrix, start: Matrix) -> Matrix:
        total = self._cast(node, start)
        for element in values.reshape(-1, 1, 1):
            total = self._cast(node, self._each(arithmetic.add, total, element))
        return total

    def _maximum(self, node: Node, values: Matrix) -> Matrix:
        rows = values.reshape(node.shape[0], -1)
        return matrix((choices.greatest(self._net, list(row)) for row in rows), node.shape)

    def _compare(self, node: Node, first: Matrix, second: Matrix) -> Matrix:
        return self._each(_RELATIONS[node.options["relation"]], first, second)

    def _select(self, node: Node, condition: Matrix, yes: Matrix, no: Matrix) -> Matrix:
        return self._each(choices.select, condition, yes, no)

    def _lookup(self, node: Node, table: Matrix, index: Matrix) -> Matrix:
        return each(Lookup(self._net, list(table[0])).entry, index)

    def _leading_one(self, node: Node, value: Matrix) -> Matrix:
        return self._each(partial(algorithms.leading_one, zero=node.options["zero"]), value)

    def _shift(self, node: Node, value: Matrix, amount: Matrix) -> Matrix:
        least, most = node.options["least"], node.options["most"]
        places = self._each(partial(choices.whole_number, least=least, most=most), amount)
        return self._each(arithmetic.shift, value, places)

    def _divide(self, node: Node, dividend: Matrix, divisor: Matrix) -> Matrix:
        self.voids += [choices.equal(self._net, it, ZERO) for it in divisor.flat]
        return self._cast_stand_in(node, algorithms.quotient, dividend, divisor)

    def _square_root(self, node: Node, value: Matrix) -> Matrix:
        self.voids += [choices.less(self._net, it, ZERO) for it in value.flat]
        return self._cast_stand_in(node, algorithms.root, value)

    def _random(self, node: Node) -> Matrix:
        every = patterns(node.options["stream"], math.prod(node.shape)).tolist()
        bits = partial(algorithms.random_bits, self._net, self._random_step, self._seed)
        return matrix((bits(pattern, node.options["bits"]) for pattern in every), node.shape)

    def _transpose(self, node: Node, value: Matrix) -> Matrix:
        return value.T

    def _take(self, node: Node, value: Matrix) -> Matrix:
        return value[:, list(node.options["columns"])]

    def _spread(self, node: Node, value: Matrix) -> Matrix:
        return value

    def _cast_stand_in(self, node: Node, logic: Callable[..., Signal], *operands: Matrix) -> Matrix:
        half = any_of(self._formats[node.options["word"]]).exponent - 1
        return self._cast(node, self._each(partial(logic, half=half), *operands))

    def _each(self, logic: Callable[..., Signal], *operands: Matrix) -> Matrix:
        return each(partial(logic, self._net), *operands)
