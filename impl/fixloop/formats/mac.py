"""Matrix products as multiply-accumulates (clause DATAPATH-3).

Lanes run across independent sums, so each sum keeps its order. Where the operands' peaks prove
that nothing can overflow, a product costs two operations; otherwise every cast is made in full.
"""

from typing import NamedTuple

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.lanes import LANES, first, load, multiply_add, spread_at, store, where
from fixloop.compiler.record import Floats
from fixloop.formats.casting import Tensor, fit_code, round_to_code
from fixloop.formats.exact import is_exact, product_stand_in
from fixloop.formats.shortcut import shortcut


class Factors(NamedTuple):
    """Where the factors are, for left[row, k] · right[k, column]. Right is in row order."""

    left: Tensor
    row_stride: int
    depth_stride: int
    right: Tensor
    depth: int


class Sums(NamedTuple):
    """Where the rows × columns results go, in row order."""

    tensor: Tensor
    start: int
    rows: int
    columns: int
    initial: Tensor  # one starting value a column, already cast
    gate: int  # where an array like the results starts, positive where a sum is wanted


UNGATED = -1


@inline
def multiply_accumulate(memory: Floats, factors: Factors, sums: Sums) -> float:
    """Fill `sums`, and return a bound on their magnitude."""
    accumulator = sums.tensor
    product_peak = factors.left.peak * factors.right.peak
    grid = factors.left.lsb * factors.right.lsb
    short = shortcut(product_peak, grid, 1.0, accumulator)
    bound = sums.initial.peak + factors.depth * (product_peak + accumulator.lsb)
    if accumulator.lsb == 0 or (short.applies and bound <= accumulator.safe_peak):
        _accumulate_unchecked(memory, factors, sums, short.nudge)
        return bound
    _accumulate_checked(memory, factors, sums, is_exact(product_peak, grid))
    return accumulator.span * accumulator.lsb


@kernel
def _accumulate_unchecked(memory: Floats, factors: Factors, sums: Sums, nudge: float) -> None:
    # The sums stay beside the shortcut's anchor, so each addition rounds its product.
    anchor = sums.tensor.anchor
    left, right, last = factors.left.start, factors.right.start, sums.rows - 1
    for column in range(0, sums.columns, LANES):
        mask = first(sums.columns - column)
        initial = load(memory, sums.initial.start + column, mask) + anchor
        # Four rows at once hide the latency of an addition. The last row fills a short group.
        for row0 in range(0, sums.rows, 4):
            row1, row2, row3 = min(row0 + 1, last), min(row0 + 2, last), min(row0 + 3, last)
            sum0 = sum1 = sum2 = sum3 = initial
            for k in range(factors.depth):
                lanes = load(memory, right + k * sums.columns + column, mask)
                at, stride = left + k * factors.depth_stride, factors.row_stride
                sum0 = sum0 + multiply_add(spread_at(memory, at + row0 * stride), lanes, nudge)
                sum1 = sum1 + multiply_add(spread_at(memory, at + row1 * stride), lanes, nudge)
                sum2 = sum2 + multiply_add(spread_at(memory, at + row2 * stride), lanes, nudge)
                sum3 = sum3 + multiply_add(spread_at(memory, at + row3 * stride), lanes, nudge)
            store(memory, sums.start + row0 * sums.columns + column, mask, sum0 - anchor)
            store(memory, sums.start + row1 * sums.columns + column, mask, sum1 - anchor)
            store(memory, sums.start + row2 * sums.columns + column, mask, sum2 - anchor)
            store(memory, sums.start + row3 * sums.columns + column, mask, sum3 - anchor)


@kernel
def _accumulate_checked(memory: Floats, factors: Factors, sums: Sums, exact: bool) -> None:
    accumulator = sums.tensor
    for column in range(0, sums.columns, LANES):
        mask = first(sums.columns - column)
        initial = load(memory, sums.initial.start + column, mask) * accumulator.scale
        for row in range(sums.rows):
            place = row * sums.columns + column
            wanted = mask if sums.gate == UNGATED else load(memory, sums.gate + place, mask) > 0.0
            codes = initial
            for k in range(factors.depth):
                at = factors.left.start + row * factors.row_stride + k * factors.depth_stride
                left = spread_at(memory, at)
                right = load(memory, factors.right.start + k * sums.columns + column, mask)
                right = where(wanted, right, 0.0)
                product = left * right if exact else product_stand_in(left, right, accumulator)
                term = fit_code(round_to_code(product, accumulator), accumulator)
                codes = fit_code(codes + term, accumulator)
            store(memory, sums.start + place, mask, codes * accumulator.lsb)
