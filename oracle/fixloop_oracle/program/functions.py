"""PROGRAM-13: functions of binary64. Python's `math` calls the C library, but raises where that
returns an infinity or NaN."""

import math
from collections.abc import Callable
from itertools import chain

from fixloop_oracle import rails
from fixloop_oracle.arithmetic import BINARY64, Refusal, exact
from fixloop_oracle.program import elements, views
from fixloop_oracle.program.elements import Element, Elements
from fixloop_oracle.program.views import Shape


def floor(v: float) -> float:
    return float(math.floor(v)) if math.isfinite(v) else v


def exp(v: float) -> float:
    try:
        return math.exp(v)
    except OverflowError:
        return math.inf


def log(v: float) -> float:
    if v > 0:
        return math.log(v)
    return -math.inf if v == 0 else math.nan


def tanh(v: float) -> float:
    return math.tanh(v)


def power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 == 1 else math.inf
    except ValueError:
        return math.inf if base == 0 else math.nan


def singular_value(v: Elements) -> Elements:
    matrix = [[elements.binary64(element.value) for element in row] for row in v]
    if strays := [abs(value) for value in chain(*matrix) if not math.isfinite(value)]:
        return [[elements.floating(sum(strays))]]
    return [
        [elements.floating(rails.spectral([list(map(exact, row)) for row in matrix], BINARY64))]
    ]


def formulas() -> dict[tuple[str, int], Callable[..., float]]:
    """By name and number of operands."""
    return {
        ("floor", 1): floor,
        ("exp", 1): exp,
        ("log", 1): log,
        ("tanh", 1): tanh,
        ("power", 2): power,
    }


def function(shape: Shape, *operands: Elements, name: str) -> Elements:
    formula = formulas().get((name, len(operands)))
    if formula is None:
        raise Refusal(f"no function {name!r} takes {len(operands)} operands")

    def apply(*arguments: Element) -> Element:
        return elements.floating(formula(*(elements.binary64(v.value) for v in arguments)))

    return views.each(apply, shape, *operands)
