"""Drawing logged figures against the step, however long or wild the run."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from fixloop.reports.figures import log_scale, series

Array = NDArray[Any]

DRIFT_LINE: dict[str, Any] = {"color": "#555555", "linewidth": 0.9, "linestyle": (0, (6, 3))}
# Matplotlib's own arithmetic overflows on an axis that reaches the ends of binary64.
_DRAWABLE = 1e100


def drawable(values: Array) -> Array:
    return np.clip(np.asarray(values, dtype=np.float64), -_DRAWABLE, _DRAWABLE)


def draw_curve(axes: Axes, steps: Array, values: Array, index: int, **style: Any) -> None:
    """Draw the index-th line, with a few markers. A value between two gaps always gets one."""
    known = np.pad(~np.isnan(values), 1)
    marked = known[1:-1] & ~known[:-2] & ~known[2:]
    spacing = max(len(steps) // 4, 1)
    marked[spacing * (3 * index % 10) // 10 :: spacing] = True
    axes.plot(steps, values, **series(index) | {"markevery": marked} | style)


def bin_starts(length: int, bins: int) -> Array:
    return np.linspace(0, length, min(bins, length), endpoint=False).astype(int)


def envelope(steps: Array, values: Array, bins: int) -> tuple[Array, Array]:
    """Thin a long curve to the least and greatest value of each bin, so that no spike is lost."""
    if len(steps) <= 2 * bins:
        return steps, values
    starts = bin_starts(len(steps), bins)
    extremes = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    return np.repeat(steps[starts], 2), np.column_stack(extremes).ravel()


def binned_means(
    steps: Array, values: Array, width: int, breaks: Sequence[int]
) -> tuple[Array, Array]:
    """Average over bins of `width` steps, none of which spans a break. NaN is left out."""
    bins = steps // width + np.searchsorted(sorted(breaks), steps, side="right")
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.where(known, values, 0), starts) / np.add.reduceat(known, starts)
    return (steps[starts] + np.maximum.reduceat(steps, starts)) / 2, means


def mark_drifts(axes: Axes, drift_steps: Iterable[int]) -> None:
    for step in drift_steps:
        axes.axvline(step, gid="drift", zorder=1.5, **DRIFT_LINE)


def log_scale_if_positive(axes: Axes, curves: Iterable[Array]) -> bool:
    """Use a logarithmic axis, unless it would have nothing to show."""
    positive = any(np.any(curve > 0) for curve in curves)
    if positive:
        log_scale(axes)
    return positive
