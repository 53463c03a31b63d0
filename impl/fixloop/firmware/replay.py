"""Runs a job again beside a trace, and finds the first value where the two differ."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.errors import InputError
from fixloop.firmware.job import Job
from fixloop.firmware.stand_ins import Source, source_of, with_spare_biases
from fixloop.firmware.trace import Series, Steps, Trace
from fixloop.formats.arrays import Floats
from fixloop.program.program import Place
from fixloop.progress import Progress, silent

_BLOCK_VALUES = 1 << 20  # are recorded and compared at a time
_BLOCK_GROWTH = 8


class Recorder(Protocol):
    """The part of a Learner that gives expected values."""

    @property
    def steps_done(self) -> int: ...

    def record(
        self,
        x: ArrayLike,
        y: ArrayLike,
        steps: int,
        places: Sequence[Place],
        every: int = 1,
        first_row: int | None = None,
    ) -> list[Floats]: ...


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


def engine_for(job: Job, places: Sequence[Place] = ()) -> Learner:
    """It works out the log only if one of these places is a field of that."""
    loop = job.with_program(with_spare_biases(job.loop.program)).loop
    figures = any(place not in loop.program.by_place for place in places)
    return Learner(loop, job.theta, log="basic", figures=figures)


def run_until(job: Job, learner: Recorder, step: int) -> None:
    for x, y, steps in job.between(learner.steps_done, step):
        learner.record(x, y, steps, (), MAX_STEPS, 0)


def recorded(job: Job, learner: Recorder, steps: Steps, places: Sequence[Place]) -> list[Floats]:
    """Each place with a row for each of these steps, or for those before the run stops."""
    first, every = int(steps[0]), int(np.gcd.reduce(steps)) or 1
    run_until(job, learner, first)
    phases = job.between(first, int(steps[-1]) + 1)
    parts = [learner.record(x, y, count, places, every, 0) for x, y, count in phases]
    rows = (steps[steps < learner.steps_done] - first) // every
    return [np.concatenate(of_place)[rows] for of_place in zip(*parts, strict=True)]


class Replay:
    """Raises InputError if the trace holds something that the job's program does not."""

    def __init__(
        self, job: Job, trace: Trace, reference: Callable[[Job, list[Place]], Recorder] = engine_for
    ) -> None:
        self._job, self._trace = job, trace
        self._sources = [_fitting_source(job, series) for series in trace.series]
        self._places = list(dict.fromkeys(place for it in self._sources for place in it.recorded))
        self.learner = reference(job, self._places)
        self.values_compared = 0

    def first_difference(
        self, first_block: int = MAX_STEPS, progress: Progress = silent
    ) -> Difference | None:
        """A small `first_block` of steps suits a run that is likely to differ at once."""
        for steps, done in self._blocks(first_block):
            if found := min(self._differences(steps), default=None):
                return found
            progress(done, len(self._trace.steps))
        return None

    def _blocks(self, length: int) -> Iterator[tuple[Steps, int]]:
        """The traced steps in ever longer blocks, each with the count so far."""
        steps, done = self._trace.steps, 0
        longest = max(_BLOCK_VALUES // sum(it.entry.size + 1 for it in self._sources), 1)
        while done < len(steps):
            length = min(length, longest)
            start, done = done, int(steps.searchsorted(steps[done] + length))
            yield steps[start:done], done
            length *= _BLOCK_GROWTH

    def _differences(self, steps: Steps) -> Iterator[Difference]:
        """The first of each series."""
        values = recorded(self._job, self.learner, steps, self._places)
        by_place, reached = dict(zip(self._places, values, strict=True)), steps[: len(values[0])]
        if len(reached) < len(steps):
            yield Difference(self.learner.steps_done, 0)
        for number, source in enumerate(self._sources if len(reached) else ()):
            series = self._trace.series[number]
            rows = series.rows_within(reached[0], reached[-1])
            own = series.steps[rows]
            expected = source.combine(*(by_place[it] for it in source.recorded))
            expected = expected[reached.searchsorted(own)]
            self.values_compared += expected.size
            if not (agrees := _agrees(series, rows, expected, source)).all():
                row, element = divmod(int(agrees.argmin()), agrees.shape[1])
                yield Difference(int(own[row]), number, element, float(expected[row, element]))


def tolerance_of(series: Series, rows: slice | int, source: Source) -> Floats | None:
    if series.tolerance is None:
        return None
    return series.tolerance[rows] + series.margin * source.rounded


def _fitting_source(job: Job, series: Series) -> Source:
    source = source_of(job.loop, series.place)
    has_codes = series.notation == "real" or not source.entry.format.is_float
    if source.entry.size != series.values.shape[1] or not has_codes:
        raise InputError(f"the run's {series.place} is not of the kind that the trace holds")
    return source


def _agrees(series: Series, rows: slice, expected: Floats, source: Source) -> Any:
    found, format = series.values[rows], source.entry.format
    if (tolerance := tolerance_of(series, rows, source)) is not None:
        with np.errstate(invalid="ignore"):
            return np.abs(found - expected) <= tolerance
    if series.notation == "real":
        return found == expected
    codes = expected / format.lsb
    return found == (codes % 2.0**format.width if series.notation == "hex" else codes)
