"""One run as firmware would meet it: settings, starting θ, and the rows of every step."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.formats.quantize import quantize


class Phase(NamedTuple):
    """Steps that take their batches from these rows, starting at the first and cycling."""

    x: Floats
    y: Floats
    steps: int

    def cut(self, first_row: int, steps: int, batch: int) -> "Phase":
        """The phase that starts at `first_row`, without the rows that it would not reach."""
        rows = (first_row + np.arange(min(steps * batch, len(self.x)))) % len(self.x)
        return Phase(self.x[rows], self.y[rows], steps)


@dataclass(frozen=True)
class Job:
    name: str
    loop: Loop
    theta: Floats
    phases: tuple[Phase, ...]
    scaling: dict[str, list[float]] | None = None  # what was done to a data file's columns

    @property
    def steps(self) -> int:
        return self._starts[-1]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(phase.steps for phase in self.phases)]

    def between(self, first: int, end: int) -> Iterator[Phase]:
        """The phases of steps `first` to `end` − 1."""
        while first < end:
            index = bisect_right(self._starts, first) - 1
            steps = min(end, self._starts[index + 1]) - first
            first_row = (first - self._starts[index]) * self.loop.batch
            yield self.phases[index].cut(first_row, steps, self.loop.batch)
            first += steps

    def resolved(self) -> "Job":
        """With the controller's defaults as numbers, as firmware holds them."""
        return self.changed(controller=Learner(self.loop, self.theta).controller)

    def changed(self, **settings: Any) -> "Job":
        """With other values for these keywords of `Loop.build`."""
        return replace(self, loop=Loop.build(**(self.loop.as_dict() | settings)))

    def cast(self) -> "Job":
        """With θ and the data in their formats, which changes no bit of the run."""
        formats = self.loop.precision[0]
        theta = [quantize(part, format) for part, format in theta_parts(self.loop, self.theta)]
        phases = (
            Phase(quantize(x, formats["input"]), quantize(y, formats["target"]), steps)
            for x, y, steps in self.phases
        )
        return replace(self, theta=np.concatenate(theta), phases=tuple(phases))


def theta_parts(loop: Loop, theta: Floats) -> list[tuple[Floats, Format]]:
    """Each tensor of θ as a flat view, with its format."""
    return [
        (part.reshape(-1), loop.precision[layer][role])
        for layer, parts in enumerate(loop.unpack(theta))
        for role, part in zip(("weight", "bias"), parts, strict=True)
        if part.size
    ]
