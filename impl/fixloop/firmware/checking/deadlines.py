"""Interrupts code of the user's that may never return.

That code stays in the caller's thread, as a simulator such as cocotb serves no other.
"""

import ctypes
import faulthandler
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

_GRACE_SECONDS = 30
_STANDARD_ERROR = 2


class Overdue(BaseException):
    """No Exception, so that the user's handlers let it through."""


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Raises Overdue in the block after so long, or at its end if the block swallowed that.

    Native code may never heed it. A watchdog then prints where it hangs, and ends the process with
    status 1.
    """
    late = threading.Event()
    with ExitStack() as stack:
        interrupt = _interrupter(stack)
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=_STANDARD_ERROR)
        stack.callback(faulthandler.cancel_dump_traceback_later)
        timer = threading.Timer(seconds, _expire, (late, interrupt))
        timer.start()
        stack.callback(timer.join)
        stack.callback(timer.cancel)
        yield
    if late.is_set():
        raise Overdue


def _expire(late: threading.Event, interrupt: Callable[[], Any]) -> None:
    late.set()
    interrupt()


def _interrupter(stack: ExitStack) -> Callable[[], Any]:
    """A signal also ends a wait, but only the main thread can have one."""
    thread = threading.get_ident()
    if os.name != "posix" or thread != threading.main_thread().ident:
        arguments = ctypes.c_ulong(thread), ctypes.py_object(Overdue)
        return partial(ctypes.pythonapi.PyThreadState_SetAsyncExc, *arguments)
    before = signal.signal(signal.SIGALRM, _raise_overdue)
    stack.callback(signal.signal, signal.SIGALRM, before or signal.SIG_DFL)
    return partial(signal.pthread_kill, thread, signal.SIGALRM)


def _raise_overdue(*_: object) -> None:
    raise Overdue
