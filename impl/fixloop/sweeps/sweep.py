"""`fixloop.sweep`: run a study on all cores or on a cluster, and resume it after a stop."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fixloop.engine.inputs import check_words
from fixloop.engine.learner import Learner
from fixloop.errors import InputError
from fixloop.progress import Progress, silent
from fixloop.results.study import Results
from fixloop.storage.files import write_file
from fixloop.storage.output import output_folder
from fixloop.studies.advice.advising import with_advice
from fixloop.studies.advice.baselines import RunCells
from fixloop.studies.enabol_questions import enabol_findings
from fixloop.studies.findings import findings
from fixloop.studies.plan import default_log_every, outline
from fixloop.studies.results import Row, StudyRecord
from fixloop.studies.run import RunRecord
from fixloop.studies.store import runs_with_logs, save_results, stored_runs
from fixloop.studies.study import Cell, Source, Study, load_study
from fixloop.studies.summary import COLUMNS, summary_csv
from fixloop.studies.trials import Engine
from fixloop.sweeps.identity import identity, runs_users_code
from fixloop.sweeps.resuming import Request, resume
from fixloop.sweeps.work import Work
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
    work = Work(study, engine, worker_count(workers), scheduler, progress or silent)
    _check_axes(study)
    logs = _keeps_logs(study, engine, by_name=bool(run), in_memory=out is None or bool(scheduler))
    full_logs = study.names if run else ()
    wanted = (report and out is not None) if baselines is None else baselines
    run_baselines = work.summaries if wanted and engine is Learner else None
    if out is None:
        work.run(dict.fromkeys(study.names, logs), full_logs)
        runs = {name: work.runs[name] for name in study.names if name in work.runs}
        return _results(study, work.rows, runs, run_baselines)
    work.folder = folder = Path(out)
    work.needed_later = "fixloop.reports.study.page" if report else None
    request = Request(study, logs, bool(run), overwrite, runs_users_code(study, engine))
    with output_folder(folder, "study", identity(study, engine), overwrite=overwrite) as output:
        work.rows, pending = resume(output, request)
        done = sum(name in work.rows for name in study.names)
        if on_resume and done:
            on_resume(done, len(study.names))
        work.run(pending, full_logs, done)
        return _publish(study, work.rows, folder, report, run_baselines)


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


def _publish(
    study: Study,
    rows: Mapping[str, Row],
    folder: Path,
    report: bool,
    run_baselines: RunCells | None,
) -> Results:
    """The files tell of every run that has finished in the folder, and the result of `study`'s."""
    # Writing the summary first also clears away any results that were to be replaced.
    whole = study.whole()
    write_file(folder / "summary.csv", summary_csv([rows[it] for it in whole.names if it in rows]))
    with_logs = runs_with_logs(folder)

    def kept(names: Iterable[str]) -> Mapping[str, RunRecord]:
        finished = (name for name in names if name in rows and rows[name]["verdict"])
        return stored_runs(folder, (name for name in finished if name in with_logs))

    everything = _results(whole, rows, kept(whole.names), run_baselines)
    save_results(everything, folder)
    if report:
        everything.write_report(folder / "report.html")
    if len(everything.rows) == len(study.names):
        return everything
    return _results(study, rows, kept(study.names), None)


def _results(
    study: Study,
    rows: Mapping[str, Row],
    runs: Mapping[str, RunRecord],
    run_baselines: RunCells | None,
) -> Results:
    ordered = [rows[name] for name in study.names if name in rows]
    taken = {axis.name: {row[axis.name] for row in ordered} for axis in study.axes}
    axes = {
        axis.name: [choice.value for choice in axis.choices if choice.value in taken[axis.name]]
        for axis in study.axes
    }
    results = StudyRecord(study.heading.name, study.as_dict(), axes, ordered, runs=runs)
    results.findings = findings(results)
    if study.is_built_in:
        results.findings = [*enabol_findings(results), *results.findings]
    elif len(ordered) == len(study.whole().names):
        results = with_advice(results, study, run_baselines)
    return Results.of(results)
