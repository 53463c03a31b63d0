"""What is known of a value before it is computed: the grid that it lies on, and its size."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fixloop.formats.fixed import Format

_LARGEST = 1.7976931348623157e308
# Bounds are themselves computed in binary64, and must not round down.
_ROUND_UP = 1 + 2.0**-50


class Range(NamedTuple):
    grid: float  # every value is a multiple of this power of two; 0 if none is known
    bound: float  # no value is larger in magnitude; infinite if one may not be finite
    nonnegative: bool = False

    @property
    def fits_binary64(self) -> bool:
        return self.bound <= self.grid * 2.0**53 and self.grid > 2.0**-900 and self.bound < 2.0**900


ANYTHING = Range(0.0, math.inf)
FINITE = Range(0.0, _LARGEST)
FLAG = Range(1.0, 1.0, True)
STEP = Range(1.0, 2.0**40, True)
_ZERO_GRID = 2.0**300  # zero lies on every grid


def of_format(format: Format) -> Range:
    if format.is_float:
        return ANYTHING
    return Range(format.lsb, max(-format.lowest, format.highest), not format.signed)


def of_constant(values: Sequence[float]) -> Range:
    if not all(map(math.isfinite, values)):
        return ANYTHING
    ratios = (value.as_integer_ratio() for value in values if value)
    grid = min(((top & -top) / bottom for top, bottom in ratios), default=_ZERO_GRID)
    return Range(grid, max(map(abs, values)), min(values) >= 0)


def of_sum(left: Range, right: Range) -> Range:
    bound = (left.bound + right.bound) * _ROUND_UP
    return Range(min(left.grid, right.grid), bound, left.nonnegative and right.nonnegative)


def of_product(left: Range, right: Range, square: bool = False) -> Range:
    unbounded = math.inf in (left.bound, right.bound)
    bound = math.inf if unbounded else left.bound * right.bound * _ROUND_UP
    grid = min(left.grid * right.grid, _ZERO_GRID)
    return Range(grid, bound, square or (left.nonnegative and right.nonnegative))


def of_either(one: Range, other: Range) -> Range:
    nonnegative = one.nonnegative and other.nonnegative
    return Range(min(one.grid, other.grid), max(one.bound, other.bound), nonnegative)


def of_exact(op: str, options: Any, operands: Sequence[Range], square: bool = False) -> Range:
    """The range of a primitive that has no word. It holds for a floating result too."""
    match op:
        case "add":
            return of_sum(*operands)
        case "subtract":
            return of_sum(*operands)._replace(nonnegative=False)
        case "multiply":
            return of_product(operands[0], operands[1], square)
        case "negate" | "absolute":
            return operands[0]._replace(nonnegative=op == "absolute")
        case "transpose" | "take" | "spread" | "lookup" | "maximum":
            return operands[0]
        case "select":
            return of_either(*operands[1:])
        case "compare":
            return FLAG
        case "step":
            return STEP
        case "constant":
            return of_constant(options["values"])
        case "leading_one":
            return Range(1.0, 2.0**20)
        case "random":
            return Range(1.0, 2.0 ** options["bits"], True)
        case "shift":
            largest = 2.0 ** options["most"] if options["most"] < 1024 else math.inf
            return of_product(operands[0], Range(2.0 ** min(options["least"], 1023), largest, True))
        case "input":
            return FINITE if options["name"] in ("x", "y") else ANYTHING
        case "lsb" | "function" | "singular_value":
            return ANYTHING
    raise ValueError(f"no range for the primitive {op!r}")
