"""Trying designs on runs, and remembering how each came out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fixloop.compiler.record import Floats
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.sizing.design import Design
from fixloop.studies.held import Held
from fixloop.studies.plan import Plan, outline
from fixloop.studies.runner import Trial
from fixloop.studies.study import Cell
from fixloop.studies.verdicts import Evidence
from fixloop.sweeps.workers import Workers

_KEPT_BYTES = 4 << 20


@dataclass(frozen=True)
class Outcome:
    """How one design did on one case. The engine may have refused the design outright."""

    case: "Case"
    evidence: Evidence | None = None
    overflows: dict[str, list[int]] | None = None
    held: Held | None = None
    refusal: str | None = None
    idle: bool = False
    """Float must learn to meet the target, but this design gained nothing by learning. Narrow
    words can hide a drift by saturating, and would then pass with no way to learn at all."""

    @property
    def passed(self) -> bool:
        return self.evidence is not None and self.evidence.verdict == "recovered" and not self.idle

    @property
    def error(self) -> float:
        """The final error as a share of the target's variance."""
        if self.evidence is None or self.evidence.stopped:
            return float("inf")
        return self.evidence.error / self.evidence.variance


class Case:
    """One setting and one seed. Its pre-training serves every design, and so do its data if they
    are small enough to keep for a hundred seeds; larger ones are drawn again for each run."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell.but({"precision": "float"})
        self._plan: Plan | None = None
        self._theta: Floats | None = None

    def outline(self, design: Design | None) -> tuple[Loop, int]:
        """The loop under this design, and the number of steps."""
        own = {"precision": design.precision} if design else {}
        return outline(self.cell.recipe.model_copy(update=own), self.cell.file)

    def plan(self, loop: Loop) -> Plan:
        plan = self._plan or self.cell.plan()
        if self._theta is None:
            self._theta = plan.theta
        if self.cell.file or plan.data.stream.x.nbytes + plan.data.stream.y.nbytes <= _KEPT_BYTES:
            self._plan = plan
        return plan.under(loop, self._theta)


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
        try:
            trial = Trial(case.plan(case.outline(design)[0]), Learner, None)
        except InputError as error:
            if design is None:  # a fault of the study, not of a design
                raise
            return Outcome(case, refusal=str(error))
        trial.learn(self._pool.tick)
        evidence = trial.evidence()
        outcome = Outcome(case, evidence, trial.learner.overflows, trial.aftermath().held)
        if design and outcome.passed and evidence.error >= evidence.error_at_drift:
            return replace(outcome, idle=self._needs_learning(case))
        return outcome

    def _needs_learning(self, case: Case) -> bool:
        in_float = (self._outcomes.get((None, case)) or self._run(None, case)).evidence
        return in_float is not None and not in_float.met_target_at_drift
