"""Runs cases with and without a bin's fault, to learn whether the trace would show it (CHECK-2)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.effects import Effects
from fixloop.firmware.checking.faults import Faults, Numbers
from fixloop.firmware.checking.lanes import Lanes, RoughLanes
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.formats.arrays import Floats

# Work is counted in values computed, which keeps a search the same on every machine. Python's own
# time for a node or a fault counts as so many values.
_NODE_WORK, _FAULT_WORK, _CHOICE_WORK = 8_000, 20_000, 2_000


class Scores(NamedTuple):
    shown: np.ndarray  # whether a traced value differs
    score: Floats  # higher is nearer to that
    gap: Floats  # a signed distance, which is zero at the next higher score
    acted_in: dict[int, np.ndarray]  # as in Faults


class Trials:
    def __init__(self, model: Model, bins: Sequence[Bin]) -> None:
        self.model, self.bins = model, bins
        self.work = 0
        self._of_casts = np.array([bool(it.corner.mistake) for it in bins])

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
        self,
        stimulus: Stimulus,
        codes: Floats,
        aims: Numbers,
        kind: type[Lanes] = RoughLanes,
        only: Numbers | None = None,
    ) -> Scores:
        """For a column of codes and a bin in each lane. The bins' numbers must rise."""
        faults = Faults(self.bins, aims, only)
        faulty = list(self.steps(stimulus, codes, faults, kind))
        void = np.any([it.void for it in faulty], axis=0)
        of_casts = self._of_casts[np.unique(aims)]
        self.work += int(np.where(of_casts, _FAULT_WORK * stimulus.steps, _CHOICE_WORK).sum())
        shown, score = np.zeros(len(aims), bool), -np.log2(abs(faults.gap) + 2.0**-60)
        if len(acted := np.flatnonzero(faults.acted & ~void)):
            effects, traced = Effects(self.model, acted), self.model.view.steps_of(stimulus.steps)
            for step, sound in enumerate(
                self.steps(stimulus, codes[:, acted], Faults((), acted), kind)
            ):
                effects.add_step(sound, faulty[step], step in traced)
                void[acted] |= sound.void
            shown[acted], score[acted], faults.gap[acted] = (
                effects.shown,
                effects.score,
                effects.gap,
            )
        return Scores(shown & ~void, np.where(void, -np.inf, score), faults.gap, faults.acted_in)
