"""The elements of a program's nodes as terms, in a sound device and in one with a fault."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.bounds import Analysis
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.solving import numbers
from fixloop.firmware.checking.solving.numbers import Number, aligned, either
from fixloop.firmware.checking.solving.terms import (
    Formula,
    TooHard,
    Whole,
    any_of,
    choose,
    clamped,
    ends,
    unequal,
)
from fixloop.formats.fixed import FLOAT
from fixloop.program.exact import OPERATORS
from fixloop.program.primitives import Node

Index = int | str  # a name stands for any row or column


class Element(NamedTuple):
    node: int
    row: Index
    column: Index
    step: int = 0
    faulty: bool = False


class Circuit(ABC):
    """Each method named after a primitive follows its clause, and its faults follow lanes.py."""

    def __init__(
        self,
        model: Model,
        analysis: Analysis,
        formula: Formula,
        bin: Bin,
        spoilt: Container[int],
    ) -> None:
        """Only the `spoilt` nodes may feel the bin's fault."""
        self.model, self.analysis, self.formula = model, analysis, formula
        self._bin, self._spoilt, self._nodes = bin, spoilt, model.program.nodes
        self._known: dict[Element, Number | None] = {}
        self._causes: dict[Element, list[Element | Whole]] = defaultdict(list)
        self._differences: dict[Element, Whole] = {}

    @abstractmethod
    def given(self, element: Element) -> Number | None:
        """Its value, if that is not to be computed from its operands."""

    @abstractmethod
    def stand_in(self, element: Element) -> Number:
        """For an element that has no formula. Raises TooHard if there is none."""

    @property
    def size(self) -> int:
        return len(self._known)

    def difference(self, element: Element) -> Whole:
        """A flag for whether the fault changes it.

        The flag also says that the change has a cause. That is always so, but the solver would
        be slow to learn that equal operands give equal products.
        """
        if not (element := self._plain(element._replace(faulty=True))).faulty:
            return 0
        if element not in self._differences:
            differs = self.value(element).differs_from(self.value(element._replace(faulty=False)))
            causes = [
                self.difference(it) if isinstance(it, Element) else it
                for it in self._causes[element]
            ]
            self._differences[element] = choose(any_of(*causes), differs, 0)
        return self._differences[element]

    def _plain(self, element: Element) -> Element:
        at, row, column, step, faulty = element
        rows, columns = self._nodes[at].shape
        row, column = row if rows > 1 else 0, column if columns > 1 else 0
        return Element(at, row, column, step, faulty and at in self._spoilt)

    def value(self, element: Element) -> Number:
        element = self._plain(element)
        if element not in self._known:
            self._known[element] = None  # and stays so if it is too hard
            try:
                self._known[element] = self.given(element) or self._computed(element)
            except TooHard:
                self._known[element] = self.stand_in(element)
        if (found := self._known[element]) is None:
            raise TooHard
        return found

    def _computed(self, element: Element) -> Number:
        node = self._nodes[element.node]
        primitive: Callable[..., Number] | None = getattr(self, f"_of_{node.op}", None)
        if primitive:
            return primitive(node, element)
        if not (primitive := getattr(self, f"_{node.op}", None)):
            raise TooHard
        operands = [self._at(element, it, element.row, element.column) for it in node.operands]
        found: Number = primitive(node, element, *operands)
        if self._is_floating(element.node, *node.operands) and not self._casts_to_fixed(
            element.node
        ):
            # The result of arithmetic stays unrounded, which `operand` allows only to a cast.
            rounded = operands if node.op in OPERATORS else [found, *operands]
            if not all(it.fits(FLOAT) for it in rounded):
                raise TooHard
        return found

    def _casts_to_fixed(self, at: int) -> bool:
        return self._nodes[at].op == "cast" and not self.model.format_of(at).is_float

    def _is_floating(self, *nodes: int) -> bool:
        return any(self.analysis.of_node[it].floating for it in nodes)

    def _at(self, element: Element, node: int, row: Index, column: Index) -> Number:
        """An element that `element` is computed from."""
        return self.operand(element, element._replace(node=node, row=row, column=column))

    def operand(self, element: Element, source: Element) -> Number:
        if element.faulty and source.node in self._spoilt:
            self._causes[element].append(source)
        found = self.value(source)
        if self._is_floating(source.node) and not (
            found.fits(FLOAT) or self._casts_to_fixed(element.node)
        ):
            raise TooHard
        return found

    # These primitives choose which elements of their operands they need.

    def _of_constant(self, node: Node, element: Element) -> Number:
        values, (_, row, column, *_) = node.options["values"], element
        if isinstance(row, int) and isinstance(column, int):
            return Number.of(values[row * node.shape[1] + column])
        raise TooHard

    def _of_input(self, node: Node, element: Element) -> Number:
        if element.node not in self.model.starting:
            raise TooHard
        return Number.of(self.model.starting[element.node].flat[0])

    def _of_transpose(self, node: Node, element: Element) -> Number:
        return self._at(element, node.operands[0], element.column, element.row)

    def _of_take(self, node: Node, element: Element) -> Number:
        at, row, column, *_ = element
        taken = node.options["columns"][column] if isinstance(column, int) else f"{column} of {at}"
        return self._at(element, node.operands[0], row, taken)

    def _of_mac(self, node: Node, element: Element) -> Number:
        (left, _, start, wanted), (_, row, column, *_) = node.operands, element
        if not (flag := unequal(self._at(element, wanted, row, column).code, 0)):
            return Number(0)
        order = node.options["order"] or range(self._nodes[left].shape[1])
        terms = [self.term(element, k) for k in order]
        total = self._summed(node, element, self._at(element, start, row, column), terms)
        return either(flag, total, Number(0))

    def term(self, element: Element, k: Index) -> Number:
        """One product of a `mac`, as it is added."""
        node = self._nodes[element.node]
        left, right, *_ = node.operands
        if self._is_floating(left, right):
            raise TooHard
        product = self._at(element, left, element.row, k).times(
            self._at(element, right, k, element.column)
        )
        return product if node.options["fused"] else self._cast(node, element, product, "product")

    def _of_sum(self, node: Node, element: Element) -> Number:
        values, start = node.operands
        if self._is_floating(element.node, values):
            raise TooHard
        terms = self._all(element, values, range(self._nodes[values].shape[0]))
        return self._summed(node, element, self._at(element, start, 0, 0), terms)

    def _summed(self, node: Node, element: Element, start: Number, terms: list[Number]) -> Number:
        total = self._cast(node, element, start, "start")
        for done, term in enumerate(terms, 1):
            parts = ("sum", "partial") if done < len(terms) else ("sum",)
            total = self._cast(node, element, total.plus(term), *parts)
        return total

    def _of_maximum(self, node: Node, element: Element) -> Number:
        (values,) = node.operands
        rows = [element.row] if node.options["by_row"] else range(self._nodes[values].shape[0])
        return reduce(
            lambda one, other: either(_is_less(one, other), other, one),
            self._all(element, values, rows),
        )

    def _all(self, element: Element, node: int, rows: Iterable[Index]) -> list[Number]:
        columns = range(self._nodes[node].shape[1])
        return [self._at(element, node, row, column) for row in rows for column in columns]

    def _of_lookup(self, node: Node, element: Element) -> Number:
        table, indices = node.operands
        index = self._at(element, indices, element.row, element.column).floor()
        place = clamped(index, 0, self._nodes[table].shape[1] - 1)
        first, last = ends(place)
        entries = [self._at(element, table, 0, it) for it in range(first, last + 1)]
        error = Number(self._acts(element, Number(index))).times(Number.of(self._bin.corner.error))
        return _picked(place, first, entries).plus(error)

    # These take the same element of each operand.

    def _lsb(self, node: Node, element: Element) -> Number:
        return Number.of(self.model.formats[node.options["word"]].lsb)

    def _spread(self, node: Node, element: Element, value: Number) -> Number:
        return value

    def _add(self, node: Node, element: Element, first: Number, second: Number) -> Number:
        return first.plus(second)

    def _subtract(self, node: Node, element: Element, first: Number, second: Number) -> Number:
        return first.minus(second)

    def _multiply(self, node: Node, element: Element, first: Number, second: Number) -> Number:
        return first.times(second)

    def _negate(self, node: Node, element: Element, value: Number) -> Number:
        return value._replace(code=-value.code)

    def _absolute(self, node: Node, element: Element, value: Number) -> Number:
        return value._replace(code=abs(value.code))

    def _cast(self, node: Node, element: Element, value: Number, *parts: str) -> Number:
        format = self.model.formats[node.options["word"]]
        if format.is_float and node.op == "cast" and value.fits(format):
            return value
        if format.is_float:
            raise TooHard
        right = numbers.cast(value, format)
        if not self._has_the_fault(element) or self._bin.part not in ("", *parts):
            return right
        wrong = numbers.cast(value, format, self._bin.corner)
        self._causes[element].append(wrong.differs_from(right))
        return wrong

    def _divide(self, node: Node, element: Element, dividend: Number, divisor: Number) -> Number:
        """A device may give anything for a divisor of zero."""
        format = self.model.formats[node.options["word"]]
        found = self._cast(node, element, numbers.divided(dividend, divisor, format))
        if (defined := unequal(divisor.code, 0)) == 1:
            return found
        self._causes[element].append(choose(defined, 0, 1))
        anything = self.formula.unknown(("void", element), *format.codes)
        return either(defined, found, Number(anything, format.integer - format.width))

    def _compare(self, node: Node, element: Element, first: Number, second: Number) -> Number:
        match node.options["relation"]:
            case "less":
                flag = _is_less(first, second)
            case "at_most":
                flag = choose(_is_less(second, first), 0, 1)
            case _:
                flag = choose(first.differs_from(second), 0, 1)
        if self._has_the_fault(element):
            flag = unequal(flag, self._acts(element, first.minus(second)))
        return Number(int(flag) if isinstance(flag, int) else flag)

    def _select(
        self, node: Node, element: Element, condition: Number, yes: Number, no: Number
    ) -> Number:
        flag = unequal(condition.code, 0)
        return either(unequal(flag, self._acts(element, Number(flag))), yes, no)

    def _leading_one(self, node: Node, element: Element, value: Number) -> Number:
        size, place = abs(value.code), node.options["zero"]
        for bit in range(ends(size)[1].bit_length()):
            place = choose(size < 1 << bit, place, bit + value.exponent)
        return Number(place - self._acts(element, value._replace(code=size)))

    def _shift(self, node: Node, element: Element, value: Number, amount: Number) -> Number:
        places = clamped(amount.floor(), node.options["least"], node.options["most"])
        first, last = ends(places)
        shifted = [Number(value.code, value.exponent + it) for it in range(first, last + 1)]
        found = _picked(places, first, shifted)
        doubled = Number(found.code, found.exponent + 1)
        return either(self._acts(element, Number(amount.floor())), doubled, found)

    def _has_the_fault(self, element: Element) -> bool:
        return element.faulty and element.node == self._bin.node

    def _acts(self, element: Element, deciding: Number) -> Whole:
        """A flag for whether a node that chooses makes its mistake."""
        if not self._has_the_fault(element):
            return 0
        acts = deciding.is_between(self._bin.corner.low, self._bin.corner.high)
        self._causes[element].append(acts)
        return acts


def _is_less(first: Number, second: Number) -> Whole:
    left, right, _ = aligned(first, second)
    return left < right


def _picked(index: Whole, first: int, choices: Sequence[Number]) -> Number:
    """The first choice is that for an index of `first`."""
    if len(choices) == 1:
        return choices[0]
    half = len(choices) // 2
    lower, upper = (
        _picked(index, first, choices[:half]),
        _picked(index, first + half, choices[half:]),
    )
    return either(index < first + half, lower, upper)
