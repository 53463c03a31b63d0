"""The cases that a design is searched on, and the independent ones that it is confirmed on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

import numpy as np

from fixloop.sizing.bench import Bench
from fixloop.sizing.cases import Case, Excerpt, Start, start_of, varied, with_fresh_data
from fixloop.sizing.conditions import (
    AS_GIVEN,
    RELEARNING,
    Condition,
    drawn_condition,
    search_conditions,
)
from fixloop.sizing.scope import Scope
from fixloop.sizing.stretches import cut
from fixloop.studies.cell import Cell

_WHOLE_FILE_SEEDS = 40


@dataclass(frozen=True)
class Examination:
    """What one confirmation runs."""

    trials: dict[str, list[Case]]
    """Each is independent of the search and of the others, and fails if any of its cases does."""
    checks: list[Case] = field(default_factory=list)
    """These must pass too, but share data with the search, so they count for nothing."""


class Generated:
    """Each seed draws its own data, so there is no end of independent runs."""

    unit = "fresh seeds"

    def __init__(self, scope: Scope, unused_seeds: Iterator[int]) -> None:
        self._scope, self._unused = scope, unused_seeds
        self._settings = {with_fresh_data(cell): cell for cell in scope.settings}

    def search_cases(self, further_seeds: int) -> list[Case]:
        starts = [case.start for case in self._scope.cases] + self._starts(further_seeds)
        own = {case.start: case for case in self._scope.cases}
        cases = [it for start in starts for it in varied(start, _conditions(self._scope, start))]
        return [own.get(it.start, it) if it.is_as_given else it for it in cases]

    def data_cases(self, searched: Sequence[Case]) -> list[Case]:
        return [case for case in searched if case.condition.length == 1]

    def examination(self, seeds: int) -> Examination:
        trials: dict[str, list[Case]] = {}
        for start in self._starts(seeds):
            cases = varied(start, [AS_GIVEN, drawn_condition(start.cell.seed)])
            trials.setdefault(f"seed {start.cell.seed}", []).extend(cases)
        return Examination(trials)

    def _starts(self, count: int) -> list[Start]:
        seeds = list(islice(self._unused, count))
        return [
            start_of(cell, seed, is_altered=cell is not own)
            for seed in seeds
            for cell, own in self._settings.items()
        ]


class Recorded:
    """A seed changes at most the starting θ. Only other rows of the file are independent."""

    unit = "unseen stretches"

    def __init__(self, scope: Scope, unused_seeds: Iterator[int], bench: Bench) -> None:
        self._scope, self._unused, self._bench = scope, unused_seeds, bench
        self._own = {
            setting: [case for case in scope.cases if case.start.cell.axes == setting.axes]
            for setting in scope.settings
        }
        self._cuts = {it: cut(bench.attempts(None, cases)) for it, cases in self._own.items()}
        self._examination: Examination | None = None
        self._repeats: set[Start] = set()

    def search_cases(self, further_seeds: int) -> list[Case]:
        seeds, cases = list(islice(self._unused, further_seeds)), []
        for setting, stretches in self._cuts.items():
            starts = self._starts(setting, seeds)
            for start in starts:
                cases += self._varied(start, stretches.spliced)
            count = max(len(stretches.searched), 2 * len(starts))
            cases += self._paired(list(islice(cycle(stretches.searched), count)), starts)
        return cases

    def data_cases(self, searched: Sequence[Case]) -> list[Case]:
        """The words must hold every row of the file, the unseen ones too."""
        starts = [cases[0].start for cases in self._own.values()]
        whole = [it for start in starts for it in varied(start, search_conditions(start.cell.seed))]
        return self._bench.passes(None, whole)

    def examination(self, seeds: int) -> Examination:
        """The same in every round: there are no other rows."""
        self._examination = self._examination or self._new_examination(seeds)
        return self._examination

    def _new_examination(self, count: int) -> Examination:
        seeds = list(islice(self._unused, min(count, _WHOLE_FILE_SEEDS)))
        examination = Examination({})
        for setting, stretches in self._cuts.items():
            starts = self._starts(setting, seeds)
            for number, case in enumerate(self._paired(stretches.unseen, starts[::-1])):
                examination.trials.setdefault(f"stretch {number + 1}", []).append(case)
            for start in starts:
                examination.checks.extend(self._varied(start))
        return examination

    def _starts(self, setting: Cell, seeds: Sequence[int]) -> list[Start]:
        """The study's own, and those of these seeds."""
        starts = [case.start for case in self._own[setting]]
        starts += [start_of(setting, seed) for seed in seeds]
        self._repeats.update(it for it in starts[1:] if _is_alike(it, starts[0]))
        return starts

    def _varied(self, start: Start, excerpt: Excerpt | None = None) -> list[Case]:
        conditions = _conditions(self._scope, start)
        return varied(start, [self._made_new(it, start) for it in conditions], excerpt)

    def _paired(self, stretches: Sequence[Excerpt], starts: Sequence[Start]) -> list[Case]:
        """One short run on each stretch, with the starts in turn."""
        cases = []
        for number, (stretch, start) in enumerate(zip(stretches, cycle(starts))):
            condition = Condition(drawn_condition(start.cell.seed + number).strength)
            cases += varied(start, [self._made_new(condition, start)], stretch)
        return cases

    def _made_new(self, condition: Condition, start: Start) -> Condition:
        """Where all seeds start alike they would repeat one run, so all but one are disturbed."""
        return replace(condition, disturbed=True) if start in self._repeats else condition


Material = Generated | Recorded


def _is_alike(start: Start, other: Start) -> bool:
    return bool(np.linalg.norm(start.theta - other.theta) <= np.linalg.norm(other.theta) / 100)


def _conditions(scope: Scope, start: Start) -> list[Condition]:
    return search_conditions(start.cell.seed) + [RELEARNING] * (not scope.needs_learning)
