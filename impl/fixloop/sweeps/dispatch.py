"""Handing cells to workers in batches, and taking their results as they come."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fixloop.errors import InputError
from fixloop.progress import Progress
from fixloop.studies.results import Row
from fixloop.studies.run import Run
from fixloop.studies.runner import Engine, run_cell
from fixloop.studies.study import Cell
from fixloop.studies.summary import failed_row
from fixloop.sweeps.store import open_run
from fixloop.sweeps.workers import Workers

# A batch is long enough to hide the cost of sending it, and short enough to lose little to a kill.
_BATCH_SECONDS = 0.1
_MOST_CELLS = 64


class Outcome(NamedTuple):
    row: Row
    run: Run | None = None
    """The run with its log, if that is kept and not yet on disk."""


class _Batch(NamedTuple):
    outcomes: list[Outcome]
    seconds: float
    left_over: Sequence[Cell] = ()


@dataclass(frozen=True)
class Job:
    """How to run each cell."""

    engine: Engine
    logs: bool
    folder: Path | None = None
    """Where a worker writes the logs as they come."""
    tick: Progress | None = None

    def __call__(self, cells: Sequence[Cell]) -> _Batch:
        """Run cells until they end or time is up: a slow run must not hold back a finished one."""
        start, outcomes = time.monotonic(), []
        for cell in cells:
            outcomes.append(self._outcome(cell))
            if time.monotonic() - start > 3 * _BATCH_SECONDS:
                break
        return _Batch(outcomes, time.monotonic() - start, cells[len(outcomes) :])

    def _outcome(self, cell: Cell) -> Outcome:
        try:
            return self._run(cell)
        except OSError:
            raise  # a full disk is no fault of this run, and the next would fare no better
        except Exception as error:
            return Outcome(failed_row(cell, _cause(error)))

    def _run(self, cell: Cell) -> Outcome:
        if not (self.logs and self.folder):
            run = run_cell(cell, logs=self.logs, engine=self.engine, tick=self.tick)
            return Outcome(run.summary, run if self.logs else None)
        with open_run(self.folder / cell.name) as writer:
            run = run_cell(cell, engine=self.engine, sink=writer.append, tick=self.tick)
            writer.finish(run)
        return Outcome(run.summary)


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def dispatch(job: Job, cells: Iterable[Cell], workers: Workers) -> Iterator[list[Outcome]]:
    """Yield the outcomes of each batch as it ends. Only a few batches exist at a time."""
    waiting, size = iter(cells), 1
    returned: list[Cell] = []
    running: dict[Future[_Batch], list[Cell]] = {}
    while True:
        room = workers.room()
        while len(running) < room:
            batch, returned = returned[:size] or list(islice(waiting, size)), returned[size:]
            if not batch:
                break
            running[workers.executor.submit(job, batch)] = batch
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            done = _result(future, running.pop(future))
            returned += done.left_over
            size = 1 if job.logs else _next_size(done)
            yield done.outcomes


def _result(future: "Future[_Batch]", cells: Sequence[Cell]) -> _Batch:
    try:
        return future.result()
    except (OSError, BrokenExecutor):
        raise
    except Exception as error:  # a cluster gave up on this batch, which kept killing its workers
        return _Batch([Outcome(failed_row(cell, _cause(error))) for cell in cells], _BATCH_SECONDS)


def _next_size(done: _Batch) -> int:
    fitting = int(_BATCH_SECONDS * len(done.outcomes) / max(done.seconds, 1e-6))
    return max(1, min(fitting, 2 * len(done.outcomes), _MOST_CELLS))
