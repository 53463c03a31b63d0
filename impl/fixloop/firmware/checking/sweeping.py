"""Hits many entries of a table with each case, as one run of the device for each would be slow."""

import numpy as np

from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.climbing import lanes_at_once, shown_exactly
from fixloop.firmware.checking.faults import Faults, Numbers
from fixloop.firmware.checking.lanes import RoughLanes
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Trials
from fixloop.formats.arrays import Floats

_STEPS, _CANDIDATES, _TRIED = 16, 192, 8


class Sweep:
    """Draws long cases, and keeps those that read the most entries that are still wanted."""

    def __init__(self, trials: Trials, rng: np.random.Generator) -> None:
        self._trials, self._rng = trials, rng
        steps = trials.model.view.length_from(_STEPS)
        self._stimulus = Stimulus(trials.model, steps, steps)
        self._lanes = lanes_at_once(trials.model)
        self._parents = self._stimulus.drawn(1, rng)

    def cases_for(self, bins: Numbers) -> dict[int, Case]:
        """For some of these bins, each of which is an entry of a table."""
        codes = self._candidates()
        reads = self._reads(codes, bins)
        best = np.argsort(-reads.sum(axis=0), kind="stable")[:_TRIED]
        entries, columns = np.nonzero(reads[:, best])
        some = np.sort(self._rng.permutation(len(entries))[: self._lanes])
        aims, owners = bins[entries[some]], best[columns[some]]
        if not len(aims):
            return {}
        shown = self._trials.scores(self._stimulus, codes[:, owners], aims).shown
        return self._confirmed(codes, aims[shown], owners[shown])

    def _candidates(self) -> Floats:
        """New ones, variations of those that served, and their θ with new rows."""
        stimulus, rng, count = self._stimulus, self._rng, min(_CANDIDATES, self._lanes)
        codes, way = stimulus.drawn(count, rng), rng.random(count)
        parents = self._parents[:, rng.integers(self._parents.shape[1], size=count)]
        theta = slice(self._trials.model.design.theta.size)
        codes[theta, way < 0.3] = parents[theta, way < 0.3]
        codes[:, way > 0.5] = stimulus.varied(parents[:, way > 0.5], rng)
        return codes

    @np.errstate(all="ignore")
    def _reads(self, codes: Floats, bins: Numbers) -> np.ndarray:
        """For each bin and each column, whether the case reads that entry."""
        lanes, wanted = np.arange(codes.shape[1]), [self._trials.bins[it] for it in bins]
        nodes, entries = np.array([(it.node, it.corner.low) for it in wanted], np.int64).T
        reads = np.zeros((len(bins), len(lanes)), bool)
        for step in self._trials.steps(self._stimulus, codes, Faults((), lanes), RoughLanes):
            for at in np.unique(nodes):
                rows, indices = np.flatnonzero(nodes == at), step.indices[at]
                nearest = rows[entries[rows].searchsorted(indices).clip(0, len(rows) - 1)]
                is_read = np.broadcast_to(
                    entries[nearest] == indices, (*indices.shape[:2], len(lanes))
                )
                reads[np.broadcast_to(nearest, is_read.shape)[is_read], np.nonzero(is_read)[2]] = (
                    True
                )
        return reads

    def _confirmed(self, codes: Floats, aims: Numbers, owners: Numbers) -> dict[int, Case]:
        """A bin that several cases hit goes to the one that hits the most."""
        rising = np.argsort(np.bincount(owners)[owners], kind="stable")
        owner_of = dict(zip(aims[rising].tolist(), owners[rising].tolist(), strict=True))
        columns = {number: codes[:, owner] for number, owner in owner_of.items()}
        shown = shown_exactly(self._trials, self._stimulus, columns)
        cases = {it: self._stimulus.case(codes[:, it]) for it in set(owner_of.values())}
        self._parents = np.hstack([self._parents, codes[:, list(cases)]])[:, -4 * _TRIED :]
        return {number: cases[owner_of[number]] for number in sorted(shown)}
