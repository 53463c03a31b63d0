"""Which steps of which runs to compare, when the oracle cannot afford them all.

Work is counted in the oracle's multiply-accumulates and never timed, so a sample is the same on
every machine.
"""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from fixloop.diffing.oracle_engine import is_hand_written
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.studies.cell import Cell
from fixloop.studies.plan import outline
from fixloop.studies.study import Study

BUDGET = 9_000_000
LEAST_STEPS = 4
MOST_RUNS = 500
_ENGINE_SPEEDUP = 1000
_PROGRAM_SLOWDOWN = 8  # of the exact evaluator of programs, against the hand-written oracle
_SHARE_FOR_BREADTH = 0.65
_SHARE_FOR_HESSIANS = 0.2


@dataclass(frozen=True)
class Sample:
    """The steps of one run that are compared."""

    cell: Cell
    stretches: tuple[range, ...]
    hessian_step: int | None = None

    @property
    def steps(self) -> int:
        return sum(map(len, self.stretches))


@dataclass(frozen=True)
class _Candidate:
    cell: Cell
    loop: Loop
    steps: int

    @cached_property
    def step_work(self) -> int:
        return self._operations * (1 if is_hand_written(self.loop) else _PROGRAM_SLOWDOWN)

    @property
    def _operations(self) -> int:
        """MACs and casts for each sample; updates and logs cost about ten samples more."""
        sample = 2 * self.loop.parameter_count + 3 * sum(self.loop.layers)
        return (self.loop.batch + 10) * sample + 150 * len(self.loop.layers)

    @property
    def engine_work(self) -> int:
        return self.steps * self._operations // _ENGINE_SPEEDUP

    @property
    def least_work(self) -> int:
        return self.engine_work + min(LEAST_STEPS, self.steps) * self.step_work

    @property
    def hessian_work(self) -> float:
        loop = self.loop
        if not (loop.is_relu_network and loop.has_known_hessian and is_hand_written(loop)):
            return math.inf
        count = self.loop.parameter_count
        rows = self.loop.batch * self.loop.layers[-1]
        return rows * count * (count + 200) // 10 + count**3 // 4

    @property
    def onset(self) -> int:
        return min((drift.step for drift in self.cell.recipe.drift), default=self.steps // 2)

    def sample(self, stretches: tuple[range, ...], hessian: bool) -> Sample:
        """A Hessian costs many steps, so a run has one at most: its first after the drift."""
        later = (max(part.start, self.onset) for part in stretches if part.stop > self.onset)
        return Sample(self.cell, stretches, next(later, stretches[0].start) if hessian else None)


def _candidate(cell: Cell) -> _Candidate:
    return _Candidate(cell, *outline(cell.recipe, cell.file))


def stretches(steps: int, onset: int, count: int) -> tuple[range, ...]:
    """`count` steps: a quarter at the start, half from the drift on, and a quarter at the end."""
    if count >= steps:
        return (range(steps),)
    edge = count // 4
    middle = count - 2 * edge
    start = min(max(onset, edge), steps - edge - middle)
    parts = range(edge), range(start, start + middle), range(steps - edge, steps)
    return tuple(part for part in parts if part)


def one_step(study: Study, step: int) -> list[Sample]:
    samples = []
    for run in map(_candidate, study.cells()):
        if step >= run.steps:
            raise InputError(f"--step is {step}, but {run.cell.name} ends at step {run.steps - 1}")
        samples.append(run.sample((range(step, step + 1),), run.hessian_work <= BUDGET))
    return samples


def every_step(study: Study) -> list[Sample]:
    runs = map(_candidate, study.cells_in_working_order())
    return [run.sample((range(run.steps),), run.hessian_work <= BUDGET) for run in runs]


def within_budget(study: Study, budget: float = BUDGET) -> list[Sample]:
    """As many different runs as fit, then as many steps of each. A small study is taken whole."""
    candidates = map(_candidate, islice(_most_varied_first(study), MOST_RUNS))
    runs = _admitted(candidates, _SHARE_FOR_BREADTH * budget)
    counts = _step_counts(runs, budget)
    spare, samples = _SHARE_FOR_HESSIANS * budget, []
    for run in runs:
        hessian = run.hessian_work <= min(spare, _SHARE_FOR_HESSIANS * budget / 4)
        spare -= run.hessian_work if hessian else 0
        samples.append(run.sample(stretches(run.steps, run.onset, counts[run.cell.name]), hessian))
    # Runs of one seed share their data and pre-training.
    return sorted(samples, key=lambda sample: (sample.cell.seed, sample.cell.name))


def _most_varied_first(study: Study) -> Iterator[Cell]:
    """Every value of every axis, then every combination of them, and only then further seeds."""
    cells = list(study.cells())
    random.Random(0).shuffle(cells)
    unique = {cell.name: cell for cell in (*study.samples(), *cells)}
    seen: Counter[str] = Counter()
    rank = {}
    for name, cell in unique.items():
        seen[str(cell.axes)] += 1
        rank[name] = seen[str(cell.axes)]
    return (unique[name] for name in sorted(rank, key=rank.__getitem__))


def _admitted(candidates: Iterable[_Candidate], budget: float) -> list[_Candidate]:
    """The first run always; the others while their least sample fits."""
    runs: list[_Candidate] = []
    for run in candidates:
        if run.least_work <= budget or not runs:
            runs.append(run)
            budget -= run.least_work
    return runs


def _step_counts(runs: list[_Candidate], budget: float) -> dict[str, int]:
    """Each run has its least sample, and an equal share of what short runs leave over."""
    budget -= sum(run.least_work for run in runs)
    counts = {}
    for done, run in enumerate(sorted(runs, key=lambda run: run.steps * run.step_work)):
        least = min(LEAST_STEPS, run.steps)
        extra = min(int(max(budget, 0) / (len(runs) - done) / run.step_work), run.steps - least)
        counts[run.cell.name] = least + extra
        budget -= extra * run.step_work
    return counts
