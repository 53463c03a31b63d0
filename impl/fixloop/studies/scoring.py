"""Scoring a run's stream, window by window (VERDICT-9)."""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixloop.formats.arrays import Floats
from fixloop.studies.metrics import Metric

WINDOW_STEPS = 10
WINDOW_ROWS = 32
MAX_WINDOWS = 16_384


class Chunk(NamedTuple):
    """Steps `first_step` onward take the rows of x and y from row 0, going round."""

    first_step: int
    steps: int
    x: Floats
    y: Floats
    noise: Floats | None = None

    @property
    def truth(self) -> Floats:
        """The targets less their label noise: a run is judged on what it could have learnt."""
        return self.y if self.noise is None else self.y - self.noise


@lru_cache(maxsize=64)
def window_edges(steps: int, batch: int, marks: tuple[int, ...]) -> NDArray[np.int64]:
    """The first step of each window, and then `steps`. A window begins at each mark."""
    least = max(WINDOW_STEPS, math.ceil(WINDOW_ROWS / batch), math.ceil(steps / MAX_WINDOWS))
    edges = []
    for first, end in pairwise(sorted({0, *marks, steps})):
        count = max((end - first) // least, 1)
        edges.append(first + np.arange(count) * (end - first) // count)
    return np.concatenate([*edges, [steps]])


class Scores:
    """A model's error in each window, or a row of them for each of several `runs`.

    Its memory does not grow with the steps.
    """

    def __init__(self, edges: NDArray[np.int64], metric: Metric, *runs: int) -> None:
        self.edges, self._metric = edges, metric
        self._sums = np.zeros((*runs, len(edges) - 1))

    def __getitem__(self, run: int) -> "Scores":
        """A view of one run's."""
        one = Scores(self.edges, self._metric)
        one._sums = self._sums[run]
        return one

    @property
    def windows(self) -> Floats:
        return self._sums / (self.edges[1:] - self.edges[:-1])

    def mean_from(self, step: int) -> Any:
        """The error of all steps from this one on, which begins a window."""
        sums = self._sums[..., self.edges.searchsorted(step) :]
        return (sums / (self.edges[-1] - step)).sum(axis=-1).tolist()

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, step: int, errors: Floats) -> None:
        """The error of each step from this one on."""
        first, last = self._window_of(step), self._window_of(step + errors.shape[-1] - 1)
        starts = np.maximum(self.edges[first : last + 1] - step, 0)
        # fmin turns NaN into infinity.
        self._sums[..., first : last + 1] += np.fmin(np.add.reduceat(errors, starts, -1), np.inf)

    def add_frozen(self, learner: Any, chunks: Iterable[Chunk]) -> "Scores":
        """Score the learner as it stands, letting it learn nothing."""
        batch = learner.loop.batch
        for chunk in chunks:
            with np.errstate(over="ignore", invalid="ignore"):
                rows = self._metric.row_errors(learner.predict(chunk.x), chunk.truth)
                self.add(chunk.first_step, np.resize(rows, (chunk.steps, batch)).mean(axis=1))
        return self

    def fail_from(self, step: int) -> None:
        """A run that has stopped gives no answers: its error is infinite from there on."""
        self._sums[..., self._window_of(step) :] = np.inf

    def _window_of(self, step: int) -> int:
        return int(self.edges.searchsorted(step, "right")) - 1


def stretches(chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
    """A row for each unbroken stretch of chosen windows: its first, and the one after its last."""
    padded = np.zeros(len(chosen) + 2, bool)
    padded[1:-1] = chosen
    changes: NDArray[np.int64] = (padded[1:] != padded[:-1]).nonzero()[0]
    return changes.reshape(-1, 2)
