"""What generated code needs to know of a format. It reads these as data."""

import functools
from typing import NamedTuple

from fixloop.engine.codegen.directing import WRAPPING_STEPS
from fixloop.engine.codegen.routes import NUDGES
from fixloop.formats.fixed import Format


class Numbers(NamedTuple):
    """Beside `anchor`, the machine's numbers are one LSB apart."""

    half_lsb: float
    lsb: float = 0
    per_half_lsb: float = 0
    lowest: float = 0
    highest: float = 0
    below: float = 0  # what saturation gives
    above: float = 0
    span: float = 0
    per_span: float = 0
    anchored_lowest: float = 0  # three values, moved so that the lowest has no low bit set
    anchored_zero: float = 0
    anchored_highest: float = 0
    wraps: float = 0
    far: float = 0  # rounding down leaves a value of this size to NumPy
    anchor: float = 0
    nudge: float = 0  # turns the machine's rounding into the format's
    sign_nudge: float = 0  # the same, for the part that goes with the value's sign
    direct_nudge: float = 0  # those two for a sum's unchecked terms, which need no stand-in
    direct_sign_nudge: float = 0
    both_nudges: float = 0  # its own and that of the cast that it merges with
    reciprocal: float = 0  # of its divisor
    flag: float = 1  # 0 for a sum that must keep its checks


@functools.lru_cache(maxsize=8192)
def numbers_of(format: Format, grid: float, path: str, narrow: bool) -> Numbers:
    """`grid` is that of the values to be cast, and `narrow` says that they are in binary32."""
    lsb, (shift, tie, sign_shift, sign_tie) = format.lsb, NUDGES[format.rounding]
    # Half of a value's grid takes it off any tie.
    direct = min(grid, lsb / 2) / 2
    own = lsb / 8 if path == "stand_in" else direct
    if path == "down":
        shift += 0.5
        own = direct = 0 if format.rounding in ("AP_TRN", "AP_RND") else direct
    below, above = (0, 0) if format.overflow == "AP_SAT_ZERO" else (format.lowest, format.highest)
    span, wraps = lsb * 2.0**format.width, format.overflow == "AP_WRAP"
    anchor = 1.5 * 2.0 ** (23 if narrow else 52) * lsb
    # A symmetric range is no power of two long, so only its middle half counts as safe.
    is_whole = format.highest + lsb - format.lowest == span
    least, length = (format.lowest, span) if is_whole else (-span / 4, span / 2)
    return Numbers(
        half_lsb=lsb / 2,
        lsb=lsb,
        per_half_lsb=2 / lsb,
        lowest=format.lowest,
        highest=format.highest,
        below=below,
        above=above,
        span=span,
        per_span=1 / span,
        anchored_lowest=anchor,
        anchored_zero=anchor - least,
        anchored_highest=anchor + length - lsb,
        wraps=wraps,
        far=lsb * WRAPPING_STEPS if wraps else 1e37 if narrow else 1e300,
        anchor=anchor + (format.rounding == "AP_RND_CONV_ODD") * lsb,
        nudge=shift * lsb + tie * own,
        sign_nudge=sign_shift * lsb + sign_tie * own,
        direct_nudge=shift * lsb + tie * direct,
        direct_sign_nudge=sign_shift * lsb + sign_tie * direct,
    )
