"""Where a sweep's runs happen. In this thread, in others or in processes, it is one `Executor`."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fixloop.cores import available_cores
from fixloop.errors import InputError
from fixloop.progress import Progress

MAX_WORKERS = 1024


class Stopped(BaseException):
    """Ends a run in a thread, as Ctrl-C would in the main one."""


@dataclass(frozen=True)
class Workers:
    executor: Executor
    room: Callable[[], int]
    """How many tasks to have under way, so that no worker waits. A cluster may grow."""
    tick: Progress | None = None
    """For runs to call as they go. It raises once they should end."""
    patience: float | None = None
    """The seconds after which to ask for `room` again, though no task has ended."""


def worker_count(asked: int | None) -> int:
    """As many as were asked for, or else one a core."""
    if asked is not None and not (isinstance(asked, int) and 1 <= asked <= MAX_WORKERS):
        raise InputError(f"workers must be from 1 to {MAX_WORKERS}, not {asked!r:.60}")
    return asked or available_cores()


def can_fork() -> bool:
    """Forking is safe on Linux, as long as no other thread may hold a lock."""
    alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return sys.platform == "linux" and alone


class _Inline(Executor):
    def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> "Future[Any]":
        future: Future[Any] = Future()
        future.set_result(function(*arguments, **keywords))
        return future


@contextmanager
def inline(tick: Progress | None) -> Iterator[Workers]:
    yield Workers(_Inline(), lambda: 1, tick)


@contextmanager
def threads(count: int) -> Iterator[Workers]:
    """The engine releases the GIL, but the Python around it takes turns."""
    ending = threading.Event()

    def tick(_done: int, _total: int) -> None:
        if ending.is_set():
            raise Stopped

    executor = ThreadPoolExecutor(count)
    try:
        yield Workers(executor, lambda: 2 * count, tick)
    finally:
        ending.set()
        executor.shutdown(cancel_futures=True)


@contextmanager
def processes(count: int) -> Iterator[Workers]:
    """Forked, so they start at once with the engine loaded, and scripts need no main guard."""
    lifeline = os.pipe()
    context = multiprocessing.get_context("fork")
    executor = ProcessPoolExecutor(count, context, _follow_parent, lifeline)
    try:
        executor.submit(int).result()  # forks now, before the caller can start a thread
        yield Workers(executor, lambda: 2 * count)
        executor.shutdown()
    except BrokenExecutor:
        raise InputError("a worker died, perhaps for lack of memory; use fewer workers") from None
    finally:
        for end in lifeline:
            os.close(end)
        executor.shutdown(cancel_futures=True)


def forked_map(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """A process for each of a few items, where forking is safe."""
    with processes(len(items)) if can_fork() else inline(None) as pool:
        return list(pool.executor.map(function, items))


def _follow_parent(reading_end: int, writing_end: int) -> None:
    """End this worker as soon as the parent closes the pipe, or dies in any way."""

    def wait_and_exit() -> None:
        os.read(reading_end, 1)
        os._exit(1)

    gc.freeze()  # a collection would copy every page that is shared with the parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.close(writing_end)
    threading.Thread(target=wait_and_exit, daemon=True).start()
