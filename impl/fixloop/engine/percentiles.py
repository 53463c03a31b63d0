"""The 5th, 50th and 95th percentiles of a tensor, without sorting it (clause LOG-4)."""

import numpy as np

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.lanes import (
    LANES,
    Lanes,
    count,
    first,
    greatest,
    load,
    spread,
    spread_at,
    store,
    store_packed,
    where,
)
from fixloop.compiler.record import Floats

_FEW = 64  # up to here, comparing all pairs beats partitioning


@kernel
def percentiles(values: Floats, scratch: Floats) -> tuple[float, float, float]:
    """`scratch` is twice as long as `values`."""
    if len(values) <= _FEW:
        _rank(values, scratch)
    return (
        _percentile(values, scratch, 0.05),
        _percentile(values, scratch, 0.5),
        _percentile(values, scratch, 0.95),
    )


@kernel
def _percentile(values: Floats, scratch: Floats, share: float) -> float:
    position = (len(values) - 1) * share
    rank = int(position)
    if len(values) <= _FEW:
        low, high = _at_rank(values, scratch, rank), _at_rank(values, scratch, rank + 1)
    else:
        low, high = _select(values, scratch, rank)
    return low + (high - low) * (position - rank)


@inline
def _rank(values: Floats, ranks: Floats) -> None:
    """For each value, how many are smaller."""
    for i in range(0, len(values), LANES):
        mask = first(len(values) - i)
        lanes, smaller = load(values, i, mask), spread(0.0)
        for j in range(len(values)):
            smaller = smaller + where(spread_at(values, j) < lanes, 1.0, 0.0)
        store(ranks, i, mask, smaller)


@inline
def _at_rank(values: Floats, ranks: Floats, rank: int) -> float:
    """The value at `rank` in sorted order, or the greatest if that is past the end."""
    best: Lanes = spread(-np.inf)
    for i in range(0, len(values), LANES):
        mask = first(len(values) - i)
        lanes = load(values, i, mask)
        best = where(mask & (load(ranks, i, mask) <= float(rank)) & (lanes > best), lanes, best)
    return greatest(best)


@inline
def _select(values: Floats, scratch: Floats, rank: int) -> tuple[float, float]:
    """The values at `rank` and `rank` + 1, by quickselect."""
    half, successor = len(values), np.inf  # the least value dropped from above
    while len(values) > _FEW // 4:
        pivot = _pivot(values, rank)
        below, up_to = _count_around(values, pivot)
        if rank < below:
            values, successor = scratch[: _keep_beyond(values, scratch, pivot, -1.0)], pivot
        elif rank + 1 < up_to:
            return pivot, pivot
        else:
            values, rank = scratch[: _keep_beyond(values, scratch, pivot, 1.0)], rank - up_to
            if rank < 0:
                for value in values:
                    successor = min(successor, value)
                return pivot, successor
    ranks = scratch[half:]
    _rank(values, ranks)
    high = _at_rank(values, ranks, rank + 1) if rank + 1 < len(values) else successor
    return _at_rank(values, ranks, rank), high


@inline
def _pivot(values: Floats, rank: int) -> float:
    """Of nine values spread over the array, the one likely to fall just inside of `rank`."""
    stride = len(values) // 9
    wanted = min(max(1 + 7 * rank // len(values), 1), 7)
    pivot = -np.inf
    for i in range(9):
        candidate, smaller = values[i * stride], 0
        for j in range(9):
            smaller += values[j * stride] < candidate
        pivot = max(pivot, candidate if smaller <= wanted else -np.inf)
    return pivot


@inline
def _count_around(values: Floats, pivot: float) -> tuple[int, int]:
    below = up_to = 0
    for i in range(0, len(values), LANES):
        mask = first(len(values) - i)
        lanes = load(values, i, mask)
        below, up_to = below + count(mask & (lanes < pivot)), up_to + count(mask & (lanes <= pivot))
    return below, up_to


@inline
def _keep_beyond(values: Floats, kept: Floats, pivot: float, side: float) -> int:
    size = 0
    for i in range(0, len(values), LANES):
        mask = first(len(values) - i)
        lanes = load(values, i, mask)
        beyond = mask & (lanes * side > pivot * side)
        store_packed(kept, size, beyond, lanes)
        size += count(beyond)
    return size
