"""`fixloop.sweep`: run a study on all cores or on a cluster, and resume it after a stop."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from fixloop.compiler.jit import KERNEL_PACKAGES, source_digest
from fixloop.engine.inputs import check_words
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta
from fixloop.errors import InputError
from fixloop.progress import Progress, silent
from fixloop.storage.claim import claim
from fixloop.storage.files import remove_drafts, write_file
from fixloop.studies.axes import is_python_controller
from fixloop.studies.findings import findings
from fixloop.studies.plan import default_log_every, outline
from fixloop.studies.results import Results, Row
from fixloop.studies.run import Run
from fixloop.studies.runner import Engine
from fixloop.studies.study import Cell, Source, Study, load_study
from fixloop.studies.summary import COLUMNS, summary_csv
from fixloop.sweeps import journal
from fixloop.sweeps import workers as pools
from fixloop.sweeps.dispatch import Job, Outcome, dispatch
from fixloop.sweeps.store import save_results, save_run, stored_runs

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
        overwrite: first remove what fixloop wrote in `out`.
        report: whether to write report.html in `out`.
        engine: a class that works as the engine's `Learner` does.
        progress: called with the work done and the work in all.
        on_resume: called with the runs already done in `out`, if any are, and the runs in all.

    Raises:
        InputError: for bad settings, or an `out` that holds other results. A run that fails later
            does not raise: its row has no verdict, and an `error`.
    """
    study = load_study(study, changes, data)
    study = study.select(run) if run else study
    work = _Sweep(
        study, bool(run), engine, pools.worker_count(workers), scheduler, progress or silent
    )
    work.check(in_memory=out is None or scheduler is not None)
    if out is None:
        work.run()
        return _results(study, work.rows, work.runs_in_order())
    work.folder = folder = Path(out)
    with claim(folder, "study", _identity(study, engine), overwrite=overwrite):
        work.resume(folder)
        if on_resume and work.done:
            on_resume(work.done, len(study.names))
        try:
            work.run()
        finally:  # a worker that was ended in the middle of a run leaves a draft, perhaps huge
            remove_drafts(folder)
        return _publish(study, work.rows, folder, report)


