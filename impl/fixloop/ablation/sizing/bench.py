"""Trying designs on runs, and remembering how each came out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fixloop.ablation.plan import Plan
from fixloop.ablation.runner import Trial
from fixloop.ablation.sizing.design import Design
from fixloop.ablation.study import Cell
from fixloop.ablation.verdicts import Evidence
from fixloop.ablation.workers import Workers
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.reporting.held import Held


@dataclass(frozen=True)
class Outcome:
    """How one design did on one case. The engine may have refused the design outright."""

    case: "Case"
    evidence: Evidence | None = None
    overflows: dict[str, list[int]] | None = None
    held: Held | None = None
    refusal: str | None = None

    @property
    def passed(self) -> bool:
        return self.evidence is not None and self.evidence.verdict == "recovered"

    @property
    def error(self) -> float:
        """The final error as a share of the target's variance."""
        if self.evidence is None or self.evidence.stopped:
            return float("inf")
        return self.evidence.error / self.evidence.variance


@dataclass(frozen=True, eq=False)
class Case:
    """One setting and one seed. Its data and pre-training serve every design."""

    cell: Cell

    @cached_property
    def plan(self) -> Plan:
        return self.cell.but({"precision": "float"}).plan()

    def loop(self, design: Design | None) -> Loop:
        own: dict[str, Any] = {"controller": self.cell.recipe.controller}
        own["precision"] = design.formats if design else "float"
        return Loop.build(**self.plan.loop.as_dict() | own)

    def planned(self, loop: Loop) -> Plan:
        plan = replace(self.plan, loop=loop)
        vars(plan).update(theta=self.plan.theta, held_out=self.plan.held_out)  # their caches
        return plan


class Bench:
    """Runs designs on cases, each pair at most once. The design None is float."""

    def __init__(self, pool: Workers, wave: int) -> None:
        self._pool, self._wave = pool, wave
        self._outcomes: dict[tuple[Design | None, Case], Outcome] = {}

    @property
    def runs(self) -> int:
        return len(self._outcomes)

    def outcomes(self, design: Design | None, cases: Sequence[Case]) -> list[Outcome]:
        new = [case for case in cases if (design, case) not in self._outcomes]
        for outcome in self._pool.executor.map(lambda case: self._run(design, case), new):
            self._outcomes[design, outcome.case] = outcome
        return [self._outcomes[design, case] for case in cases]

    def first_failure(self, design: Design, cases: Sequence[Case]) -> Case | None:
        """The same for any number of workers, though more of them run further ahead."""
        return next((it.case for it in self._in_waves(design, cases) if not it.passed), None)

    def hardest_first(self, design: Design, cases: Sequence[Case]) -> list[Case]:
        def ease(outcome: Outcome) -> tuple[bool, float]:
            return outcome.passed, -outcome.error / outcome.case.cell.recipe.error_target

        return [outcome.case for outcome in sorted(self.outcomes(design, cases), key=ease)]

    def failures(self, design: Design | None, cases: Sequence[Case]) -> list[Case]:
        return [outcome.case for outcome in self.outcomes(design, cases) if not outcome.passed]

    def _in_waves(self, design: Design, cases: Sequence[Case]) -> Iterator[Outcome]:
        for start in range(0, len(cases), self._wave):
            yield from self.outcomes(design, cases[start : start + self._wave])

    def _run(self, design: Design | None, case: Case) -> Outcome:
        plan = case.plan  # a fault in the study itself is no refusal of the design
        try:
            loop = case.loop(design) if design else plan.loop
            trial = Trial(case.planned(loop), Learner, None)
        except InputError as error:
            if design is None:
                raise
            return Outcome(case, refusal=str(error))
        trial.learn(self._pool.tick)
        return Outcome(case, trial.evidence(), trial.learner.overflows, trial.aftermath().held)
