"""Runs the controller's own observer on any tensors, as a program of its own."""

import functools
from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fixloop.engine.executor import Executor
from fixloop.engine.work import Recording, Work
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import FLOAT
from fixloop.learners.controllers.observer import COLD, Watched, judge_all
from fixloop.program.program import Program
from fixloop.program.tracing import Draft, Tracer

_NO_ROWS = np.zeros((1, 1))


class Moment(NamedTuple):
    """All that a verdict depends on besides the observer, with the tensors laid end to end."""

    previous: Floats
    weights: Floats
    gradient: Floats
    drift_eps: float
    updated: bool  # whether an update leads from `previous` to `weights`


class Judging:
    def __init__(self, arm: str, sizes: tuple[int, ...], observed: tuple[bool, ...]) -> None:
        self.shapes = arm, sizes, observed
        self._filled = [at for at, size in enumerate(sizes) if size]
        program = _traced(arm, tuple((sizes[at], observed[at]) for at in self._filled))
        self._executor = Executor(program, (FLOAT,) * len(program.words))
        self._recording = Recording(
            program.marks["judged"], 1, np.zeros((1, 2 * len(self._filled)))
        )
        self._edges = list(pairwise(np.cumsum([0, *filter(None, sizes)]).tolist()))

    def judge(self, observer: Floats, moment: Moment) -> tuple[list[int], list[float]]:
        """Each tensor's verdict and drift. `observer` moves on, in place."""
        executor, given = self._executor, moment._asdict()
        executor.stored[: len(observer)] = observer
        for name, node in executor.program.settings.items():
            key, _, number = name.partition(".")
            executor.view(node)[:] = (
                given[key][slice(*self._edges[int(number)])] if number else given[key]
            )
        executor.run(Work(_NO_ROWS, _NO_ROWS, 0, 0, 1, recording=self._recording))
        observer[:] = executor.stored[: len(observer)]
        count = len(self.shapes[1])
        codes, drifts = np.full(count, COLD), np.zeros(count)
        codes[self._filled], drifts[self._filled] = self._recording.rows.reshape(-1, 2).T
        return codes.tolist(), drifts.tolist()


@functools.lru_cache(maxsize=32)
def _traced(arm: str, tensors: tuple[tuple[int, bool], ...]) -> Program:
    t = Tracer(Draft())
    watched = []
    for at, (size, observed) in enumerate(tensors):
        names = (f"{key}.{at}" for key in ("weights", "previous", "gradient"))
        weights, previous, gradient = (t.setting(name, (1, size)) for name in names)
        watched.append(Watched(weights, previous, gradient, observed))
    settings = SimpleNamespace(arm=arm, drift_eps=t.setting("drift_eps"))
    judged = judge_all(t, settings, watched, t.setting("updated"))
    t.draft.mark("judged", (figure for pair in judged for figure in pair))
    return t.draft.finish()
