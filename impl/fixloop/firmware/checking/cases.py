"""A case is a short run of a design: starting weights, and the rows of each step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fixloop.firmware.job import Job, Phase, as_labels
from fixloop.firmware.replay import engine_for, run_until
from fixloop.formats.arrays import Floats


class Case(NamedTuple):
    theta: Floats
    x: Floats  # steps × batch × inputs
    y: Floats

    @staticmethod
    def of_job(job: Job, most_steps: int) -> "Case":
        """The first steps of a run."""
        batch, phases = job.loop.batch, list(job.between(0, min(job.steps, most_steps)))

        def batches(rows: Floats, steps: int) -> Floats:
            return rows[np.arange(steps * batch) % len(rows)].reshape(steps, batch, -1)

        x = np.concatenate([batches(it.x, it.steps) for it in phases])
        return Case(job.theta, x, np.concatenate([batches(it.y, it.steps) for it in phases]))

    @property
    def steps(self) -> int:
        return len(self.x)

    @property
    def values(self) -> Floats:
        return np.concatenate([part.ravel() for part in self])

    def with_values(self, values: Floats) -> "Case":
        theta, x, y = np.split(values, np.cumsum([self.theta.size, self.x.size]))
        return Case(theta, x.reshape(self.x.shape), y.reshape(self.y.shape))

    def lasting(self, steps: int) -> "Case":
        """Cut short, or with its batches repeated."""
        chosen = np.arange(steps) % self.steps
        return Case(self.theta, self.x[chosen], self.y[chosen])

    def job(self, design: Job) -> Job:
        x, y = (rows.reshape(-1, rows.shape[-1]) for rows in (self.x, self.y))
        return replace(
            design, theta=self.theta, phases=(Phase(x, as_labels(design.loop, y), self.steps),)
        )

    def sound_steps(self, design: Job) -> int:
        """How many come before the first void one."""
        job = self.job(design)
        learner = engine_for(job)
        run_until(job, learner, self.steps)
        return learner.steps_done
