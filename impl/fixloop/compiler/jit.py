"""How plain Python becomes machine code. With NUMBA_DISABLE_JIT=1 the same source runs as it is.

Kernels never allocate, so they are built without reference counting, and never with fast-math.
"""

import functools
import hashlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True}
KERNEL_PACKAGES = ("compiler", "formats", "controllers", "engine")


def kernel(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    # Left unset, `forceinline` is inherited from whichever caller is compiled first.
    return cast(Function, numba.njit(function, forceinline=False, **_INTERNAL))


def inline(function: Function) -> Function:
    """A kernel that is merged into its callers: a few operations on lanes, or glue."""
    return cast(Function, numba.njit(function, forceinline=True, **_INTERNAL))


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    # Numba's cache watches only the function's own file, but names its files after the function.
    function.__qualname__ += f"_{source_digest(*KERNEL_PACKAGES)}"
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, **_OPTIONS))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(Function, numba.njit(function, nogil=True, **_OPTIONS))


def switch(functions: Sequence[Callable[..., Any]]) -> Any:
    """A kernel `(index, arguments)` that returns `functions[index](*arguments)`."""
    first = functions[0]
    if len(functions) == 1:
        return numba.njit(lambda index, arguments: first(*arguments), inline="always")
    later = switch(functions[1:])

    def choose(index: int, arguments: tuple[Any, ...]) -> Any:
        return first(*arguments) if index == 0 else later(index - 1, arguments)

    return numba.njit(choose, inline="always")


def announce_compiling(function: Callable[..., Any], notice: str) -> None:
    """Print `notice` on standard error if the entry `function` is not found in the cache."""

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, happening: Any) -> None:
            if happening.data["dispatcher"] is function:
                print(notice, file=sys.stderr, flush=True)

        def on_end(self, happening: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


@functools.cache
def source_digest(*packages: str) -> str:
    """A fingerprint of the modules of these packages of fixloop."""
    root = Path(__file__).parent.parent
    sources = sorted(path for name in packages for path in (root / name).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
