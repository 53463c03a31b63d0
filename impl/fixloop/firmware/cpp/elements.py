"""The C++ expression for one element of a node. Each private method is a primitive."""

import math

from fixloop.firmware.cpp import terms
from fixloop.firmware.cpp.constants import Constants, literal
from fixloop.firmware.cpp.terms import Target, Term
from fixloop.firmware.cpp.typedefs import Typedefs
from fixloop.firmware.hardware.design import Design
from fixloop.program.exact import OPERATORS
from fixloop.program.primitives import SCALAR, Node, Shape

_FUNCTIONS = {"power": "pow"}


def subscripted(name: str, shape: Shape, i: str, j: str) -> str:
    """A single row or column is repeated, and a single value is no array."""
    if shape == SCALAR:
        return name
    return f"{name}[{i if shape[0] > 1 else 0}][{j if shape[1] > 1 else 0}]"


class Elements:
    """`i` and `j` are C++ expressions for a row and a column."""

    def __init__(self, design: Design, typedefs: Typedefs, constants: Constants, step: str) -> None:
        self._design, self._nodes = design, design.program.nodes
        self._typedefs, self._constants, self._step_number = typedefs, constants, step
        self.arrays: dict[int, str] = {}
        """The nodes whose values are stored so far."""

    def target(self, at: int) -> Target:
        return Target(self._typedefs.of_node(at), self._design.types[at])

    def read(self, at: int, i: str, j: str) -> Term:
        if at not in self.arrays:
            return self.computed(at, i, j)
        return self.target(at).holding(subscripted(self.arrays[at], self._nodes[at].shape, i, j))

    def unrounded(self, at: int, i: str, j: str) -> Term:
        """As `read`, but a stored floating sum or product still knows its operands."""
        term = self.read(at, i, j)
        if term.floating and self._nodes[at].op in OPERATORS:
            return term._replace(unrounded=self.computed(at, i, j).unrounded)
        return term

    def computed(self, at: int, i: str, j: str) -> Term:
        node = self._nodes[at]
        rows, columns = node.shape
        primitive = getattr(self, f"_{node.op}")
        term: Term = primitive(at, node, i if rows > 1 else "0", j if columns > 1 else "0")
        return term if node.op in OPERATORS else term._replace(unrounded=None)

    def holds(self, at: int, i: str, j: str) -> str:
        """A bool: whether the element is not zero."""
        node = self._nodes[at]
        if node.op == "compare" and at not in self.arrays:
            return terms.compare(node.options["relation"], *self._operands(node, i, j))
        term = self.read(at, i, j)
        return f"{term.operand} != 0" if term.floating else f"nonzero({term.text})"

    def _operands(self, node: Node, i: str, j: str) -> list[Term]:
        return [self.read(it, i, j) for it in node.operands]

    def _constant(self, at: int, node: Node, i: str, j: str) -> Term:
        name, shape = self._constants.of_node(at)
        term = Term(subscripted(name, shape, i, j), self._design.types[at].is_float)
        plain = shape == SCALAR and not node.options.get("settings")
        return term._replace(literal=literal(node.options["values"][0])) if plain else term

    def _input(self, at: int, node: Node, i: str, j: str) -> Term:
        return Term(f"{node.options['name']}[{i}][{j}]")

    def _step(self, at: int, node: Node, i: str, j: str) -> Term:
        return Term(self._step_number)

    def _add(self, at: int, node: Node, i: str, j: str) -> Term:
        return terms.combine(node.op, *self._operands(node, i, j))

    _subtract = _multiply = _add

    def _negate(self, at: int, node: Node, i: str, j: str) -> Term:
        (value,) = self._operands(node, i, j)
        return Term(f"-{value.operand}", value.floating, compound=True)

    def _absolute(self, at: int, node: Node, i: str, j: str) -> Term:
        (value,) = self._operands(node, i, j)
        return Term(f"{'std::abs' if value.floating else 'absolute'}({value.text})", value.floating)

    def _cast(self, at: int, node: Node, i: str, j: str) -> Term:
        return terms.cast(self.unrounded(node.operands[0], i, j), self.target(at))

    def _compare(self, at: int, node: Node, i: str, j: str) -> Term:
        return Term(f"flag({self.holds(at, i, j)})")

    def _select(self, at: int, node: Node, i: str, j: str) -> Term:
        condition, *choices = node.operands
        yes, no = terms.alike(*(self.read(it, i, j) for it in choices))
        return Term(f"choose({self.holds(condition, i, j)}, {yes.text}, {no.text})", yes.floating)

    def _lookup(self, at: int, node: Node, i: str, j: str) -> Term:
        table, index = node.operands
        last = self._nodes[table].shape[1] - 1
        return self.read(table, "0", f"clamped_floor({self.read(index, i, j).text}, 0, {last})")

    def _leading_one(self, at: int, node: Node, i: str, j: str) -> Term:
        (value,) = self._operands(node, i, j)
        return Term(f"leading_one({value.finite}, {node.options['zero']})")

    def _shift(self, at: int, node: Node, i: str, j: str) -> Term:
        value, amount = self._operands(node, i, j)
        ends = f"{node.options['least']}, {node.options['most']}"
        function = "std::ldexp" if value.floating else f"shifted<{ends}>"
        places = f"clamped_floor({amount.finite}, {ends})"
        return Term(f"{function}({value.text}, {places})", value.floating)

    def _divide(self, at: int, node: Node, i: str, j: str) -> Term:
        dividend, to = self.unrounded(node.operands[0], i, j), self.target(at)
        exponent = _exponent(self._nodes[node.operands[1]])
        if exponent is None or dividend.floating or to.format.is_float:
            return terms.divide(dividend, self.read(node.operands[1], i, j), to)
        moved = Term(f"scaled<{-exponent}>({dividend.text})") if exponent else dividend
        return terms.cast(moved, to)

    def _square_root(self, at: int, node: Node, i: str, j: str) -> Term:
        return terms.square_root(self.read(node.operands[0], i, j), self.target(at))

    def _random(self, at: int, node: Node, i: str, j: str) -> Term:
        source = f"{self._constants.seed()}, {node.options['stream'] % 2**32}, {self._step_number}"
        return Term(f"random_bits<{node.options['bits']}>({source}, {node.shape[1]} * {i} + {j})")

    def _transpose(self, at: int, node: Node, i: str, j: str) -> Term:
        return self.read(node.operands[0], j, i)

    def _take(self, at: int, node: Node, i: str, j: str) -> Term:
        columns = node.options["columns"]
        if len(columns) == 1:
            return self.read(node.operands[0], i, str(columns[0]))
        return self.read(node.operands[0], i, f"{self._constants.indices('COLUMNS', columns)}[{j}]")

    def _spread(self, at: int, node: Node, i: str, j: str) -> Term:
        return self.read(node.operands[0], i, j)

    def _function(self, at: int, node: Node, i: str, j: str) -> Term:
        name = node.options["name"]
        arguments = ", ".join(f"argument({it.real.text})" for it in self._operands(node, i, j))
        return Term(f"std::{_FUNCTIONS.get(name, name)}({arguments})", True)


def _exponent(node: Node) -> int | None:
    """n, if the node is the constant 2ⁿ."""
    if node.op != "constant" or node.options.get("settings") or node.shape != SCALAR:
        return None
    fraction, exponent = math.frexp(node.options["values"][0])
    return exponent - 1 if fraction == 0.5 and not node.options["floating"] else None
