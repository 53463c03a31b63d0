"""The settling study: its cases over its seeds, written to a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from fixloop.errors import InputError, unknown
from fixloop.gate import report, store
from fixloop.gate.recipe import Seed, given
from fixloop.gate.settling import CASES, CaseResult, run_case
from fixloop.learners.controllers.observer import ARMS, GateSettings, Threshold
from fixloop.progress import Progress, part_of, silent
from fixloop.settings import Settings
from fixloop.storage.output import output_folder
from fixloop.storage.writing import write_record


class _Plan(Settings):
    seed: Seed = 0
    seeds: int = Field(default=5, ge=1, le=100)
    drift_eps: Threshold = GateSettings().drift_eps


class SettlingStudy(NamedTuple):
    outcomes: list[CaseResult]
    folder: Path

    def as_dict(self) -> dict[str, Any]:
        return {"cases": {outcome.case: outcome.as_dict() for outcome in self.outcomes}}


def settle(
    *,
    cases: Sequence[str] = (),
    seed: int | None = None,
    seeds: int | None = None,
    drift_eps: float | None = None,
    out: Path | str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SettlingStudy:
    """Run `cases`, or all of them, on `seeds` consecutive seeds from `seed`."""
    plan = _Plan.parse(given(seed=seed, seeds=seeds, drift_eps=drift_eps))
    if strays := set(cases) - set(CASES):
        raise InputError(unknown("case", min(strays), CASES))
    names = [name for name in CASES if name in cases or not cases]
    job = {**plan.model_dump(), "cases": names}
    folder = store.folder_for(out, "settle", job)
    with output_folder(folder, "gate_settling", job, overwrite=overwrite):
        study = SettlingStudy(_run(names, plan, progress), folder)
        write_record(folder, "gate_settling", {"settings": job, **study.as_dict()})
        report.write_settling(folder, study.outcomes, job)
    return study


def _run(names: list[str], plan: _Plan, progress: Progress) -> list[CaseResult]:
    seeds = range(plan.seed, plan.seed + plan.seeds)
    work = [len(seeds) * len(ARMS) * CASES[name].steps for name in names]
    return [
        run_case(name, seeds, plan.drift_eps, part_of(progress, sum(work[:index]), sum(work)))
        for index, name in enumerate(names)
    ]
