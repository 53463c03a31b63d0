"""Where a search's runs happen. That changes no attempt.

Long runs are mostly compiled code, so threads share them, and their data too. Brief runs are mostly
Python, so they need processes, and are worth sending there only in numbers.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from fixloop.engine.learner import Learner
from fixloop.sizing.cases import Case, Start, start_of
from fixloop.sizing.conditions import Condition
from fixloop.sizing.judging import Attempt
from fixloop.sizing.runner import Order, Runner
from fixloop.studies.datapaths import is_users
from fixloop.studies.study import Study
from fixloop.sweeps import workers as pools
from fixloop.sweeps.identity import runs_users_code

Attempts = Callable[[Sequence[Order]], Iterator[Attempt]]
"""In the orders' own order. Workers run ahead, and what is not asked for is dropped."""

_MOST_PROCESSES = 4  # each keeps its own data, and a third of a search cannot be shared
_FEWEST_SENT, _SENT_TOGETHER = 16, 8
_KEPT_STARTS, _KEPT_CASES = 1024, 256

_NO_CASE: Any = None  # in what travels, as a case holds its data
_workers_runner = Runner()


@contextmanager
def shared_runs(study: Study, workers: int) -> Iterator[Attempts]:
    if workers == 1:
        yield partial(map, Runner())
    elif _suits_processes(study):
        with pools.processes(min(workers, _MOST_PROCESSES)) as pool:
            yield partial(_in_processes, pool.executor, Runner())
    else:
        with pools.threads(workers) as pool:
            yield partial(_in_threads, pool.executor, Runner(pool.tick))


def _suits_processes(study: Study) -> bool:
    """Its runs are brief, and a few settings are all that a worker needs to make one."""
    cells = list(study.samples())
    if any(cell.file or is_users(cell.settings.get("datapath")) for cell in cells):
        return False
    is_brief = all(Case(start_of(cell, cell.seed)).is_brief for cell in cells)
    return is_brief and pools.can_fork() and not runs_users_code(study, Learner)


def _in_threads(executor: Executor, run: Runner, orders: Sequence[Order]) -> Iterator[Attempt]:
    is_shared = len(orders) > 1 and not orders[0].case.is_brief
    return executor.map(run, orders) if is_shared else map(run, orders)


def _in_processes(executor: Executor, run: Runner, orders: Sequence[Order]) -> Iterator[Attempt]:
    if len(orders) < _FEWEST_SENT:
        return map(run, orders)
    cells = (it.case.start.pickled_cell for it in orders)
    conditions = (it.case.condition for it in orders)
    bare = (it._replace(case=_NO_CASE) for it in orders)
    made = executor.map(_in_worker, bare, cells, conditions, chunksize=_SENT_TOGETHER)
    return (replace(it, case=order.case) for order, it in zip(orders, made, strict=True))


def _in_worker(order: Order, cell: bytes, condition: Condition) -> Attempt:
    """The case stays here, with its data and its pre-trained θ, for the next design."""
    return replace(_workers_runner(order._replace(case=_case(cell, condition))), case=_NO_CASE)


@lru_cache(maxsize=_KEPT_CASES)
def _case(cell: bytes, condition: Condition) -> Case:
    return Case(_start(cell), condition)


@lru_cache(maxsize=_KEPT_STARTS)
def _start(cell: bytes) -> Start:
    return Start(pickle.loads(cell))
