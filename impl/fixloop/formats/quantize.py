"""`fixloop.quantize`: the cast, on whole arrays."""

import functools
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats, as_floats, require_finite
from fixloop.formats.casting import cast_floats
from fixloop.formats.fixed import Format, parse_format

_BLOCK = 16_000  # values at a time, which keeps the cast's passes in the processor's cache


def quantize(values: ArrayLike, format: str | Format) -> Floats:
    """Cast `values` to a format, bit for bit as AMD's `ap_fixed` does. Returns float64.

    Raises InputError for NaN or infinity, and where a result does not fit binary64.
    """
    target = parse_format(format)
    floats = as_floats("values", values)
    if not target.is_float:
        require_finite("values", floats)
    result, overflowed = cast_array(floats, target)
    if overflowed and target.width > 53 and not _fits_binary64(floats, target, result):
        raise InputError(f"a value overflows {target}, and the result does not fit binary64")
    return result


@functools.lru_cache(maxsize=4096)
def cast_number(value: float, target: Format) -> tuple[float, bool]:
    """Q(value), and whether it overflowed."""
    result, overflowed = cast_array(np.array([value], float), target)
    return float(result[0]), overflowed


@np.errstate(all="ignore")
def cast_array(floats: Floats, target: Format) -> tuple[Floats, bool]:
    """Q(floats), and whether any overflowed."""
    flat, result, overflowed = floats.reshape(-1), np.empty(floats.size), False
    for start in range(0, len(flat), _BLOCK):
        result[start : start + _BLOCK], where = cast_floats(flat[start : start + _BLOCK], target)
        overflowed |= where is not None
    return result.reshape(floats.shape), overflowed


def _fits_binary64(floats: Floats, target: Format, result: Floats) -> bool:
    """Past 53 bits, most rails do not fit, and nor do most unsigned wraps of a negative code."""
    if target.overflow == "AP_WRAP":
        signed = cast_array(floats, replace(target, signed=True))[0]
        unwrapped = np.where(result > signed, result - 2.0**target.integer, result)
        return target.signed or bool((unwrapped == signed).all())
    overflowed = result != cast_array(floats, replace(target, overflow="AP_SAT_ZERO"))[0]
    rails = {int(code) for code in np.unique(result[overflowed]) / target.lsb}
    return rails <= set(target.codes)
