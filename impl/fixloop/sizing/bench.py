"""Trying designs on cases, and remembering how each came out."""

from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import closing
from math import inf
from typing import Any

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.sizing.cases import Case
from fixloop.sizing.design import Design
from fixloop.sizing.judging import Attempt, is_erratic, judged
from fixloop.sweeps.workers import Workers

_NUDGE = 1.01
_KEPT_LOOPS = 64
_Pair = tuple[Design | None, Case]


class Bench:
    """Runs designs on cases, each pair at most once. The design None is float."""

    def __init__(self, pool: Workers, workers: int) -> None:
        self._pool, self._workers = pool, workers
        self._attempts: dict[str | None, dict[Case, Attempt]] = {}
        self._extra_runs = 0
        self._loops: dict[Hashable, Loop] = {}

    @property
    def runs(self) -> int:
        return sum(map(len, self._attempts.values())) + self._extra_runs

    def attempts(self, design: Design | None, cases: Sequence[Case]) -> list[Attempt]:
        return list(self._in_turn([(design, case) for case in cases]))

    def examined(self, design: Design | None, cases: Sequence[Case]) -> list[Attempt]:
        """The same attempts, made with all the evidence for a verdict."""
        known = self._known(design)
        found = list(self._map([(design, case) for case in cases], in_full=True))
        self._extra_runs += sum(case in known for case in cases)
        known.update(zip(cases, found, strict=True))
        return found

    def first_failure(self, design: Design, cases: Sequence[Case]) -> Case | None:
        with closing(self._in_turn([(design, case) for case in cases])) as attempts:
            return next((it.case for it in attempts if not it.passed), None)

    def strains(self, designs: Sequence[Design], case: Case) -> list[float]:
        return [it.strain for it in self._in_turn([(design, case) for design in designs])]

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
        nudged = list(self._map([(None, case) for case in cases], rate_factor=_NUDGE))
        self._extra_runs += len(cases)
        pairs = zip(self.attempts(None, cases), nudged, strict=True)
        return [in_float.case for in_float, other in pairs if is_erratic(in_float, other)]

    def _known(self, design: Design | None) -> dict[Case, Attempt]:
        return self._attempts.setdefault(design.key if design else None, {})

    def _in_turn(self, pairs: Sequence[_Pair]) -> Generator[Attempt]:
        """Workers run ahead. What is not asked for is dropped, so their number changes nothing."""
        new = {
            (design and design.key, case): (design, case)
            for design, case in pairs
            if case not in self._known(design)
        }
        if beside_float := [case for design, case in new.values() if design]:
            self.attempts(None, beside_float)
        made = self._map([*new.values()])
        for design, case in pairs:
            if case not in (known := self._known(design)):
                known[case] = next(made)
            yield known[case]

    def _map(self, pairs: Sequence[_Pair], **how: Any) -> Iterator[Attempt]:
        """Handing a lone run or brief ones to other threads would only add to their time."""
        is_shared = min(len(pairs), self._workers) > 1 and not pairs[0][1].is_brief
        in_turn = self._pool.executor.map if is_shared else map
        return in_turn(lambda pair: self._run(*pair, **how), pairs)

    def _loop(self, design: Design | None, case: Case, rate_factor: float) -> Loop:
        """All cases of a setting share it. Only the last few are kept."""
        key = design and design.key, tuple(case.start.cell.axes.values()), rate_factor
        if (loop := self._loops.get(key)) is None:
            if len(self._loops) >= _KEPT_LOOPS:
                self._loops.clear()
            precision = design.precision if design else "float"
            loop = self._loops[key] = case.start.outline(precision, rate_factor)[0]
        return loop

    def _run(
        self, design: Design | None, case: Case, rate_factor: float = 1, *, in_full: bool = False
    ) -> Attempt:
        try:
            trial = case.run(
                self._loop(design, case, rate_factor), self._pool.tick, in_full=in_full
            )
        except InputError as error:
            if design is None and case.excerpt is None:  # a fault of the study
                raise
            return Attempt(case, inf, False, refusal=str(error))
        in_float = self._attempts[None][case].evidence if design else None
        return judged(case, trial, in_float)
