"""Trying designs on cases, and remembering how each came out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.program.program import Program
from fixloop.sizing.cases import Case
from fixloop.sizing.design import Design
from fixloop.sizing.judging import Attempt, is_erratic, judged
from fixloop.sizing.roles import purposes
from fixloop.sweeps.workers import Workers

_NUDGE = 1.01


class Bench:
    """Runs designs on cases, each pair at most once. The design None is float."""

    def __init__(self, pool: Workers, wave: int) -> None:
        self._pool, self._wave = pool, wave
        self._attempts: dict[str | None, dict[Case, Attempt]] = {}
        self._extra_runs = 0
        self._counters: dict[Program, list[str]] = {}

    @property
    def runs(self) -> int:
        return sum(map(len, self._attempts.values())) + self._extra_runs

    def attempts(self, design: Design | None, cases: Sequence[Case]) -> list[Attempt]:
        known = self._attempts.setdefault(design.key if design else None, {})
        new = [case for case in cases if case not in known]
        if design and not self._attempts.get(None, {}).keys() >= set(new):
            self.attempts(None, new)  # a design is judged beside float
        for attempt in self._pool.executor.map(lambda case: self._run(design, case), new):
            known[attempt.case] = attempt
        return [known[case] for case in cases]

    def examined(self, design: Design | None, cases: Sequence[Case]) -> list[Attempt]:
        """The same attempts, made with all the evidence for a verdict."""
        known = self._attempts.setdefault(design.key if design else None, {})
        found = list(self._pool.executor.map(lambda it: self._run(design, it, in_full=True), cases))
        self._extra_runs += sum(case in known for case in cases)
        known.update(zip(cases, found, strict=True))
        return found

    def first_failure(self, design: Design, cases: Sequence[Case]) -> Case | None:
        """The same for any number of workers, though more of them run further ahead."""
        return next((it.case for it in self._in_waves(design, cases) if not it.passed), None)

    def strain(self, design: Design, case: Case) -> float:
        return self.attempts(design, [case])[0].strain

    def hardest_first(self, design: Design, cases: Sequence[Case]) -> list[Case]:
        """Long runs are dear, so they are left out if a shorter one fails."""
        short = [case for case in cases if case.condition.length == 1]
        tried = short if self.failures(design, short) else cases
        ranked = sorted(self.attempts(design, tried), key=lambda it: (it.passed, -it.strain))
        return [attempt.case for attempt in ranked]

    def failures(self, design: Design | None, cases: Sequence[Case]) -> list[Case]:
        return [attempt.case for attempt in self.attempts(design, cases) if not attempt.passed]

    def passes(self, design: Design | None, cases: Sequence[Case]) -> list[Case]:
        return [attempt.case for attempt in self.attempts(design, cases) if attempt.passed]

    def erratic(self, cases: Sequence[Case]) -> list[Case]:
        """Of these cases, which float passes, those that end quite differently with 1% more η."""
        nudged = self._pool.executor.map(lambda case: self._run(None, case, _NUDGE), cases)
        self._extra_runs += len(cases)
        pairs = zip(self.attempts(None, cases), nudged, strict=True)
        return [in_float.case for in_float, other in pairs if is_erratic(in_float, other)]

    def _in_waves(self, design: Design, cases: Sequence[Case]) -> Iterator[Attempt]:
        for start in range(0, len(cases), self._wave):
            yield from self.attempts(design, cases[start : start + self._wave])

    def _run(
        self, design: Design | None, case: Case, rate_factor: float = 1, *, in_full: bool = False
    ) -> Attempt:
        try:
            loop, _ = case.start.outline(design.precision if design else "float", rate_factor)
            trial = case.run(loop, self._pool.tick, in_full=in_full)
        except InputError as error:
            if design is None and case.excerpt is None:  # a fault of the study
                raise
            return Attempt(case, inf, False, refusal=str(error))
        in_float = self._attempts[None][case].evidence if design else None
        overflows = trial.learner.overflows
        attempt = judged(case, trial.evidence, in_float, overflows)
        # A throttle whose sums saturate acts as a constant rate, which may pass here by luck.
        if design and any(any(overflows[it]) for it in self._control_counters(loop)):
            return replace(attempt, passed=False, strain=max(attempt.strain, 1))
        return attempt

    def _control_counters(self, loop: Loop) -> list[str]:
        if loop.program not in self._counters:
            controlling = (it for it in purposes(loop).values() if it.jobs == {"control"})
            self._counters[loop.program] = [name for it in controlling for name in it.counters]
        return self._counters[loop.program]
