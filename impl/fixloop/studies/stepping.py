"""Taking a trial's learners through a chunk, and reading only what verdicts need of their steps.

Each logged step gives a row: the values of FIGURES, and then a count for each of `counters`.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.formats.arrays import Floats
from fixloop.storage.writing import Log
from fixloop.studies.scoring import Chunk

FIGURES = ("alpha", "cosine", "lost_updates", "active_gradients", "update_norm")

Sink = Callable[[Log], None]
Advance = Callable[[Any, int], Floats]
"""Takes a learner through the chunk, with a row for each multiple of the number. 0 needs none."""


class Stepping(Protocol):
    def counters(self, learner: Any) -> list[str]:
        """A counter with several layers comes several times."""

    def through(self, chunk: Chunk, outputs: Floats) -> Advance:
        """`outputs` receives the ŷ of the learner that was advanced last."""


class WithoutLogs:
    """For `Learner`s of one program. A chunk is checked once for all, and no log is made."""

    def __init__(self, first: Learner) -> None:
        self._first = first

    def counters(self, learner: Learner) -> list[str]:
        return [counter for counter, _ in learner.loop.program.slots]

    def through(self, chunk: Chunk, outputs: Floats) -> Advance:
        work = self._first.work(chunk.x, chunk.y, chunk.steps, 0, outputs)
        work = work._replace(first_step=chunk.first_step)
        return lambda learner, every: learner.take(work, FIGURES if every else (), every)


class WithLogs:
    """For any engine. `sink` gets the log of the steps that are multiples of `sink_every`."""

    def __init__(self, sink: Sink | None, sink_every: int) -> None:
        self._sink, self._sink_every = sink, sink_every

    def counters(self, learner: Any) -> list[str]:
        return [counter for counter, counts in learner.overflows.items() for _ in counts]

    def through(self, chunk: Chunk, outputs: Floats) -> Advance:
        def advance(learner: Any, every: int) -> Floats:
            learner.log_every = every or (self._sink_every if self._sink else MAX_STEPS)
            log = learner.advance(chunk.x, chunk.y, chunk.steps, 0, outputs)
            if self._sink:
                self._sink(log if learner.log_every == self._sink_every else self._thinned(log))
            counts = (log[f"overflow_{counter}"] for counter in learner.overflows)
            return np.column_stack([*(log[name] for name in FIGURES), *counts])

        return advance

    def _thinned(self, log: Log) -> Log:
        due = log["step"] % self._sink_every == 0
        return {name: column[due] for name, column in log.items()}
