"""The workers of a Dask scheduler."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from fixloop.errors import InputError
from fixloop.sweeps.workers import Workers

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1
# These log a traceback for each attempt to reach a scheduler that has gone.
_DASK_LOGGERS = ("distributed.client", "distributed.batched", "tornado.application")


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    client = _connect(address)
    from distributed.comm.core import CommClosedError

    with _quiet_once_lost(client), client:
        try:
            executor = client.get_executor(pure=False)
            yield Workers(executor, partial(_room, client), patience=_POLL_SECONDS)
        except Exception as error:
            if _is_connected(client) and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise InputError(
                f"lost the Dask scheduler at {address!r}; runs that finished in a folder are kept"
            ) from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "a scheduler needs Dask: in a clone of fixloop, pip install '.[cluster]'"
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r}: {error}") from None


def _room(client: Any) -> int:
    """A scheduler that is slow to answer is only busy, as long as its connection stands."""
    if not _is_connected(client):
        raise ConnectionError
    threads = 0
    with suppress(TimeoutError):
        threads = sum(client.nthreads(callback_timeout=_POLL_SECONDS).values())
    return 2 + 2 * threads


def _is_connected(client: Any) -> bool:
    return bool(client.status == "running")


@contextmanager
def _quiet_once_lost(client: Any) -> Iterator[None]:
    def is_news(_record: logging.LogRecord) -> bool:
        return _is_connected(client)

    loggers = list(map(logging.getLogger, _DASK_LOGGERS))
    for logger in loggers:
        logger.addFilter(is_news)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_news)
