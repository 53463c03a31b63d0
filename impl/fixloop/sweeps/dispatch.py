"""Handing cells to workers in batches, and taking their results as they come."""

import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from fixloop.errors import InputError
from fixloop.progress import Progress
from fixloop.storage.paths import without_folders_in
from fixloop.storage.writing import Log
from fixloop.studies.cell import Cell
from fixloop.studies.results import Row
from fixloop.studies.run import RunRecord
from fixloop.studies.runner import run_cell, run_family
from fixloop.studies.store import draft_run
from fixloop.studies.summary import failed_row
from fixloop.studies.trials import Engine
from fixloop.sweeps.identity import code_digest
from fixloop.sweeps.workers import Workers

# A batch is long enough to hide the cost of sending it, and short enough to lose little to a kill.
_BATCH_SECONDS = 0.1
_STRETCH = 3  # how many times as long it may become
_MOST_CELLS = 256
_OPENING_PARTS = 4


class Order(NamedTuple):
    cell: Cell
    logs: bool

    def family(self) -> Hashable:
        """Neighbours that share one run side by side."""
        return self.cell.kin.family if self.cell.kin and not self.logs else None

    def company(self) -> Hashable:
        """Neighbours that share this are best sent to one worker, which prepares for them once."""
        return self.family() or (self.cell.kin and self.cell.kin.learner)


class FinishedRun(NamedTuple):
    row: Row
    run: RunRecord | Path | None = None
    """If its log is kept: the run itself, or the folder that a local worker wrote it in."""
    curves: Log | None = None
    """The CURVE_FIELDS of a short log that is in such a folder."""


class _Batch(NamedTuple):
    finished: list[FinishedRun]
    seconds: float
    left_over: Sequence[Order] = ()


@dataclass(frozen=True)
class BatchRunner:
    """How to run each cell."""

    engine: Engine
    code: str
    """The digest of the code that the results must come from."""
    scratch: Path | None = None
    """A folder in the study's, where a worker writes the logs as they come."""
    tick: Progress | None = None

    def __call__(self, orders: Sequence[Order]) -> _Batch:
        """Run cells until they end or time is up: a slow run must not hold back a finished one."""
        if code_digest() != self.code:
            raise InputError(
                "a worker has other code of fixloop; install the same on every machine"
            )
        start, finished = time.monotonic(), []
        for runs in self._runs(orders):
            finished += runs
            if time.monotonic() - start > _STRETCH * _BATCH_SECONDS:
                break
        return _Batch(finished, time.monotonic() - start, orders[len(finished) :])

    def _runs(self, orders: Sequence[Order]) -> Iterator[list[FinishedRun]]:
        for family, members in groupby(orders, key=Order.family):
            own, done = list(members), 0
            if family and len(own) > 1:
                with suppress(Exception):  # the rest go alone, so only the one at fault fails
                    for rows in run_family([it.cell for it in own], self.engine, self.tick):
                        done += len(rows)
                        yield list(map(FinishedRun, rows))
            yield from ([self._attempt(order)] for order in own[done:])

    def _attempt(self, order: Order) -> FinishedRun:
        try:
            return self._run(*order)
        except OSError:
            raise  # a full disk is no fault of this run, and the next would fare no better
        except Exception as error:
            return _failed(order.cell, error)

    def _run(self, cell: Cell, logs: bool) -> FinishedRun:
        if not (logs and self.scratch):
            run = run_cell(cell, logs=logs, engine=self.engine, tick=self.tick)
            return FinishedRun(run.summary, run if logs else None)
        draft = self.scratch / cell.name
        with draft_run(draft, destination=self.scratch.parent / cell.name) as writer:
            run = run_cell(cell, engine=self.engine, sink=writer.append, tick=self.tick)
            writer.finish(run)
        return FinishedRun(run.summary, draft, writer.curves)


def _failed(cell: Cell, error: BaseException) -> FinishedRun:
    """The row is stored, so it names the data file without its folder."""
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return FinishedRun(failed_row(cell, without_folders_in(cause, cell.settings)))


class _Queue:
    """The orders that are still to go out. They are made only as they are needed."""

    def __init__(self, orders: Iterable[Order]) -> None:
        self._later, self._next = iter(orders), list[Order]()

    def take(self, size: int) -> list[Order]:
        """So many, and then the rest of the last one's company if they are short and few."""
        most = min(_STRETCH * size, _MOST_CELLS) if size > 1 else 1
        self._next += islice(self._later, max(most - len(self._next), 0))
        batch, rest = self._next[:size], self._next[size:most]
        if rest and (company := batch[-1].company()):
            batch += takewhile(lambda order: order.company() == company, rest)
        del self._next[: len(batch)]
        return batch

    def put_back(self, orders: Sequence[Order]) -> None:
        self._next[:0] = orders


def dispatch(
    job: BatchRunner, orders: Iterable[Order], workers: Workers, size: int = 1
) -> Iterator[list[FinishedRun]]:
    """Yield the runs of each batch as it ends. Only a few exist at a time, at first of `size`."""
    waiting = _Queue(orders)
    running: dict[Future[_Batch], list[Order]] = {}
    while True:
        room = workers.room()
        while len(running) < room and (batch := waiting.take(size)):
            running[workers.executor.submit(job, batch)] = batch
        if not running:
            return
        for future in wait(running, workers.patience, FIRST_COMPLETED).done:
            done = _result(future, running.pop(future))
            waiting.put_back(done.left_over)
            size = _next_size(done)
            yield done.finished


def opening_size(orders: int, workers: Workers) -> int:
    """Batches that keep processes busy while this one loads modules and clears old results.

    They hold a small part of all runs, and a worker hands back those that it has no time for.
    """
    return max(1, min(orders // (_OPENING_PARTS * workers.room()), _MOST_CELLS))


def _result(future: "Future[_Batch]", orders: Sequence[Order]) -> _Batch:
    try:
        return future.result()
    except (OSError, BrokenExecutor, CancelledError, InputError):
        raise
    except Exception as error:  # a cluster gave up on this batch, which kept killing its workers
        return _Batch([_failed(order.cell, error) for order in orders], _BATCH_SECONDS)


def _next_size(done: _Batch) -> int:
    fitting = int(_BATCH_SECONDS * len(done.finished) / max(done.seconds, 1e-6))
    return max(1, min(fitting, 2 * len(done.finished), _MOST_CELLS))
