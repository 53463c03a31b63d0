"""Element-by-element operations on tensors in one array. Each casts its exact result once."""

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.lanes import LANES, Lanes, first, load, spread, store, widen, widest
from fixloop.compiler.record import Floats
from fixloop.formats.casting import Tensor, cast, cast_any
from fixloop.formats.exact import is_exact, product_stand_in, sum_stand_in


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


@kernel
def cast_quotient(memory: Floats, source: Tensor, divisor: float, result: Tensor) -> None:
    """result = Q(source / divisor), for a whole divisor."""
    plain = result.lsb == 0 or is_exact(source.peak, min(source.lsb, result.lsb / 2))
    peak = spread(0.0)
    for i in range(0, result.length, LANES):
        mask = first(result.length - i)
        lanes = load(memory, source.start + i, mask)
        if not plain:
            lanes = sum_stand_in(lanes, spread(0.0), divisor, result)
        elif divisor != 1:
            lanes = lanes / divisor
        lanes = cast(lanes, result)
        store(memory, result.start + i, mask, lanes)
        peak = widen(peak, lanes)
    result.peak = widest(peak)


@inline
def cast_product(left: Lanes, right: Lanes, plain: bool, result: Tensor) -> Lanes:
    """Q(left · right). `plain` promises that the binary64 product will do."""
    return cast(left * right if plain else product_stand_in(left, right, result), result)


@kernel
def cast_scaled(memory: Floats, source: Tensor, factor: float, lsb: float, result: Tensor) -> None:
    """result = Q(factor · source), for a factor that is a multiple of `lsb`."""
    plain = result.lsb == 0 or is_exact(source.peak * abs(factor), source.lsb * lsb)
    peak = spread(0.0)
    for i in range(0, result.length, LANES):
        mask = first(result.length - i)
        lanes = cast_product(load(memory, source.start + i, mask), spread(factor), plain, result)
        store(memory, result.start + i, mask, lanes)
        peak = widen(peak, lanes)
    result.peak = widest(peak)


@kernel
def cast_increment(memory: Floats, addend: Tensor, start: int, result: Tensor) -> None:
    """result = Q(result + the elements of `addend` from memory[start] on)."""
    plain = result.lsb == 0 or is_exact(result.peak + addend.peak, min(result.lsb, addend.lsb))
    peak = spread(0.0)
    for i in range(0, result.length, LANES):
        mask = first(result.length - i)
        left, right = load(memory, result.start + i, mask), load(memory, start + i, mask)
        lanes = cast(left + right if plain else sum_stand_in(left, right, 1.0, result), result)
        store(memory, result.start + i, mask, lanes)
        peak = widen(peak, lanes)
    result.peak = widest(peak)
