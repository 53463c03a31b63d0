"""The oracle as the source of a replay's expected values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fixloop.diffing.oracle_engine import OracleLearner
from fixloop.engine.learner import MAX_STEPS
from fixloop.errors import InputError
from fixloop.firmware.job import Job
from fixloop.firmware.stand_ins import source_of
from fixloop.firmware.trace import Trace
from fixloop.formats.arrays import Floats
from fixloop.program.program import Place


class OracleRecorder:
    def __init__(self, job: Job, places: Sequence[Place] = ()) -> None:
        self._loop = job.loop
        self._oracle = OracleLearner(job.loop, job.theta, log="basic", log_every=MAX_STEPS)

    @property
    def steps_done(self) -> int:
        return int(self._oracle.steps_done)

    def record(
        self,
        x: ArrayLike,
        y: ArrayLike,
        steps: int,
        places: Sequence[Place],
        every: int = 1,
        first_row: int | None = None,
    ) -> list[Floats]:
        kept = []
        for step in range(steps):
            number = self.steps_done
            if not (opened := self.step(x, y, (first_row or 0) + step * self._loop.batch)):
                break
            if number % every == 0:
                kept.append([np.ravel(_found(opened, place)) for place in places])
        sizes = (source_of(self._loop, place).entry.size for place in places)
        return [np.reshape([row[n] for row in kept], (-1, size)) for n, size in enumerate(sizes)]

    def step(self, x: ArrayLike, y: ArrayLike, first_row: int) -> dict[str, Any] | None:
        batch = first_row + np.arange(self._loop.batch)
        rows = (np.take(it, batch, axis=0, mode="wrap") for it in (x, y))
        return None if self._oracle.stopped else self._oracle.step(*rows)


def within_the_oracle(job: Job, trace: Trace) -> Trace:
    """Without the tensors that the oracle does not keep, which a remark names."""
    opened = OracleRecorder(job).step(job.phases[0].x, job.phases[0].y, 0)
    lacking = [
        series.place
        for series in trace.series
        if opened
        and any(_found(opened, it) is None for it in source_of(job.loop, series.place).recorded)
    ]
    kept, names = (
        [it for it in trace.series if it.place not in lacking],
        ", ".join(map(str, lacking)),
    )
    if not kept:
        raise InputError(f"the oracle does not keep {names}; verify against the engine")
    remarks = [f"Not compared, as the oracle does not keep them: {names}."] if lacking else []
    return replace(trace, series=tuple(kept), remarks=(*trace.remarks, *remarks))


def _found(opened: dict[str, Any], place: Place) -> Any:
    if place.layer is None:
        return opened.get(place.name, opened["log"].get(place.name))
    return opened[place.name][place.layer] if place.name in opened else None