@dataclass
class _Sweep:
    study: Study
    again: bool
    """Whether the runs were asked for by name: they are then done afresh, with full logs."""
    engine: Engine
    workers: int
    scheduler: str | None
    progress: Progress
    folder: Path | None = None
    logs: bool = False
    rows: dict[str, Row] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)

    @property
    def done(self) -> int:
        return sum(name in self.rows for name in self.study.names)

    def check(self, in_memory: bool) -> None:
        """Refuse now what would fail later, and settle whether logs are kept."""
        for axis in self.study.axes:
            if axis.name in ("name", *COLUMNS):
                raise InputError(
                    f"sweep: {axis.name!r} is a column of the summary; rename the axis"
                )
        runs, keep = len(self.study.names), self.study.heading.keep
        logged = runs * max(map(self._logged_steps, self.study.samples()))
        small = runs == 1 or (runs <= KEPT_RUNS and logged <= KEPT_STEPS)
        self.logs = keep == "logs" or (small and (keep == "auto" or self.again))
        if self.logs and in_memory and logged > MAX_STEPS_IN_MEMORY:
            raise InputError(
                f"logs of {logged:,} steps are over the limit of {MAX_STEPS_IN_MEMORY:,} in "
                "memory; raise log.every, or write them to a folder from this machine"
            )

    def resume(self, folder: Path) -> None:
        self.rows = journal.finished_rows(folder, self.study.whole().names)
        stale = self.again or _has_python_controller(self.study)
        for name in self.study.names:
            if stale or (self.logs and not _is_kept(folder, name)):
                self.rows.pop(name, None)

    def run(self) -> None:
        done, total = self.done, len(self.study.names)
        if done == total:
            return
        # One BLAS thread: the workers fill the cores, and sums then always run in one order.
        with threadpool_limits(1), self._pool(total - done, total) as pool:
            job = Job(self.engine, self.logs, self.folder if pool.share_disk else None, pool.tick)
            # A study of one run shows its steps instead.
            report = self.progress if total > 1 or self.scheduler else silent
            report(done, total)
            for outcomes in dispatch(job, self._pending(), pool):
                self._take(outcomes)
                done += len(outcomes)
                report(done, total)

    def runs_in_order(self) -> dict[str, Run]:
        return {name: self.runs[name] for name in self.study.names if name in self.runs}

    def _logged_steps(self, cell: Cell) -> int:
        loop, steps = outline(cell.recipe, cell.file)
        if self.engine is Learner:
            check_words(loop.precision)
        return -(-steps // (cell.recipe.log.every or default_log_every(steps)))

    def _pending(self) -> Iterator[Cell]:
        for cell in self.study.cells_by_seed():
            if cell.name not in self.rows:
                yield cell.but({"log.level": "full"}) if self.again else cell

    def _pool(self, pending: int, total: int) -> AbstractContextManager[pools.Workers]:
        if self.scheduler:
            return pools.cluster(self.scheduler)
        _load_engine()
        count = min(self.workers, pending)
        if count == 1:
            return pools.inline(self.progress if total == 1 else None)
        if pools.can_fork() and not _has_python_controller(self.study):
            return pools.processes(count)
        return pools.threads(count)

    def _take(self, outcomes: list[Outcome]) -> None:
        for row, run in outcomes:
            if run and self.folder:
                save_run(run, self.folder / run.name)
            elif run:
                self.runs[run.name] = run
            self.rows[row["name"]] = row
        if self.folder:  # a run that failed is tried again on resuming
            journal.note(self.folder, [row for row, _ in outcomes if row["verdict"]])


def _load_engine() -> None:
    """Compile or load the engine once, rather than in every worker."""
    loop = Loop.build(layers=[1, 1])
    Learner(loop, starting_theta(loop, 0)).advance([[0.0]], [[0.0]], 1)


def _is_kept(folder: Path, name: str) -> bool:
    return (folder / name / "run.json").exists()


def _has_python_controller(study: Study) -> bool:
    """Such a one may not survive pickling, and may have been edited since an earlier sweep."""
    return any(is_python_controller(cell.recipe.controller) for cell in study.samples())


def _identity(study: Study, engine: Engine) -> dict[str, Any]:
    """All that the results depend on. A folder is only resumed if none of it has changed."""
    files = {cell.file.digest for cell in study.whole().samples() if cell.file}
    return {
        **study.as_dict(),
        "the keys changed": sorted(study.changes),
        "the order of the axes": [axis.name for axis in study.axes],
        "the data's digest": sorted(files),
        "the engine": getattr(engine, "__name__", type(engine).__name__),
        "the digest of fixloop's code": source_digest("studies", "sweeps", *KERNEL_PACKAGES),
    }


def _publish(study: Study, rows: Mapping[str, Row], folder: Path, report: bool) -> Results:
    """The files tell of every run that has finished in the folder, and the result of `study`'s."""
    entries = {entry.name for entry in folder.iterdir()}

    def kept(names: Iterable[str]) -> Mapping[str, Run]:
        return stored_runs(folder, (n for n in names if n in entries and n in rows))

    whole = study.whole()
    everything = _results(whole, rows, kept(whole.names))
    write_file(folder / "summary.csv", summary_csv(everything.rows))
    save_results(everything, folder)
    if report:
        everything.write_report(folder / "report.html")
    if len(everything.rows) == len(study.names):
        return everything
    return _results(study, rows, kept(study.names))


def _results(study: Study, rows: Mapping[str, Row], runs: Mapping[str, Run]) -> Results:
    ordered = [rows[name] for name in study.names if name in rows]
    taken = {axis.name: {row[axis.name] for row in ordered} for axis in study.axes}
    axes = {
        axis.name: [choice.value for choice in axis.choices if choice.value in taken[axis.name]]
        for axis in study.axes
    }
    results = Results(study.heading.name, study.as_dict(), axes, ordered, runs=runs)
    return replace(results, findings=findings(results))
