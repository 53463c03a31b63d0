"""The cast Q on arrays (clauses FORMAT-2 and FORMAT-3)."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import FLOAT32, Format

# A word of this many bits, with two more below it for rounding, fits binary64 with room to add.
ENGINE_WIDTH = 48
ENGINE_INTEGER = 200  # keeps the product of two fixed-point values well inside binary64's range

Mask = NDArray[np.bool_]

# Whether a value halfway between `floor` and the next code goes up.
_TIE_GOES_UP: dict[str, Callable[[Floats], Any]] = {
    "AP_RND": lambda floor: True,
    "AP_RND_MIN_INF": lambda floor: False,
    "AP_RND_ZERO": lambda floor: floor < 0,
    "AP_RND_INF": lambda floor: floor >= 0,
    "AP_RND_CONV_ODD": lambda floor: floor % 2 == 0,
}
_TRUNCATIONS = {"AP_TRN": np.floor, "AP_TRN_ZERO": np.trunc}


def cast_floats(values: Floats, format: Format) -> tuple[Floats, Mask | None]:
    """Q(values), and where it overflowed, if anywhere. For fixed point the values are finite.

    The caller silences NumPy's floating-point warnings.
    """
    if format.is_float:
        narrowed = values.astype(np.float32).astype(np.float64) if format == FLOAT32 else values
        return narrowed + 0.0, None
    lsb = format.lsb
    codes = _rounded(_in_lsbs(values, lsb), format.rounding)
    lowest, highest = format.float_codes
    overflowed = None
    if codes.size and not lowest <= codes.min() <= codes.max() <= highest:
        overflowed = (codes < lowest) | (codes > highest)
        codes = _brought_into_range(codes, format, overflowed)
    codes *= lsb
    codes += 0.0  # turns −0 into 0
    return codes, overflowed


def _in_lsbs(values: Floats, lsb: float) -> Floats:
    scaled: Floats = values * (1 / lsb)
    # A quotient that underflows must keep its sign.
    return np.where(scaled == 0, np.sign(values) / 4, scaled) if lsb > 1 else scaled


def _rounded(scaled: Floats, rounding: str) -> Floats:
    if rounding in _TRUNCATIONS:
        truncated: Floats = _TRUNCATIONS[rounding](scaled)
        return truncated
    nearest: Floats = np.rint(scaled)
    if rounding == "AP_RND_CONV":
        return nearest
    ties = (scaled - nearest == 0.5) if rounding == "AP_RND" else abs(scaled - nearest) == 0.5
    if ties.any():
        floor = np.floor(scaled)
        return np.where(ties, floor + _TIE_GOES_UP[rounding](floor), nearest)
    return nearest


def _brought_into_range(codes: Floats, format: Format, overflowed: Mask) -> Floats:
    lowest, highest = format.float_codes
    if format.overflow == "AP_SAT_ZERO":
        return np.where(overflowed, 0, codes)
    if format.overflow != "AP_WRAP":
        return codes.clip(lowest, highest)
    span = 2.0**format.width
    # A code too large for binary64 is a multiple of the span.
    centred = np.where(np.isinf(codes), 0, codes - span * np.rint(codes / span))
    wrapped = centred + span * (centred < lowest) - span * (centred > highest)
    return np.where(overflowed, wrapped, codes)


def stand_in(value: Fraction, format: Format) -> float:
    """A binary64 number that casts as `value` does, in a fixed-point word of the engine.

    A cast sees only a value's sign, the half-LSBs that it lies on or between, and whether it is
    in range. So a value between two half-LSBs moves to their middle, and a far one comes nearer by
    whole spans.
    """
    halves, remainder = divmod(2 * value, Fraction(format.lsb))
    span = 2 << format.width
    if abs(halves) >= 2 * span:
        halves = halves % span + (2 * span if halves > 0 else -3 * span)
    return (halves + 0.5 * (remainder != 0)) * format.lsb / 2
