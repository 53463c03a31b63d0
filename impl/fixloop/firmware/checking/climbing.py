"""A hill climb toward each bin: first into its corner, and then with its effect to the trace."""

import numpy as np

from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.effects import ACTED, LEVEL
from fixloop.firmware.checking.faults import Numbers
from fixloop.firmware.checking.lanes import Lanes
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Scores, Trials
from fixloop.formats.arrays import Floats

_GENERATION_WORK = 4_000_000
_MOST_LANES, _MOST_LANES_A_BIN = 4096, 1024
_PATIENCE = 10  # generations without a gain, after which a bin waits for the next climb
_MOST_GENERATIONS = 60


class Climb:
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
        self._found = found
        self._lanes = lanes_at_once(trials.model)
        self.hits: dict[int, Floats] = {}

    def start_from(self, bins: Numbers, codes: Floats) -> None:
        """A column for each of these bins, whose numbers rise but may repeat."""
        owners = self._bins.searchsorted(bins)
        self._keep_best(
            owners, codes, self._trials.scores(self._stimulus, codes, self._bins[owners])
        )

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
        known = self._found.keys() | self.hits.keys()
        if not known or not len(owners):
            return self._stimulus.drawn(len(owners), self._rng)
        numbers = np.array(sorted(known))
        near = numbers.searchsorted(self._bins[owners]) + self._rng.integers(-8, 8, len(owners))
        chosen, places = np.unique(numbers[near % len(numbers)], return_inverse=True)
        codes = [
            self.hits[it] if it in self.hits else self._stimulus.codes(self._found[it])
            for it in chosen
        ]
        return np.column_stack(codes)[:, places]

    @np.errstate(all="ignore")
    def _guess(self, owners: Numbers, codes: Floats, scores: Scores, nudged: np.ndarray) -> None:
        """Where a nudge moved the gap, the secant says how far to go to close it."""
        before, gaps = self._best[:, owners], self._gap[owners]
        reach = gaps / (gaps - scores.gap)
        alike = _level(self._score[owners]) == _level(scores.score)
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

    def near_misses(self) -> dict[int, Case]:
        """The best case of each bin whose fault acted, but did not show."""
        acted = np.flatnonzero((self._score >= ACTED) & (self._score < np.inf))
        return {int(self._bins[it]): self._stimulus.case(self._best[:, it]) for it in acted}

    def confirmed(self) -> dict[int, Case]:
        """The hits that exact arithmetic bears out."""
        shown = shown_exactly(self._trials, self._stimulus, self.hits)
        return {it: self._stimulus.case(codes) for it, codes in self.hits.items() if it in shown}


def _level(scores: Floats) -> Floats:
    """Gaps can be compared only within one."""
    return np.where(scores < ACTED, 0, scores // LEVEL)


def lanes_at_once(model: Model) -> int:
    return int(np.clip(_GENERATION_WORK // model.work, 32, _MOST_LANES))


def shown_exactly(trials: Trials, stimulus: Stimulus, codes: dict[int, Floats]) -> set[int]:
    """The bins whose faults show in the cases given for them."""
    aims, shown = np.array(sorted(codes), np.int64), set[int]()
    lanes = lanes_at_once(trials.model)
    for some in (aims[it : it + lanes] for it in range(0, len(aims), lanes)):
        columns = np.column_stack([codes[it] for it in some])
        shown.update(some[trials.scores(stimulus, columns, some, Lanes).shown].tolist())
    return shown
