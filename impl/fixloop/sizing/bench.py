"""Trying designs on cases, and remembering how each came out."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

from fixloop.sizing.cases import Case
from fixloop.sizing.design import Design
from fixloop.sizing.judging import Attempt, is_erratic
from fixloop.sizing.runner import Order
from fixloop.sizing.sharing import Attempts

_NUDGE = 1.01
_Pair = tuple[Design | None, Case]


class Bench:
    """Runs designs on cases, each pair at most once. The design None is float."""

    def __init__(self, make: Attempts) -> None:
        self._make = make
        self._attempts: dict[str | None, dict[Case, Attempt]] = {}
        self._extra_runs = 0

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
        """Only what is asked for is noted, so the number of workers changes nothing."""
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
        in_float = self._known(None)
        return self._make(
            [Order(it, case, in_float[case].evidence if it else None, **how) for it, case in pairs]
        )
