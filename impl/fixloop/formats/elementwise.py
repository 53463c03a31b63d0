"""Element-by-element operations on tensors in one array. Each casts its exact result once."""

from typing import NamedTuple

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.lanes import LANES, Lanes, first, load, spread, store, widen, widest
from fixloop.compiler.record import Floats
from fixloop.formats.casting import Tensor, cast, cast_any
from fixloop.formats.exact import is_exact, product_stand_in, sum_stand_in
from fixloop.formats.shortcut import Shortcut, shortcut, take


@kernel
def cast_cyclic(memory: Floats, values: Floats, start: int, result: Tensor) -> None:
    """result = Q(values from `start` on, going round at their end)."""
    peak = spread(0.0)
    done = 0
    while done < result.length:
        stretch = min(result.length - done, len(values) - start)
        for i in range(0, stretch, LANES):
            mask = first(stretch - i)
            lanes = cast_any(load(values, start + i, mask), result)
            store(memory, result.start + done + i, mask, lanes)
            peak = widen(peak, lanes)
        done += stretch
        start = 0
    result.peak = widest(peak)


class Route(NamedTuple):
    """How an operation reaches its cast: by the shortcut, in binary64, or by a stand-in."""

    short: Shortcut
    exact: bool


@inline
def route(peak: float, grid: float, divisor: float, result: Tensor) -> Route:
    """For results that are multiples of `grid` up to `peak`, over a whole `divisor`."""
    exact = is_exact(peak, grid if divisor == 1 else min(grid, result.lsb / 2))
    return Route(shortcut(peak, grid, divisor, result), exact)


@inline
def cast_product(left: Lanes, right: Lanes, way: Route, result: Tensor) -> Lanes:
    """Q(left · right)."""
    if way.short.applies:
        return take(way.short, left * right)
    return cast(left * right if way.exact else product_stand_in(left, right, result), result)


@inline
def cast_sum(left: Lanes, right: Lanes, divisor: float, way: Route, result: Tensor) -> Lanes:
    """Q((left + right) / divisor)."""
    lanes = left + right if divisor == 1 else (left + right) / divisor
    if way.short.applies:
        return take(way.short, lanes)
    return cast(lanes if way.exact else sum_stand_in(left, right, divisor, result), result)


@kernel
def cast_quotient(memory: Floats, source: Tensor, divisor: float, result: Tensor) -> None:
    """result = Q(source / divisor)."""
    way, peak = route(source.peak, source.lsb, divisor, result), spread(0.0)
    for i in range(0, result.length, LANES):
        mask = first(result.length - i)
        lanes = cast_sum(load(memory, source.start + i, mask), spread(-0.0), divisor, way, result)
        store(memory, result.start + i, mask, lanes)
        peak = widen(peak, lanes)
    result.peak = widest(peak)


@kernel
def cast_scaled(memory: Floats, source: Tensor, factor: float, lsb: float, result: Tensor) -> None:
    """result = Q(factor · source), for a factor that is a multiple of `lsb`."""
    way, peak = route(source.peak * abs(factor), source.lsb * lsb, 1.0, result), spread(0.0)
    for i in range(0, result.length, LANES):
        mask = first(result.length - i)
        lanes = cast_product(load(memory, source.start + i, mask), spread(factor), way, result)
        store(memory, result.start + i, mask, lanes)
        peak = widen(peak, lanes)
    result.peak = widest(peak)


@kernel
def cast_increment(memory: Floats, addend: Tensor, start: int, result: Tensor) -> None:
    """result = Q(result + the elements of `addend` from memory[start] on)."""
    way = route(result.peak + addend.peak, min(result.lsb, addend.lsb), 1.0, result)
    peak = spread(0.0)
    for i in range(0, result.length, LANES):
        mask = first(result.length - i)
        left, right = load(memory, result.start + i, mask), load(memory, start + i, mask)
        lanes = cast_sum(left, right, 1.0, way, result)
        store(memory, result.start + i, mask, lanes)
        peak = widen(peak, lanes)
    result.peak = widest(peak)
