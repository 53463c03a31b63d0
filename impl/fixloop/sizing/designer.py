"""From the cases to a design: the cheapest that passes, and then its guard bits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from fixloop.errors import InputError
from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import Format
from fixloop.sizing import remarks
from fixloop.sizing.bench import Bench
from fixloop.sizing.bounds import numbers_of
from fixloop.sizing.cases import Case
from fixloop.sizing.causes import LostBit, lost_bit
from fixloop.sizing.constraints import Constraints
from fixloop.sizing.design import SIDES, Design
from fixloop.sizing.floors import coefficient_floors, data_floors, rate_floors
from fixloop.sizing.judging import CLEAR, EASY
from fixloop.sizing.pricing import Pricing
from fixloop.sizing.roles import in_fixed_point, purposes
from fixloop.sizing.scope import Scope
from fixloop.sizing.search import Search

_MARGINAL = 0.9


class NoDesign(Exception):
    """Its message says why none was found."""


@dataclass(frozen=True)
class Proposal:
    narrowest: Design
    lost_bits: list[LostBit]
    design: Design
    cases: list[Case]
    """All that `design` has passed."""
    remarks: list[str]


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
        constraints: Constraints,
        on_try: Callable[[], None],
    ) -> None:
        loop = in_fixed_point(scope.loop)
        self._bench, self._roles, self._own = bench, purposes(loop), scope.cases
        rates = {cell.recipe.learning_rate for cell in scope.settings}
        floors = data_floors(self._roles, data_cases) | rate_floors(self._roles, rates, modes)
        floors |= coefficient_floors(self._roles, loop, modes)
        self.wide = Design.wide(loop, modes.rounding, modes.overflow)
        self._narrowest = self._start = self.wide.pinning(constraints.pins)
        self._constraints = constraints
        self._widest = self._narrowest.at_least(floors).widened(ENGINE_WIDTH // 4, ENGINE_WIDTH)
        self.pricing = Pricing(loop, numbers_of(scope.loop), floors, constraints)
        self._search = Search(bench, self._widest, on_try, floors, self.pricing.price)
        fair = self._within(_MARGINAL, cases)
        erratic = bench.erratic([case for case in fair if case not in self._own])
        self._cases = [case for case in fair if case not in erratic]
        self._clear = self._within(CLEAR, self._cases)
        self.remarks = list(remarks.on_erratic(erratic, len(cases)))
        self.remarks += remarks.on_pins(constraints.pins, floors)

    def insist_on(self, failed: Sequence[Case]) -> None:
        """Only a failure far from float's result shows that the narrowest design lacks a bit."""
        self._cases += failed
        self._clear += self._within(EASY, failed)

    def propose(self, guard: int) -> Proposal:
        """Raises NoDesign."""
        self.pricing.guard = guard
        if self._widest.pinned:
            self._check_pins()
        while (proposal := self._proposal()) is None:
            others = [case for case in self._cases if case not in self._own]
            if not (fragile := self._bench.failures(self._widest, others)):
                raise NoDesign(remarks.nothing_passes(self._widest))
            self.remarks.append(remarks.fragile(fragile, self._widest))
            self._cases = [case for case in self._cases if case not in fragile]
            self._clear = [case for case in self._clear if case not in fragile]
        return proposal

    def _check_pins(self) -> None:
        for attempt in self._bench.attempts(self._widest, self._own):
            if attempt.refusal:
                raise InputError(f"size.pin: {attempt.refusal.removeprefix('precision: ')}")

    def _proposal(self) -> Proposal | None:
        narrowest = self._cheapest() if self._clear else None
        design = narrowest and self._to_build(narrowest)
        if narrowest is None or design is None:
            return None
        notes = list(remarks.on_guard_bits(self.pricing.guarded(narrowest), design))
        notes += remarks.on_idle_controller(narrowest, self._roles)
        return Proposal(narrowest, self._lost_bits(narrowest), design, [*self._cases], notes)

    def _cheapest(self) -> Design | None:
        """Whole roles are narrowed first, which takes fewer runs, and then single layers."""
        search, clear = self._search, self._clear
        found = search.find(clear, self._narrowest)
        if found and (split := self.pricing.split_where_it_pays(found)) != found:
            found = search.find(clear, split)
        if found is None:
            return None
        # A repair after a failed round is not traded away, but may have to fit the widths again.
        trades = self._narrowest == self._start or self._constraints.widths
        self._narrowest = search.cheapened(clear, found) if trades else found
        return self._narrowest

    def _to_build(self, narrowest: Design) -> Design | None:
        """Guard bits and padding change how runs round, so the result is tried again."""
        constraints, tried = self._constraints, None
        design: Design | None = constraints.trimmed(self.pricing.guarded(narrowest), narrowest)
        while design and design != tried:
            if excesses := constraints.excesses(design):
                raise NoDesign(remarks.too_wide(design, excesses))
            tried = constraints.padded(design)
            design = self._search.widen(self._cases, tried)
        return design

    def _lost_bits(self, design: Design) -> list[LostBit]:
        """For each role and side, of the layer that is longest there."""
        longest = {end[:2]: end for end in sorted(design.ends(), key=design.length)}
        ends = (longest[it] for it in product(self._roles, SIDES) if it in longest)
        search = self._search
        return [lost_bit(self._bench, design, end, self._roles[end.role], search) for end in ends]

    def _within(self, share: float, cases: Sequence[Case]) -> list[Case]:
        """An excerpt's allowance is set by float's error, so it always leaves room."""
        return [
            it.case
            for it in self._bench.attempts(None, cases)
            if it.passed and (it.strain < share or it.case.excerpt or it.case in self._own)
        ]
