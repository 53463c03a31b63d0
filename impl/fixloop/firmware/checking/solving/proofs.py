"""Proves that a fault changes no traced tensor and no state in one step from any state (CHECK-3).

By induction it then never shows. The proof follows the fault's effect from node to node, and asks
the solver whether it can get that far. What lies further back is an unknown within its bounds,
which allows all that can really happen and more.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.bounds import Analysis, leading_one
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.solving.circuit import Circuit, Element
from fixloop.firmware.checking.solving.gates import MIXING, Gates
from fixloop.firmware.checking.solving.numbers import Number
from fixloop.firmware.checking.solving.solver import Solver
from fixloop.firmware.checking.solving.terms import Formula, Term, TooHard, Whole
from fixloop.program.primitives import CASTING

_MOST_TERMS = 500  # of one question
_MOST_SPOILT, _MOST_NODES_BACK = 60, 12


class _Detail(NamedTuple):
    sums_back: int | None  # how many sums further back are computed; None for no cast at all
    free_products: bool


_DETAILS = (_Detail(None, True), _Detail(0, False), _Detail(1, True), _Detail(1, False))


class Prover:
    def __init__(self, model: Model, solver: Solver) -> None:
        self._model, self._solver, self._analysis = model, solver, Analysis(model)
        self._gates = Gates(model, self._analysis)

    def barriers(self, bin: Bin, most_work: int, depth: int) -> list[int] | None:
        """The nodes at which the effect of the bin's fault is proved to end.

        `most_work` is for each question. A `depth` of 0 asks only the simplest ones, 1 also looks
        further back, and 2 also follows the effect through one sum.
        """
        if bin.part == "product" and self._no_product_changes(bin, most_work):
            return [bin.node]
        nodes, found = self._model.program.nodes, []
        spoilt: dict[
            int, int
        ] = {}  # each node that may change, with the count of sums on the way to it
        for at in range(bin.node, len(nodes)):
            sums = [
                spoilt[it] + (nodes[at].op in MIXING) for it in nodes[at].operands if it in spoilt
            ]
            if sums or at == bin.node:
                spoilt[at] = max(sums, default=0)
                if spoilt[at] > depth // 2 or len(spoilt) > _MOST_SPOILT:
                    return None
                if self._is_unchanged(at, bin, set(spoilt), most_work, depth):
                    del spoilt[at]
                    found.append(at)
                elif at in self._gates.ends:
                    return None
        return found

    def _no_product_changes(self, bin: Bin, most_work: int) -> bool:
        """One product stands for all of a sum, and is far less work."""

        def changed(window: Circuit) -> Whole:
            right, wrong = (
                window.term(Element(bin.node, "row", "column", 0, it), "k") for it in (False, True)
            )
            return right.differs_from(wrong)

        return self._is_impossible(changed, bin, {bin.node}, _Detail(0, False), most_work)

    def _is_unchanged(
        self, at: int, bin: Bin, spoilt: set[int], most_work: int, depth: int
    ) -> bool:
        def changed(window: Circuit) -> Whole:
            return window.difference(Element(at, "row", "column"))

        if at not in self._gates.all:  # so a proof here is only a short cut
            casts = self._model.program.nodes[at].op in CASTING
            if at != bin.node and not (depth and casts):
                return False
            most_work //= 1 if depth else 8
        details = _DETAILS[: 2 + depth]
        return any(self._is_impossible(changed, bin, spoilt, it, most_work) for it in details)

    def _is_impossible(
        self,
        flag: Callable[[Circuit], Whole],
        bin: Bin,
        spoilt: set[int],
        detail: _Detail,
        most_work: int,
    ) -> bool:
        formula = Formula(_MOST_TERMS, detail.free_products)
        window = _Window(self._model, self._analysis, formula, bin, spoilt)
        window.computed = self._behind(spoilt, detail.sums_back)
        try:
            return self._solver.ask(flag(window), most_work).impossible
        except TooHard:
            return False

    def _behind(self, spoilt: set[int], sums: int | None) -> set[int]:
        """These nodes, and those that lead to them through so many sums at most."""
        nodes, found = self._model.program.nodes, dict.fromkeys(spoilt, (0, 0))
        counted = CASTING if sums is None else MIXING
        for at in range(max(spoilt), -1, -1):
            for source in nodes[at].operands if at in found else ():
                distance = found[at][0] + (nodes[source].op in counted), found[at][1] + 1
                if distance[0] <= (sums or 0) and distance[1] <= _MOST_NODES_BACK:
                    found[source] = min(distance, found.get(source, distance))
        return set(found)


class _Window(Circuit):
    computed: set[int]

    def given(self, element: Element) -> Number | None:
        return None if element.node in self.computed else self.stand_in(element)

    def stand_in(self, element: Element) -> Number:
        low, high, grid, _, floating = bounds = self.analysis.of_node[element.node]
        rounded = floating and element.node not in self.model.inputs.values()
        if element.faulty or rounded or not (grid and bounds.is_finite):
            raise TooHard
        code = self.formula.unknown(element, math.ceil(low / grid), math.floor(high / grid))
        return Number(code, leading_one(grid)) if isinstance(code, Term) else Number.of(low)
