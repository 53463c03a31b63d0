"""Decides each bin that the formats leave open: finds a case that hits it, or proves that none can.

Cheap means come first, so that the costly ones are left with few bins.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.climbing import Climb
from fixloop.firmware.checking.naming import Names
from fixloop.firmware.checking.solving.proofs import Prover
from fixloop.firmware.checking.solving.solver import Solver
from fixloop.firmware.checking.solving.witnesses import Builder
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.sweeping import Sweep
from fixloop.firmware.checking.trials import Trials
from fixloop.progress import Progress

WORK = 3_500_000_000  # of the lanes. This and the next two are for an effort of 1.
_TABLE_WORK, _SOLVER_WORK = 1_500_000_000, 80_000_000
_FEW_BINS = 24
_LONG_TABLE = 32  # entries that are still wanted
_IDLE_SWEEPS, _IDLE_ROUNDS = 3, 3
_BUILDING_WORK = 500_000  # of one question


# The work of one question, and the depth. Every open bin has one try before any has the next.
_PROOF_TRIES = ((150_000, 0), (1_000_000, 0), (1_500_000, 1), (10_000_000, 2))


class _Round(NamedTuple):
    climbs: int
    proof_tries: int  # that each bin may have had by its end
    builds: int  # for each bin
    share: float  # of all work that may be spent by its end


_ROUNDS = (_Round(3, 2, 0, 0.45), _Round(6, 3, 4, 0.75), _Round(8, 4, 6, 0.92))
_LATER_ROUND = _Round(8, 4, 6, 1.0)


class Findings(NamedTuple):
    """Both are by the bin's number."""

    cases: dict[int, Case]  # in the order of finding
    proofs: dict[int, str]


def search(trials: Trials, rng: np.random.Generator, effort: float, progress: Progress) -> Findings:
    searcher = _Searcher(trials, rng, effort, progress)
    searcher.sweep_tables()
    for it in _ROUNDS:
        searcher.play(it)
    _until_idle(lambda: searcher.play(_LATER_ROUND), max(round(_IDLE_ROUNDS * effort), 1))
    return searcher.found


def _until_idle(gains: Callable[[], bool], patience: int) -> None:
    idle = 0
    while idle < patience:
        idle = 0 if gains() else idle + 1


class _Searcher:
    def __init__(
        self, trials: Trials, rng: np.random.Generator, effort: float, progress: Progress
    ) -> None:
        self._trials, self._rng, self._effort, self._progress = trials, rng, effort, progress
        self._wanted = [number for number, it in enumerate(trials.bins) if not it.proof]
        self.found, self._solver = Findings({}, {}), Solver()
        self._prover, self._names = Prover(trials.model, self._solver), Names(trials.model)
        self._builder, self._lengths = Builder(trials, self._solver, rng), _lengths(trials)
        self._entries = {it for it in self._wanted if _is_an_entry(trials, it)}
        self._near_misses: dict[int, Case] = {}
        self._proof_tries = Counter[int]()
        self._table_work = 0  # which has its own allowance

    def play(self, round: _Round) -> bool:
        """Returns whether it decided any bin."""
        before, share = len(self._left()), round.share * self._effort
        for _ in range(round.climbs):
            self._climb(self._promising(round), self._table_work + WORK * share, WORK / 6)
        limit = _SOLVER_WORK * share
        # Neither use of the solver may starve the other.
        for_proofs = (self._solver.work + 2 * limit) / 3 if round.builds else limit
        for tries in range(round.proof_tries):
            for number in self._while_below(for_proofs):
                if self._proof_tries[number] == tries:
                    self._proof_tries[number] += 1
                    self._prove(number, *_PROOF_TRIES[tries])
        for _ in range(round.builds):
            for number in self._while_below(limit):
                self._build(number)
        return len(self._left()) < before

    def sweep_tables(self) -> None:
        """Entries have so many bins that they would starve the rest, so they go first and apart."""
        trials, limit = self._trials, _TABLE_WORK * self._effort
        sweep = Sweep(trials, self._rng)

        def sweep_gains() -> bool:
            left = self._left(of_tables=True)
            if len(left) < _LONG_TABLE or trials.work >= limit * 0.75:
                return False
            self.found.cases.update(cases := sweep.cases_for(np.array(left)))
            return len(cases) > 2 * len(set(map(id, cases.values())))

        _until_idle(sweep_gains, _IDLE_SWEEPS)
        _until_idle(lambda: self._climb(self._left(of_tables=True), limit, limit), 2)
        self._table_work = trials.work
        if len(self._left(of_tables=True)) < _LONG_TABLE:
            self._entries = set()

    def _left(self, of_tables: bool | None = None) -> list[int]:
        cases, proofs = self.found
        left = [it for it in self._wanted if it not in cases and it not in proofs]
        self._progress(len(self._wanted) - len(left), len(self._wanted))
        return [it for it in left if of_tables in (None, it in self._entries)]

    def _promising(self, round: _Round) -> list[int]:
        """Where many bins are left, those whose faults have never acted get fewer turns."""
        left = self._left(of_tables=False)
        chance = 1 if round is _ROUNDS[0] else _FEW_BINS / max(len(left), 1)
        return [it for it in left if it in self._near_misses or self._rng.random() < chance]

    def _climb(self, bins: list[int], limit: float, most_work: float) -> bool:
        trials = self._trials
        if not bins or trials.work >= limit:
            return False
        stimulus = Stimulus(trials.model, next(self._lengths))
        climb = Climb(trials, stimulus, np.array(bins), self.found.cases, self._rng)
        limit = min(limit, trials.work + most_work * self._effort)
        # Half go on from where they stopped, as a new start may also be what a bin needs.
        if resumed := [it for it in bins if it in self._near_misses and self._rng.random() < 0.5]:
            columns = [stimulus.codes(self._near_misses[it]) for it in resumed]
            climb.start_from(np.array(resumed), np.column_stack(columns))
        while climb.advance() and trials.work < limit:
            pass
        self._near_misses |= climb.near_misses()
        self.found.cases.update(confirmed := climb.confirmed())
        return bool(confirmed)

    def _while_below(self, solver_work: float) -> Iterator[int]:
        for number in self._rng.permutation(self._left(of_tables=False)).tolist():
            if self._solver.work < solver_work:
                self._left()  # which reports progress
                yield number

    def _build(self, number: int) -> None:
        if case := self._builder.case_for(number, self._affordable(_BUILDING_WORK)):
            self.found.cases[number] = case

    def _prove(self, number: int, most_work: int, depth: int) -> None:
        bin = self._trials.bins[number]
        barriers = self._prover.barriers(bin, self._affordable(most_work), depth)
        if barriers is not None:
            self.found.proofs[number] = self._names.proof(bin, barriers)

    def _affordable(self, work: int) -> int:
        return min(work, int(_SOLVER_WORK * self._effort / 4) + 1)


def _is_an_entry(trials: Trials, number: int) -> bool:
    node, _, corner, *_ = trials.bins[number]
    return trials.model.program.nodes[node].op == "lookup" and corner.low == corner.high


def _lengths(trials: Trials) -> Iterator[int]:
    """Short cases cost least, but a controller or an optimiser needs a few steps to stir."""
    model = trials.model
    for steps in cycle((1, 2, 3, 2, 1, 2, 8, 2, 4) if model.has_memory else (1, 1, 1, 2)):
        yield model.view.length_from(steps + model.latency)
