"""From the cases to a design: the narrowest that passes, and then its guard bits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import Format
from fixloop.sizing import remarks
from fixloop.sizing.bench import Bench
from fixloop.sizing.cases import Case
from fixloop.sizing.causes import LostBit, lost_bit
from fixloop.sizing.design import SIDES, Design, End
from fixloop.sizing.floors import coefficient_floors, data_floors, rate_floors
from fixloop.sizing.guards import guarded
from fixloop.sizing.judging import CLEAR
from fixloop.sizing.roles import in_fixed_point, purposes
from fixloop.sizing.scope import Scope
from fixloop.sizing.search import Search

_MARGINAL = 0.9


@dataclass(frozen=True)
class Proposal:
    narrowest: Design
    lost_bits: list[LostBit]
    design: Design
    cases: list[Case]
    """All that `design` has passed."""


class Designer:
    """The narrowest design is found on the cases that float passes clearly.

    With its guard bits it must pass the closer ones too, and is widened until it does.
    """

    def __init__(
        self,
        bench: Bench,
        scope: Scope,
        cases: Sequence[Case],
        data_cases: Sequence[Case],
        modes: Format,
        on_try: Callable[[], None],
    ) -> None:
        loops = (case.start.outline()[0] for case in scope.cases)
        loop = in_fixed_point(max(loops, key=lambda loop: len(loop.roles)))
        self._bench, self._roles, self._own = bench, purposes(loop), scope.cases
        rates = {cell.recipe.learning_rate for cell in scope.settings}
        floors = data_floors(self._roles, data_cases) | rate_floors(self._roles, rates, modes)
        floors |= coefficient_floors(self._roles, loop, modes)
        self.wide = self._narrowest = Design.wide(loop, modes.rounding, modes.overflow)
        self._widest = self.wide.at_least(floors).widened(ENGINE_WIDTH // 4, ENGINE_WIDTH)
        self._search = Search(bench, self._widest, on_try, floors)
        fair = self._within(_MARGINAL, cases)
        erratic = bench.erratic([case for case in fair if case not in self._own])
        self._cases = [case for case in fair if case not in erratic]
        self._clear = self._within(CLEAR, self._cases)
        self.remarks = list(remarks.on_erratic(erratic, len(cases)))

    def insist_on(self, failed: Sequence[Case]) -> None:
        """Only a failure far from float's result shows that the narrowest design lacks a bit."""
        self._cases += failed
        self._clear += self._within(CLEAR / 2, failed)

    def propose(self, guard: int) -> Proposal | None:
        """None if even the widest words fail one of the study's own runs."""
        while (proposal := self._proposal(guard)) is None:
            others = [case for case in self._cases if case not in self._own]
            if not (fragile := self._bench.failures(self._widest, others)):
                return None
            self.remarks.append(remarks.fragile(fragile))
            self._cases = [case for case in self._cases if case not in fragile]
            self._clear = [case for case in self._clear if case not in fragile]
        return proposal

    def _proposal(self, guard: int) -> Proposal | None:
        search, clear = self._search, self._clear
        narrowest = search.find(clear, self._narrowest) if clear else None
        if narrowest is None:
            return None
        self._narrowest = narrowest
        design = search.widen(self._cases, guarded(narrowest, self._roles, search.floors, guard))
        if design is None:
            return None
        return Proposal(narrowest, self._lost_bits(narrowest), design, [*self._cases])

    def _lost_bits(self, design: Design) -> list[LostBit]:
        search = self._search
        ends = (End(role, side) for role in self._roles for side in SIDES)
        return [lost_bit(self._bench, design, end, self._roles[end.role], search) for end in ends]

    def _within(self, share: float, cases: Sequence[Case]) -> list[Case]:
        """An excerpt's allowance is set by float's error, so it always leaves room."""
        return [
            it.case
            for it in self._bench.attempts(None, cases)
            if it.passed and (it.strain < share or it.case.excerpt or it.case in self._own)
        ]
