"""A cast of a quotient by a constant can multiply by its reciprocal, which is quicker.

The exact quotient is on a boundary of the cast, or a known gap away from every one. Half of that
gap, added to the product, outweighs the reciprocal's error and crosses no boundary.
"""

import math
from collections.abc import Mapping, Set
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fixloop.engine.codegen.directing import DOWN
from fixloop.engine.codegen.narrowing import Limits
from fixloop.engine.codegen.routes import Analysis, format_reach


class Reciprocal(NamedTuple):
    factor: float
    lift: float  # what is added besides the cast's own nudge


def invert_divisors(
    analysis: Analysis, narrow: Set[int], limits: Mapping[int, Limits]
) -> dict[int, Reciprocal]:
    found = {}
    for at, route in analysis.routes.items():
        it = analysis.lowered.instructions[at]
        if route.path != DOWN or not it.options.get("divides") or it.options["loose"]:
            continue
        largest = analysis.before_division(at).bound
        if it.options["form"] == "single":
            largest = min(largest, limits.get(it.operands[0].at, Limits()).result)
        if reciprocal := _reciprocal(analysis, at, largest, np.float32 if at in narrow else float):
            found[at] = reciprocal
            analysis.routes[at] = route._replace(rounding="shifted", inverts=True)
    return found


def _reciprocal(analysis: Analysis, at: int, dividend: float, kind: type) -> Reciprocal | None:
    """None unless it serves every dividend up to that size."""
    operand, format = analysis.lowered.instructions[at].operands[-1], analysis.format_of(at)
    divisor = analysis.lowered.instructions[operand.at].constant
    if divisor is None or operand.negated or not 1 < divisor < 2**24 or dividend == math.inf:
        return None
    step = min(analysis.before_division(at).grid, format.lsb / 2 * analysis.range_of(operand).grid)
    gap, factor = Fraction(step) / Fraction(divisor), float(kind(1 / divisor))
    lift = float(kind(format.lsb / 2 + float(gap / 2))) - format.lsb / 2
    quotient = Fraction(dividend) / Fraction(divisor)
    if analysis.routes[at].overflow != "wrap":  # beyond the word, it need only stay beyond
        quotient = min(quotient, Fraction(format_reach(format)))
    error = quotient * abs(Fraction(factor) * Fraction(divisor) - 1)
    return Reciprocal(factor, lift) if error < lift and error < gap - Fraction(lift) else None
