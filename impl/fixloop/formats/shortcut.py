"""Casting by three additions, where bounds prove that nothing overflows.

Beside the tensor's anchor, binary64's spacing is one LSB, so adding the anchor rounds to nearest.
A nudge before it takes the value off any tie, by half the grid that it is known to lie on.
"""

from typing import NamedTuple

from fixloop.compiler.jit import inline
from fixloop.compiler.lanes import Lanes
from fixloop.formats.casting import Tensor
from fixloop.formats.exact import is_exact


class Shortcut(NamedTuple):
    applies: bool
    nudge: float
    anchor: float


@inline
def shortcut(peak: float, grid: float, divisor: float, tensor: Tensor) -> Shortcut:
    """For multiples of `grid` up to `peak`, over a whole `divisor`. Always applies to `float`."""
    grid, peak = min(grid, tensor.lsb / 2), peak + tensor.lsb * divisor
    proven = peak <= tensor.safe_peak * divisor and is_exact(peak, grid)
    nudge = tensor.nudge + tensor.tie_break * grid / divisor
    return Shortcut(proven or tensor.lsb == 0, nudge, tensor.anchor)


@inline
def take(short: Shortcut, values: Lanes) -> Lanes:
    return values + short.nudge + short.anchor - short.anchor
