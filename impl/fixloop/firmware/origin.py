"""Where a job comes from: a run of a study, or an exported folder."""

import shlex
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError
from fixloop.firmware.hardware.ports import obstacle
from fixloop.firmware.job import Job, Phase
from fixloop.studies.cell import Cell
from fixloop.studies.drift import Drifting, Samples
from fixloop.studies.plan import Plan, outline
from fixloop.studies.study import Study

MAX_DATA_VALUES = 50_000_000


@dataclass(frozen=True)
class Origin:
    """A job with the table that its rows came from, for firmware that shuffles them itself."""

    job: Job
    table: Samples
    order: NDArray[np.int64]  # the rows that the job takes, going round
    drifting: Drifting
    export: str | None = None  # the digest of the export that it was read from

    @staticmethod
    def of_job(job: Job, export: str | None = None) -> "Origin":
        x, y, _ = zip(*job.phases, strict=True)
        table = Samples(np.concatenate(x), np.concatenate(y))
        return Origin(job, table, np.arange(len(table)), Drifting([]), export)

    @staticmethod
    def of_plan(plan: Plan, steps: int | None = None) -> "Origin":
        """The run, or its first `steps` steps."""
        phases, values = [], 0
        for chunk in plan.chunks(0, steps):
            phases.append(Phase(chunk.x, chunk.y, chunk.steps))
            if (values := values + chunk.x.size + chunk.y.size) > MAX_DATA_VALUES:
                raise InputError(
                    f"{plan.name}: its data pass the limit of {MAX_DATA_VALUES:,} values after "
                    f"step {chunk.first_step:,}; take fewer steps with --steps"
                )
        data, table = plan.data, plan.data.source
        order = np.array(plan.recipe.data.order or range(len(table)))
        job = Job(plan.name, plan.loop, plan.theta, tuple(phases), data.scaling, data.classes)
        return Origin(job, table, order, plan.drifting)

    def shuffled(self, batches: NDArray[np.int64]) -> Job:
        """The run whose step t takes the rows `batches[t]`, drifted as that step sees them."""
        turns = {step for step in self.drifting.turning_steps() if step < len(batches)}
        phases = []
        for first, end in pairwise(sorted({0, *turns, len(batches)})):
            rows = self.table[batches[first:end].ravel()]
            seen = self.drifting.seen(rows, first, self.job.loop.batch)
            phases.append(Phase(seen.x, seen.y, end - first))
        return replace(self.job, phases=tuple(phases))


def choose_cell(study: Study, name: str | None) -> Cell:
    """The named run. Without a name, the study's default run, or else the first with a bench."""
    default = study.cell(name)
    if name or len(study.names) == 1:
        return default
    cells = chain([default], study.cells())
    return next((it for it in cells if not obstacle(outline(it.recipe, it.file)[0])), default)


def choice_remark(study: Study, name: str | None, taken: str) -> str | None:
    """What to tell a user who named none of several runs."""
    if name or len(study.names) == 1:
        return None
    listing = shlex.join(["fixloop", "run", study.source, "--list"])
    return (
        f"Took {taken}, one of {len(study.names):,} runs. "
        f"Choose another with --run NAME; `{listing}` names them."
    )
