"""Proves that a fault changes no traced tensor and no state in one step from any state (CHECK-3).

By induction it then never shows. The proof follows the fault's effect from node to node, and asks
the solver whether it can get that far. What lies further back is an unknown within its bounds,
which allows all that can really happen and more.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.bounds import Analysis, leading_one
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.solving.circuit import Circuit, Element
from fixloop.firmware.checking.solving.gates import MIXING, Gates
from fixloop.firmware.checking.solving.numbers import Number
from fixloop.firmware.checking.solving.solver import Solver
from fixloop.firmware.checking.solving.terms import Formula, Term, TooHard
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

    def barriers(self, bins: Sequence[Bin], most_work: int, depth: int) -> list[int] | None:
        """The nodes at which the joint effect of these faults, all of one node, is proved to end.

        `most_work` is for each question. A `depth` of 0 tries only the simplest, and each further
        one looks further back and further on.
        """
        origin, nodes = bins[0].node, self._model.program.nodes
        if self._no_product_changes(bins, most_work):
            return [origin]
        spoilt, found, gates_passed = set[int](), [], dict[int, int]()
        for at in range(origin, len(nodes)):
            if at != origin and spoilt.isdisjoint(nodes[at].operands):
                continue
            spoilt.add(at)
            before = max((gates_passed[it] for it in nodes[at].operands if it in spoilt), default=0)
            gates_passed[at] = before + (at != origin and nodes[at].op in MIXING)
            if gates_passed[at] > depth // 2 or len(spoilt) > _MOST_SPOILT:
                return None
            work = most_work if at in self._gates.all or depth else most_work // 8
            asked = at == origin or at in self._gates.all or (depth and nodes[at].op in CASTING)
            if asked and any(
                self._is_unchanged(at, bins, spoilt, it, work) for it in _DETAILS[: 2 + depth]
            ):
                spoilt.remove(at)
                found.append(at)
            elif at in self._gates.ends:
                return None
        return found

    def _no_product_changes(self, bins: Sequence[Bin], most_work: int) -> bool:
        """One product stands for all of a sum, and is far less work."""
        if any(it.part != "product" for it in bins):
            return False
        spoilt = {bins[0].node}
        window = _Window(self._model, self._analysis, Formula(_MOST_TERMS), bins, spoilt)
        window.computed = self._behind(spoilt, 0)
        element = Element(bins[0].node, "row", "column")
        try:
            right, wrong = (window.term(element._replace(faulty=it), "k") for it in (False, True))
        except TooHard:
            return False
        return self._solver.ask(right.differs_from(wrong), most_work).impossible

    def _is_unchanged(
        self, at: int, bins: Sequence[Bin], spoilt: set[int], detail: _Detail, most_work: int
    ) -> bool:
        formula = Formula(_MOST_TERMS, detail.free_products)
        window = _Window(self._model, self._analysis, formula, bins, spoilt)
        window.computed = self._behind(spoilt, detail.sums_back)
        try:
            changed = window.difference(Element(at, "row", "column"))
        except TooHard:
            return False
        return self._solver.ask(changed, most_work).impossible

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
