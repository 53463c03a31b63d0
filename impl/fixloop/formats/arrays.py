"""Users' numbers as float64 arrays, never changed on the way."""

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError

Floats = NDArray[np.float64]


def as_floats(name: str, values: object) -> Floats:
    """A read-only, contiguous view or copy, which machine code can read in place."""
    try:
        given = np.asarray(values)
        if given.dtype.kind not in "biufO" or (given is not values and np.ma.is_masked(values)):
            raise ValueError
        floats = np.asarray(given, np.float64, order="C")
        floats = floats.view() if floats.flags.aligned else floats.copy()
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a rectangular array of real numbers") from None
    if given.dtype != np.float64 and _was_rounded(given, floats):
        raise InputError(f"{name} holds a value that binary64 cannot hold exactly")
    floats.setflags(write=False)
    return floats


def require_finite(name: str, floats: Floats) -> None:
    if np.count_nonzero(np.isfinite(floats)) < floats.size:
        place = np.argwhere(~np.isfinite(np.atleast_1d(floats)))[0].tolist()
        value = np.atleast_1d(floats)[tuple(place)]
        raise InputError(f"{name}{place} is {value}; every value must be finite")


def _was_rounded(given: np.ndarray, floats: Floats) -> bool:
    suspect = abs(floats) >= 2**53 if given.dtype.kind in "biu" else ~np.isnan(floats)
    if given.dtype.kind == "f":
        return bool((given[suspect] != floats[suspect]).any())
    return bool(given[suspect].tolist() != floats[suspect].tolist())
