"""Runs a job again beside a trace, and finds the first value where the two differ."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.firmware.job import Job
from fixloop.firmware.trace import Series, Trace, trace_table
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.program.program import Place
from fixloop_compare.table import Opened


@dataclass(frozen=True, order=True)
class Difference:
    """Ordered as the run is. `expected` is None where the run has stopped (DATAPATH-9)."""

    step: int
    series: int
    element: int = 0
    expected: float | None = None

    @property
    def position(self) -> tuple[int, int]:
        return self.step, self.series


class Replay:
    def __init__(self, job: Job, trace: Trace, learner: Callable[..., Any] = Learner) -> None:
        self._job, self._trace = job, trace
        self._learner = learner(job.loop, job.theta, log="basic", log_every=MAX_STEPS)
        self._formats = [trace_table(job.loop)[series.place].format for series in trace.series]
        self.steps_opened = 0

    @property
    def steps_done(self) -> int:
        return int(self._learner.steps_done)

    def first_difference(self, steps: Iterable[int]) -> Difference | None:
        """Compare these steps, which rise, and pass over the others at full speed."""
        return next((found for step in steps for found in self._differences(step)), None)

    def _differences(self, step: int) -> Iterator[Difference]:
        opened = self.open(step)
        if opened is None:
            yield Difference(self.steps_done, 0)
            return
        for number, series in enumerate(self._trace.series):
            if (row := series.rows.get(step)) is None:
                continue
            expected = _values(opened, series.place)
            agrees = _agrees(series, row, expected, self._formats[number])
            if not agrees.all():
                element = int(agrees.argmin())
                yield Difference(step, number, element, float(expected[element]))

    def open(self, step: int) -> Opened | None:
        """Run on to `step`, and give all that it computes. None if the run has stopped."""
        for x, y, steps in self._job.between(self.steps_done, step):
            self._learner.advance(x, y, steps, 0)
        (batch,) = self._job.between(step, step + 1)
        rows = np.arange(self._job.loop.batch) % len(batch.x)
        self.steps_opened += 1
        opened: Opened | None = self._learner.step(batch.x[rows], batch.y[rows])
        return opened


def _values(opened: Opened, place: Place) -> Floats:
    if place.layer is None:
        return np.ravel(opened.get(place.name, opened["log"].get(place.name)))
    return np.ravel(opened[place.name][place.layer])


def _agrees(series: Series, row: int, expected: Floats, format: Format) -> Any:
    if series.tolerance is not None:
        return np.abs(series.values[row] - expected) <= series.tolerance[row]
    if series.notation == "real":
        return series.values[row] == expected
    codes = expected / format.lsb
    return series.values[row] == (codes % 2.0**format.width if series.notation == "hex" else codes)
