"""The cast Q, eight values at a time (clauses FORMAT-2 and FORMAT-3)."""

import functools
import math
from typing import Any

from fixloop.compiler.jit import inline
from fixloop.compiler.lanes import Lanes, count, rint, where
from fixloop.compiler.record import Record
from fixloop.formats.fixed import Format


class Tensor(Record):
    """A format, and a stretch of a float64 array that holds values of it."""

    start: int
    length: int
    counter: int  # which of the log's counters its overflows go to; negative for none
    overflows: int  # in this step
    peak: float  # no element is larger in magnitude; NaN if one is NaN
    lsb: float  # 0 for `float`
    scale: float  # 1 / lsb
    lowest: float  # as codes
    highest: float
    span: float  # 2^width
    wraps: bool
    below: float  # the code that saturation gives
    above: float
    # Rounding starts at the nearest-even code and takes one step in `direction` when the value
    # lies more than `threshold` that way.
    direction_if_negative: float
    direction_if_positive: float
    threshold: float
    # For `shortcut`.
    safe_peak: float  # the least magnitude that might overflow; 0 if the mode has no shortcut
    anchor: float
    nudge: float
    tie_break: float


_FROM_HALF = math.nextafter(0.5, 0)
_ROUNDING = {
    "AP_TRN": (-1, -1, 0),
    "AP_TRN_ZERO": (+1, -1, 0),
    "AP_RND": (+1, +1, _FROM_HALF),
    "AP_RND_ZERO": (+1, -1, _FROM_HALF),
    "AP_RND_INF": (-1, +1, _FROM_HALF),
    "AP_RND_MIN_INF": (-1, -1, _FROM_HALF),
    "AP_RND_CONV": (0, 0, _FROM_HALF),
}
# The modes that treat both signs alike: what to add first, in LSBs, and the way that ties go.
_SHORTCUTS = {"AP_TRN": (-0.5, +0.5), "AP_RND": (0, +0.5), "AP_RND_MIN_INF": (0, -0.5)}


def tensor_fields(own: Format, start: int = 0, size: int = 0, counter: int = -1) -> tuple[Any, ...]:
    """A Tensor's fields, in order."""
    return (start, size, counter, 0, 0.0, *_format_fields(own))


@functools.lru_cache(maxsize=4096)
def _format_fields(own: Format) -> tuple[Any, ...]:
    if own.is_float:
        return (0,) * 15
    lowest, highest = map(_toward_zero, own.codes)
    saturated = (0, 0) if own.overflow == "AP_SAT_ZERO" else (lowest, highest)
    grid = (own.lsb, 1 / own.lsb, lowest, highest, 2.0**own.width)
    nudge, tie_break = _SHORTCUTS.get(own.rounding, (0, 0))
    safe_peak = min(highest, -lowest) * own.lsb if tie_break else 0
    shortcut = (safe_peak, 1.5 * 2.0**52 * own.lsb, nudge * own.lsb, tie_break)
    return (*grid, own.overflow == "AP_WRAP", *saturated, *_ROUNDING[own.rounding], *shortcut)


def _toward_zero(code: int) -> float:
    """Rails past 53 bits round inward, so that comparing a binary64 code with them is exact."""
    return float(code) if abs(float(code)) <= abs(code) else math.nextafter(code, 0)


@inline
def round_to_code(values: Lanes, tensor: Tensor) -> Lanes:
    scaled = values * tensor.scale
    nearest = rint(scaled)
    direction = where(scaled < 0.0, tensor.direction_if_negative, tensor.direction_if_positive)
    return nearest + where((scaled - nearest) * direction > tensor.threshold, direction, 0.0)


@inline
def fit_code(codes: Lanes, tensor: Tensor) -> Lanes:
    """Bring codes into range, and count those that were not."""
    below, above = codes < tensor.lowest, codes > tensor.highest
    overflows = count(below | above)
    if overflows == 0:
        return codes
    tensor.overflows += overflows
    if not tensor.wraps:
        return where(below, tensor.below, where(above, tensor.above, codes))
    centred = codes - tensor.span * rint(codes / tensor.span)
    raised = centred + where(centred < tensor.lowest, tensor.span, 0.0)
    return raised - where(centred > tensor.highest, tensor.span, 0.0)


@inline
def cast(values: Lanes, tensor: Tensor) -> Lanes:
    """Q(values), for values that scale to codes without leaving binary64's range."""
    if tensor.lsb == 0:
        return values + 0.0  # turns -0 into 0
    return fit_code(round_to_code(values, tensor), tensor) * tensor.lsb


@inline
def cast_any(values: Lanes, tensor: Tensor) -> Lanes:
    """Q(values), for any finite values."""
    if tensor.lsb != 0:
        # All magnitudes beyond either bound have the same cast as the bound.
        tiny, huge = tensor.lsb / 4, tensor.lsb * tensor.span * 2.0**53
        magnitude = where(abs(values) < tiny, tiny, where(abs(values) > huge, huge, abs(values)))
        values = where(values < 0.0, -magnitude, where(values > 0.0, magnitude, 0.0))
    return cast(values, tensor)
