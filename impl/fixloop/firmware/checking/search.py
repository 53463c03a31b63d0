"""Searches for a case that hits each bin: random starts, and then a hill climb for each bin."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.faults import Numbers
from fixloop.firmware.checking.lanes import Lanes
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import ACTED, Scores, Trials
from fixloop.formats.arrays import Floats
from fixloop.progress import Progress

WORK = 2_500_000_000  # at an effort of 1
_GENERATION_WORK = 4_000_000
_MOST_LANES, _MOST_LANES_A_BIN = 4096, 256
_PATIENCE = 10  # generations without a gain, after which a bin waits for the next climb
_MOST_GENERATIONS = 60
_IDLE_CLIMBS = 8  # the search ends after so many in a row that hit nothing, at an effort of 1


def search(
    trials: Trials, rng: np.random.Generator, effort: float, progress: Progress
) -> dict[int, Case]:
    """A case for each bin that was hit, by the bin's number, in the order of finding."""
    wanted = [number for number, it in enumerate(trials.bins) if not it.proof]
    nodes = trials.model.program.nodes
    # A table has so many bins that they would starve the rest, so they climb apart.
    of_tables = {it for it in wanted if nodes[trials.bins[it].node].op == "lookup"}
    shares = (set(wanted) - of_tables, 1 / 4), (of_tables, 1 / 12)
    found, idle, budget = dict[int, Case](), 0, WORK * effort
    for steps in _lengths(trials):
        before = len(found)
        if before == len(wanted) or trials.work >= budget or idle >= max(_IDLE_CLIMBS * effort, 2):
            break
        for bins, share in shares:
            if left := sorted(bins - found.keys()):
                climb = _Climb(trials, Stimulus(trials.model, steps), np.array(left), found, rng)
                limit = min(budget, trials.work + budget * share)
                while climb.advance() and trials.work < limit:
                    progress(len(found) + len(climb.hits), len(wanted))
                found |= climb.confirmed()
        idle = 0 if len(found) > before else idle + 1
    return found


def _lengths(trials: Trials) -> Iterator[int]:
    """Short cases cost least, but a controller or an optimiser needs a few steps to stir."""
    model = trials.model
    has_memory = len(model.program.states) > len(model.theta)
    lengths = (1, 2, 1, 4, 2, 8) if has_memory else (1, 1, 2, 1)
    for steps in cycle(lengths):
        yield model.view.length_from(steps + model.latency)


