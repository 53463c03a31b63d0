"""Runs cases with and without a bin's fault, to learn whether the trace would show it (CHECK-2)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.faults import Faults, Numbers
from fixloop.firmware.checking.lanes import Lanes, RoughLanes
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.formats.arrays import Floats
from fixloop.program.primitives import CASTING

ACTED = 1000.0  # the least score of a lane whose fault acted

# Work is counted in values computed, which keeps a search the same on every machine. Python's own
# time for a node or a fault counts as so many values.
_NODE_WORK, _FAULT_WORK, _CHOICE_WORK = 8_000, 20_000, 2_000


class Scores(NamedTuple):
    shown: np.ndarray  # whether a traced value differs
    score: Floats  # higher is nearer to that
    gap: Floats  # a signed distance, which is zero at the next higher score


class Trials:
    def __init__(self, model: Model, bins: Sequence[Bin]) -> None:
        self.model, self.bins = model, bins
        self.work = 0
        nodes, distances = model.program.nodes, model.casts_to_trace
        self._fault_work = np.array(
            [_FAULT_WORK if it.corner.mistake else _CHOICE_WORK for it in bins]
        )
        self._watched = {at: it for at, it in distances.items() if nodes[at].op in CASTING}

    def steps(
        self, stimulus: Stimulus, codes: Floats, faults: Faults, kind: type[Lanes] = Lanes
    ) -> Iterator[Lanes]:
        program = self.model.program
        given = {at: it[..., None] for at, it in self.model.starting.items()}
        for step in range(stimulus.steps):
            lanes = kind(self.model, given | stimulus.given(codes, step), step, faults)
            lanes.run()
            given |= {at: lanes[program.nodes[at].options["next"]] for at in program.states}
            self.work += self.model.work * faults.lanes + _NODE_WORK * len(program.nodes)
            yield lanes

    @np.errstate(all="ignore")
    def scores(
        self, stimulus: Stimulus, codes: Floats, aims: Numbers, kind: type[Lanes] = RoughLanes
    ) -> Scores:
        """For a column of codes and a bin in each lane. The bins' numbers must rise."""
        faults, void = Faults(self.bins, aims), np.zeros(len(aims), bool)
        faulty = []
        for lanes in self.steps(stimulus, codes, faults, kind):
            faulty.append({at: lanes[at] for at in (*self._watched, *self.model.traced.values())})
            void |= lanes.void
        self.work += int(self._fault_work[np.unique(aims)].sum()) * stimulus.steps
        shown, score = np.zeros(len(aims), bool), -np.log2(abs(faults.gap) + 2.0**-60)
        if (acted := faults.acted & ~void).any():
            shown[acted], score[acted] = self._effects(stimulus, codes, acted, faulty, kind)
        return Scores(shown, np.where(void, -np.inf, score), faults.gap)

    def _effects(
        self,
        stimulus: Stimulus,
        codes: Floats,
        acted: np.ndarray,
        faulty: list[dict[int, Floats]],
        kind: type[Lanes],
    ) -> tuple[np.ndarray, Floats]:
        """A fault scores by how near its effect gets to the trace, and then by its size."""
        view, chosen = self.model.view, np.flatnonzero(acted)
        shown, void = np.zeros((2, len(chosen)), bool)
        score, traced_steps = np.full(len(chosen), ACTED), view.steps_of(stimulus.steps)
        for step, sound in enumerate(
            self.steps(stimulus, codes[:, chosen], Faults((), chosen), kind)
        ):
            void |= sound.void
            for at, wrong in faulty[step].items():
                change = abs((wrong[..., chosen] if wrong.shape[-1] > 1 else wrong) - sound[at])
                if step in traced_steps and at in self.model.traced.values():
                    shown |= (change > view.blur * abs(sound[at])).any(axis=(0, 1))
                size = np.nan_to_num(change.sum(axis=(0, 1))) / (self.model.format_of(at).lsb or 1)
                nearness = 2 * ACTED - self._watched.get(at, 0) + size / (size + 16) / 2
                score = np.maximum(score, np.where(size > 0, nearness, 0))
        return shown & ~void, np.where(void, -np.inf, score)
