"""Doing a sweep's runs, and keeping each result as it arrives."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from threadpoolctl import threadpool_limits

from fixloop.allocator import keep_freed_memory
from fixloop.progress import Progress, silent
from fixloop.storage.files import scratch_folder
from fixloop.storage.writing import Log
from fixloop.studies.cell import Cell
from fixloop.studies.results import Row
from fixloop.studies.run import RunRecord
from fixloop.studies.store import move_run, save_run
from fixloop.studies.study import Study
from fixloop.studies.summary import summary_lines
from fixloop.studies.trials import Engine
from fixloop.sweeps import journal
from fixloop.sweeps import workers as pools
from fixloop.sweeps.cluster import cluster
from fixloop.sweeps.dispatch import BatchRunner, FinishedRun, Order, dispatch, opening_size
from fixloop.sweeps.identity import code_digest, runs_users_code

_MOST_CURVES = 200


@dataclass
class Sweep:
    study: Study
    engine: Engine
    workers: int
    scheduler: str | None
    progress: Progress
    folder: Path | None = None
    rows: dict[str, Row] = field(default_factory=dict)
    runs: dict[str, RunRecord] = field(default_factory=dict)
    """The runs with logs, if there is no folder for them."""
    lines: dict[str, str] = field(default_factory=dict)
    """Of summary.csv. They are made as the rows arrive, while the workers go on."""
    curves: dict[str, Log] = field(default_factory=dict)
    """What the report draws of the first seed's logs, which saves reading them from the folder."""
    meanwhile: Callable[[], None] | None = None
    """Work that this process can get ahead with while others do the runs."""

    def run(self, pending: dict[str, bool], full_logs: Sequence[str] = (), done: int = 0) -> None:
        """Do the `pending` runs, each named with whether its log is kept."""
        if not pending:
            return
        total = done + len(pending)
        keep_freed_memory()
        # One BLAS thread: the workers fill the cores, and sums then always run in one order.
        with (
            threadpool_limits(1),
            self._scratch() as scratch,
            self._pool(len(pending), total) as pool,
            ThreadPoolExecutor(1) as aside,
        ):
            is_forked = isinstance(pool.executor, ProcessPoolExecutor)
            if self.meanwhile and is_forked:
                aside.submit(self.meanwhile)
            job = BatchRunner(self.engine, code_digest(), scratch, pool.tick)
            # A study of one run shows its steps instead.
            report = self.progress if total > 1 or self.scheduler else silent
            report(done, total)
            size = opening_size(len(pending), pool) if is_forked else 1
            for finished in dispatch(job, self._orders(pending, set(full_logs)), pool, size):
                self._keep(finished)
                done += len(finished)
                report(done, total)

    def summaries(self, cells: Sequence[Cell]) -> list[Row]:
        """Do runs that are no part of the study, and keep nothing of them but their rows."""
        if not cells:
            return []
        with threadpool_limits(1), self._pool(len(cells), total=0) as pool:
            job = BatchRunner(self.engine, code_digest(), tick=pool.tick)
            batches = dispatch(job, (Order(cell, logs=False) for cell in cells), pool)
            rows = {it.row["name"]: it.row for finished in batches for it in finished}
        return [rows[cell.name] for cell in cells]

    def _orders(self, pending: dict[str, bool], full_logs: set[str]) -> Iterator[Order]:
        study = self.study if pending.keys() <= set(self.study.names) else self.study.whole()
        for cell in study.cells_in_working_order():
            if cell.name in pending:
                logged = cell.but({"log.level": "full"}) if cell.name in full_logs else cell
                yield Order(logged, pending[cell.name])

    def _scratch(self) -> AbstractContextManager[Path | None]:
        """Local workers write their logs here, so that only this process changes the results."""
        return scratch_folder(self.folder) if self.folder and not self.scheduler else nullcontext()

    def _pool(self, pending: int, total: int) -> AbstractContextManager[pools.Workers]:
        if self.scheduler:
            return cluster(self.scheduler)
        count = min(self.workers, pending)
        if count == 1:
            return pools.inline(self.progress if total == 1 else None)
        # A user's code may not survive pickling.
        if pools.can_fork() and not runs_users_code(self.study, self.engine):
            return pools.processes(count)
        return pools.threads(count)

    def _keep(self, finished: list[FinishedRun]) -> None:
        for row, run, curves in finished:
            self.rows[row["name"]] = row
            if run is not None:
                self._keep_log(row["name"], run)
            is_drawn = row["seed"] == self.study.heading.seeds[0]
            if curves and is_drawn and len(self.curves) < _MOST_CURVES:
                self.curves[row["name"]] = curves
        if self.folder:
            self.lines |= summary_lines([it.row for it in finished])
            # A run that failed is tried again on resuming.
            journal.note(self.folder, [it.row for it in finished if it.row["verdict"]])

    def _keep_log(self, name: str, run: RunRecord | Path) -> None:
        if isinstance(run, Path):
            move_run(run, run.parents[1] / name)
        elif self.folder:
            save_run(run, self.folder / name)
        else:
            self.runs[name] = run