class _Climb:
    """Keeps the best case so far for each bin, and tries variations of it."""

    def __init__(
        self,
        trials: Trials,
        stimulus: Stimulus,
        bins: Numbers,
        found: dict[int, Case],
        rng: np.random.Generator,
    ) -> None:
        self._trials, self._stimulus, self._bins, self._rng = trials, stimulus, bins, rng
        self._best = stimulus.drawn(len(bins), rng)
        self._score, self._gap = np.full(len(bins), -np.inf), np.zeros(len(bins))
        self._stalled, self._turns = np.zeros((2, len(bins)), int)
        self._guesses = np.zeros(0, np.int64), self._best[:, :0]
        self._known = {number: stimulus.codes(case) for number, case in found.items()}
        self._lanes = int(np.clip(_GENERATION_WORK // trials.model.work, 32, _MOST_LANES))
        self.hits: dict[int, Floats] = {}

    def advance(self) -> bool:
        """Try one generation. Returns whether any bin was still worth it."""
        active = np.flatnonzero((self._stalled < _PATIENCE) & (self._turns < _MOST_GENERATIONS))
        if not len(active):
            return False
        longest_waiting = np.argsort(self._turns[active] + self._rng.random(len(active)))
        active = active[longest_waiting[: self._lanes // 4]]
        owners = np.repeat(active, min(self._lanes // len(active), _MOST_LANES_A_BIN))
        codes, nudged = self._children(owners)
        owners = np.concatenate([owners, self._guesses[0]])
        order = np.argsort(owners, kind="stable")
        codes = np.hstack([codes, self._guesses[1]]).take(order, axis=1)
        nudged = np.concatenate([nudged, np.ones(len(self._guesses[0]), bool)])[order]
        scores = self._trials.scores(self._stimulus, codes, self._bins[owners[order]])
        self._guess(owners[order], codes, scores, nudged)
        self._keep_best(owners[order], codes, scores)
        return True

    def _children(self, owners: Numbers) -> tuple[Floats, np.ndarray]:
        stimulus, rng, codes = self._stimulus, self._rng, self._best[:, owners]
        way = np.where(self._turns[owners] == 0, 0.2, 1) * rng.random(len(owners))
        fresh, borrowed, nudged = way < 0.14, (way >= 0.14) & (way < 0.2), way > 0.65
        codes[:, fresh] = stimulus.drawn(int(fresh.sum()), rng)
        codes[:, borrowed] = self._borrowed(owners[borrowed])
        varied = ~fresh & ~nudged & (~borrowed | (rng.random(len(owners)) < 0.5))
        codes[:, varied] = stimulus.varied(codes[:, varied], rng)
        codes[:, nudged] = stimulus.nudged(codes[:, nudged], rng)
        return codes, nudged

    def _borrowed(self, owners: Numbers) -> Floats:
        """Cases that hit neighbouring bins, which are mostly those of the same node."""
        known = self._known | self.hits
        if not known or not len(owners):
            return self._stimulus.drawn(len(owners), self._rng)
        numbers = np.array(sorted(known))
        near = numbers.searchsorted(self._bins[owners]) + self._rng.integers(-8, 8, len(owners))
        return np.column_stack([known[it] for it in numbers[near % len(numbers)]])

    @np.errstate(all="ignore")
    def _guess(self, owners: Numbers, codes: Floats, scores: Scores, nudged: np.ndarray) -> None:
        """Where a nudge moved the gap, the secant says how far to go to close it."""
        before, gaps = self._best[:, owners], self._gap[owners]
        reach = gaps / (gaps - scores.gap)
        alike = (self._score[owners] < ACTED) & (scores.score < ACTED)
        useful = np.flatnonzero(nudged & alike & np.isfinite(reach) & (reach != 0))
        useful = self._rng.permutation(useful)[: self._lanes // 4]
        guesses = before[:, useful] + (codes - before)[:, useful] * reach[useful]
        self._guesses = owners[useful], self._stimulus.legal(guesses)

    def _keep_best(self, owners: Numbers, codes: Floats, scores: Scores) -> None:
        """An equal score wins too, so that a climb drifts across a plateau."""
        score = np.where(scores.shown, np.inf, scores.score)
        order = np.lexsort((self._rng.random(len(owners)), score, owners))
        for lane in order[np.append(np.diff(owners[order]) != 0, True)]:
            owner = owners[lane]
            self._turns[owner] += 1
            gained = score[lane] > self._score[owner] + 0.1
            self._stalled[owner] = 0 if gained else self._stalled[owner] + 1
            if score[lane] >= self._score[owner]:
                self._best[:, owner] = codes[:, lane]
                self._score[owner], self._gap[owner] = score[lane], scores.gap[lane]
            if scores.shown[lane]:
                self.hits[int(self._bins[owner])] = codes[:, lane].copy()
                self._turns[owner] = _MOST_GENERATIONS

    def confirmed(self) -> dict[int, Case]:
        """The hits that exact arithmetic bears out."""
        shown = shown_exactly(self._trials, self._stimulus, self.hits)
        return {it: self._stimulus.case(codes) for it, codes in self.hits.items() if it in shown}


def shown_exactly(trials: Trials, stimulus: Stimulus, codes: dict[int, Floats]) -> set[int]:
    """The bins whose faults show in the cases given for them."""
    aims, shown = np.array(sorted(codes), np.int64), set[int]()
    lanes = max(_GENERATION_WORK // trials.model.work, 1)
    for some in (aims[it : it + lanes] for it in range(0, len(aims), lanes)):
        columns = np.column_stack([codes[it] for it in some])
        shown.update(some[trials.scores(stimulus, columns, some, Lanes).shown].tolist())
    return shown
