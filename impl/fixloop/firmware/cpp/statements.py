"""The C++ statements that fill a node's array."""

from collections.abc import Iterable

from fixloop.firmware.cpp import terms
from fixloop.firmware.cpp.constants import Constants, dimensions, number
from fixloop.firmware.cpp.elements import Elements, subscripted
from fixloop.firmware.cpp.terms import Term
from fixloop.firmware.hardware.design import Design
from fixloop.program.primitives import Node, Shape
from fixloop.program.program import is_zero

Lines = list[str]
REDUCTIONS = ("mac", "sum", "maximum", "singular_value")


def indented(lines: Iterable[str]) -> Lines:
    return [f"    {line}" for line in lines]


def block(head: str, body: Lines) -> Lines:
    is_one_statement = all(line.startswith(" ") for line in body[1:])
    if head and is_one_statement:
        return [head, *indented(body)]
    return [f"{head} {{".lstrip(), *indented(body), "}"]


def loop(index: str, count: int, body: Lines) -> Lines:
    return block(f"for (int {index} = 0; {index} < {count}; {index}++)", body)


def each_element(shape: Shape, body: Lines) -> Lines:
    """An index that has only the value 0 gets no loop, as no subscript then names it."""
    for index, count in (("j", shape[1]), ("i", shape[0])):
        body = loop(index, count, body) if count > 1 else body
    return body


def assignment(name: str, shape: Shape, value: str) -> Lines:
    return each_element(shape, [f"{subscripted(name, shape, 'i', 'j')} = {value};"])


class Statements:
    def __init__(self, design: Design, elements: Elements, constants: Constants) -> None:
        self._nodes, self._elements, self._constants = design.program.nodes, elements, constants

    def filling(self, at: int, name: str) -> Lines:
        node = self._nodes[at]
        if node.op in REDUCTIONS:
            lines: Lines = getattr(self, f"_{node.op}")(at, node, name)
            return lines
        return assignment(name, node.shape, self._elements.read(at, "i", "j").text)

    def _mac(self, at: int, node: Node, name: str) -> Lines:
        elements, to = self._elements, self._elements.target(at)
        (left, right, start, wanted), order = node.operands, node.options["order"]
        k = f"{self._constants.indices('ORDER', order)}[k]" if order else "k"
        product = terms.combine(
            "multiply", elements.read(left, "i", k), elements.read(right, k, "j")
        )
        term = product if node.options["fused"] else terms.cast(product, to)
        adding = loop("k", self._nodes[left].shape[1], [self._adding(at, term)])
        first, zero = self._first_sum(at, start, "i", "j"), number(0, to.format)
        if self._is_always_true(wanted):
            body = [f"{to.type} sum = {first};", *adding]
        else:
            summing = adding if first == zero else [f"sum = {first};", *adding]
            body = [
                f"{to.type} sum = {zero};",
                *block(f"if ({elements.holds(wanted, 'i', 'j')})", summing),
            ]
        return _scoped(node.shape, [*body, f"{subscripted(name, node.shape, 'i', 'j')} = sum;"])

    def _sum(self, at: int, node: Node, name: str) -> Lines:
        values, start = node.operands
        adding = [self._adding(at, self._elements.read(values, "i", "j"), name)]
        first = self._first_sum(at, start, "0", "0")
        return [f"{name} = {first};", *each_element(self._nodes[values].shape, adding)]

    def _first_sum(self, at: int, start: int, i: str, j: str) -> str:
        if is_zero(self._nodes[start]):
            return number(0, self._elements.target(at).format)
        return terms.cast(self._elements.unrounded(start, i, j), self._elements.target(at)).text

    def _adding(self, at: int, term: Term, name: str = "sum") -> str:
        to = self._elements.target(at)
        return f"{name} = {terms.cast(terms.combine('add', to.holding(name), term), to).text};"

    def _is_always_true(self, at: int) -> bool:
        return self._nodes[at].op == "constant" and all(self._nodes[at].options["values"])

    def _maximum(self, at: int, node: Node, name: str) -> Lines:
        (values,), best = node.operands, subscripted(name, node.shape, "i", "0")
        value = self._elements.read(values, "i", "j")
        first = self._elements.read(values, "i" if node.options["by_row"] else "0", "0")
        keeping = [f"if ({value.operand} > {best}) {best} = {value.text};"]
        return [
            *assignment(name, node.shape, "-INFINITY" if value.floating else first.text),
            *each_element(self._nodes[values].shape, keeping),
        ]

    def _singular_value(self, at: int, node: Node, name: str) -> Lines:
        rows, columns = self._nodes[node.operands[0]].shape
        place = ("i", "j") if rows <= columns else ("j", "i")
        value = self._elements.read(node.operands[0], *place).real.text
        count, length = sorted((rows, columns))
        copying = loop("i", count, loop("j", length, [f"vectors[i][j] = {value};"]))
        declaration = f"static double vectors[{count}][{length}];"
        return block("", [declaration, *copying, f"{name} = singular_value(vectors);"])


def _scoped(shape: Shape, body: Lines) -> Lines:
    return each_element(shape, body) if dimensions(shape) else block("", body)
