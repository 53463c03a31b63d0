"""Reverse-mode differentiation of scalar formulas, so that no gradient is derived by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Number = Any  # an mpmath real


@dataclass(eq=False, slots=True)
class Node:
    value: Number
    partials: Sequence[tuple["Node", Number]]
    slope: Number = 0


class Tape:
    """Records operations in the mpmath context `math`."""

    def __init__(self, math: Any) -> None:
        self.math = math
        self._nodes: list[Node] = []

    def node(self, value: Number, *partials: tuple[Node, Number]) -> Node:
        self._nodes.append(Node(+self.math.convert(value), partials))
        return self._nodes[-1]

    def sum(self, terms: Sequence[Node]) -> Node:
        return self.node(sum(term.value for term in terms), *((term, 1) for term in terms))

    def dot(self, left: Sequence[Node], right: Sequence[Node]) -> Node:
        pairs = list(zip(left, right, strict=True))
        return self.node(
            sum(a.value * b.value for a, b in pairs),
            *((a, b.value) for a, b in pairs),
            *((b, a.value) for a, b in pairs),
        )

    def product(self, left: Node, right: Node) -> Node:
        return self.dot([left], [right])

    def affine(self, x: Node, factor: Number, offset: Number = 0) -> Node:
        return self.node(factor * x.value + offset, (x, factor))

    def power(self, x: Node, exponent: float) -> Node:
        return self.node(x.value**exponent, (x, exponent * x.value ** (exponent - 1)))

    def exp(self, x: Node) -> Node:
        value = self.math.exp(x.value)
        return self.node(value, (x, value))

    def log(self, x: Node) -> Node:
        return self.node(self.math.log(x.value), (x, 1 / x.value))

    def tanh(self, x: Node) -> Node:
        value = 1 - 2 / (self.math.exp(2 * x.value) + 1)
        return self.node(value, (x, 1 - value**2))

    def differentiate(self, result: Node) -> None:
        """Leave in every node's `slope` the derivative of `result` by that node."""
        result.slope = 1
        for node in reversed(self._nodes):
            for source, partial in node.partials:
                source.slope += node.slope * partial
