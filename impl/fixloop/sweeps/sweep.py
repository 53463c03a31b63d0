"""`fixloop.sweep`: run a study on all cores or on a cluster, and resume it after a stop."""

import os
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from fixloop.engine.inputs import check_words
from fixloop.engine.learner import Learner
from fixloop.errors import InputError
from fixloop.progress import Progress, silent
from fixloop.results.study import Results
from fixloop.storage.output import output_folder
from fixloop.studies.cell import Cell
from fixloop.studies.loading import Source, load_study
from fixloop.studies.plan import default_log_every, outline
from fixloop.studies.study import Study
from fixloop.studies.summary import COLUMNS
from fixloop.studies.trials import Engine
from fixloop.sweeps.identity import identity, runs_users_code
from fixloop.sweeps.resuming import Request, resume
from fixloop.sweeps.work import Sweep
from fixloop.sweeps.workers import worker_count

KEPT_RUNS = 250
KEPT_STEPS = 1_000_000
MAX_STEPS_IN_MEMORY = 2_000_000


def sweep(
    study: Source = None,
    *,
    out: str | os.PathLike[str] | None = None,
    run: str | None = None,
    changes: Mapping[str, Any] | None = None,
    data: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    baselines: bool | None = None,
    engine: Engine = Learner,
    progress: Progress | None = None,
    on_resume: Progress | None = None,
) -> Results:
    """Run every cell of a study to its verdict. The results do not depend on where they run.

    Args:
        study: a TOML file, a dict of its keys, "builtin" (the default), "exp001" or "exp002".
        out: a folder for summary.csv, report.html and the runs. Runs that have finished there
            under the same settings are not repeated. Without it, results stay in memory.
        run: do only the run of this name, or those that match it (* is any text), with full logs.
        changes: settings that replace the study's, such as {"drift.gain": 2}.
        data: a file that replaces the study's data.file.
        workers: how many runs go at once; by default, one a core.
        scheduler: the address of a Dask scheduler, whose workers then do the runs.
        overwrite: replace the results in `out`, once the first new run has finished. With `run`,
            only the runs that it names are replaced.
        report: whether to write report.html in `out`.
        baselines: whether to add the runs at lower rates that the answer is compared with, and
            its curve. By default they are made if a report is written.
        engine: a class that works as the engine's `Learner` does.
        progress: called with the work done and the work in all.
        on_resume: called with the runs already done in `out`, if any are, and the runs in all.

    Raises:
        InputError: for bad settings, or an `out` that holds other results. A run that fails later
            does not raise: its row has no verdict, and an `error`.
    """
    study = load_study(study, changes, data)
    study = study.select(run) if run else study
    work = Sweep(study, engine, worker_count(workers), scheduler, progress or silent)
    _check_axes(study)
    logs = _keeps_logs(study, engine, by_name=bool(run), in_memory=out is None or bool(scheduler))
    full_logs = study.names if run else ()
    wanted = (report and out is not None) if baselines is None else baselines
    run_baselines = work.summaries if wanted and engine is Learner else None
    work.meanwhile = partial(_prepare_results, report and out is not None)
    if out is None:
        work.run(dict.fromkeys(study.names, logs), full_logs)
        runs = {name: work.runs[name] for name in study.names if name in work.runs}
        from fixloop.sweeps.publishing import results_of

        return results_of(study, work.rows, runs, run_baselines)
    work.folder = folder = Path(out)
    request = Request(study, logs, bool(run), overwrite, runs_users_code(study, engine))
    with output_folder(folder, "study", identity(study, engine), overwrite=overwrite) as output:
        work.rows, pending = resume(output, request)
        done = sum(name in work.rows for name in study.names)
        if on_resume and done:
            on_resume(done, len(study.names))
        work.run(pending, full_logs, done)
        from fixloop.sweeps.publishing import publish

        return publish(work, folder, report, run_baselines)


def _prepare_results(report: bool) -> None:
    """No run needs these modules, so they are loaded once the workers have started."""
    import_module("fixloop.sweeps.publishing")
    if report:
        import_module("fixloop.reports.study.page").prepare()


def _check_axes(study: Study) -> None:
    for axis in study.axes:
        if axis.name in ("name", *COLUMNS):
            raise InputError(f"sweep: {axis.name!r} is a column of the summary; rename the axis")


def _keeps_logs(study: Study, engine: Engine, *, by_name: bool, in_memory: bool) -> bool:
    """Also refuses now what would fail later."""
    runs, keep = len(study.names), study.heading.keep
    logged = runs * max(_logged_steps(cell, engine) for cell in study.samples())
    small = runs == 1 or (runs <= KEPT_RUNS and logged <= KEPT_STEPS)
    logs = keep == "logs" or (small and (keep == "auto" or by_name))
    if logs and in_memory and logged > MAX_STEPS_IN_MEMORY:
        raise InputError(
            f"logs of {logged:,} steps are over the limit of {MAX_STEPS_IN_MEMORY:,} in "
            "memory; raise log.every, or write them to a folder from this machine"
        )
    return logs


def _logged_steps(cell: Cell, engine: Engine) -> int:
    loop, steps = outline(cell.recipe, cell.file)
    if engine is Learner:
        check_words(loop.precision)
    return -(-steps // (cell.recipe.log.every or default_log_every(steps)))
