"""APyTypes as a subject that covers casts alone.

    fixloop conform --impl fixloop_conformance.examples.apytypes_casts:factory

APyTypes does all the rounding, wrapping and saturating. It has only signed words, and no
counterpart of AP_SAT_SYM or AP_SAT_ZERO, so the adapter builds those from its casts. It reads no
format text either, so the oracle's parser does that.
"""

import numpy as np
from apytypes import APyFixed, OverflowMode, QuantizationMode

from fixloop_oracle.formats import Fixed, parse_format

ROUNDINGS = {
    "AP_TRN": QuantizationMode.TRN,
    "AP_TRN_ZERO": QuantizationMode.TRN_ZERO,
    "AP_RND": QuantizationMode.RND,
    "AP_RND_ZERO": QuantizationMode.RND_ZERO,
    "AP_RND_INF": QuantizationMode.RND_INF,
    "AP_RND_MIN_INF": QuantizationMode.RND_MIN_INF,
    "AP_RND_CONV": QuantizationMode.RND_CONV,
    "AP_RND_CONV_ODD": QuantizationMode.RND_CONV_ODD,
}


class APyTypesCasts:
    def quantize(self, values, format):
        target = parse_format(format)
        if not isinstance(target, Fixed):
            return np.array(values, np.float32 if str(target) == "float32" else float).astype(float)
        if not np.isfinite(values).all():
            raise ValueError(f"{format} holds no NaN or infinity")
        return np.array([_as_float(_cast(value, target), target) for value in values.tolist()])


def factory():
    return APyTypesCasts()


def _cast(value: float, target: Fixed) -> int:
    """The code of Q(value)."""
    fraction = target.width - target.integer
    # `from_float` always rounds ties away from zero, so the value goes in with all of its bits.
    numerator, denominator = value.as_integer_ratio()
    point = denominator.bit_length() - 1
    integer = max(numerator.bit_length() - point, target.integer, 0) + 2
    whole = APyFixed(numerator % 2 ** (integer + point), int_bits=integer, frac_bits=point)
    rounded = whole.cast(integer, fraction, ROUNDINGS[target.rounding])
    # An unsigned word is the upper half of a signed word with one more bit.
    overflow = OverflowMode.WRAP if target.overflow == "AP_WRAP" else OverflowMode.SAT
    fitted = rounded.cast(target.integer + (not target.signed), fraction, overflow=overflow)
    code = _code(fitted)
    if target.overflow == "AP_WRAP":
        return code if target.signed else code % 2**target.width
    if target.overflow == "AP_SAT_ZERO" and fitted != rounded:
        return 0
    return max(code, target.codes[0])


def _code(number: APyFixed) -> int:
    bits = number.to_bits()
    return bits - 2**number.bits if bits >> (number.bits - 1) else bits


def _as_float(code: int, target: Fixed) -> float:
    if float(code) != code:
        raise ValueError(f"a value of {target} does not fit binary64")
    return float(code * target.lsb)
