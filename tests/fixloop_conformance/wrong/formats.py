"""Tempting mistakes in casts, spellings and roles."""

from dataclasses import replace
from fractions import Fraction

from fixloop_conformance.wrong import wrong
from fixloop_oracle import formats


@wrong("formats:code_range", caught_by="FORMAT-1")
def symmetric_saturation_keeps_the_lowest_code(right, format):
    return right(replace(format, overflow="AP_SAT"))


@wrong("formats:code_range", caught_by="FORMAT-1")
def one_bit_symmetric_word_loses_minus_one(right, format):
    least, greatest = right(format)
    return (-greatest if format.signed and format.overflow == "AP_SAT_SYM" else least), greatest


@wrong("formats:round_ratio", caught_by="FORMAT-2")
def truncation_toward_zero(right, numerator, denominator, rounding):
    return right(numerator, denominator, "AP_TRN_ZERO" if rounding == "AP_TRN" else rounding)


@wrong("formats:tie_goes_up", caught_by="FORMAT-2")
def ap_rnd_ties_to_even(right, floor, rounding):
    return right(floor, "AP_RND_CONV" if rounding == "AP_RND" else rounding)


@wrong("formats:tie_goes_up", caught_by="FORMAT-2")
def ap_rnd_ties_away_from_zero(right, floor, rounding):
    return right(floor, "AP_RND_INF" if rounding == "AP_RND" else rounding)


@wrong("formats:round_ratio", caught_by="FORMAT-2")
def adding_a_half_in_binary64(right, numerator, denominator, rounding):
    if rounding == "AP_RND" and abs(numerator) < denominator:
        return int((numerator / denominator + 0.5) // 1)
    return right(numerator, denominator, rounding)


@wrong("formats:overflowed_code", caught_by="FORMAT-3")
def saturating_where_it_should_wrap(right, code, format):
    return right(code, replace(format, overflow=format.overflow.replace("WRAP", "SAT")))


@wrong("formats:overflowed_code", caught_by="FORMAT-3")
def ap_sat_zero_goes_to_the_rail(right, code, format):
    return right(code, replace(format, overflow=format.overflow.removesuffix("_ZERO")))


@wrong("formats:round_ratio", caught_by="FORMAT-4")
def truncation_lowers_exact_negative_values(right, numerator, denominator, rounding):
    exact_and_negative = rounding == "AP_TRN" and numerator < 0 and numerator % denominator == 0
    return right(numerator, denominator, rounding) - exact_and_negative


@wrong("formats:round_ratio", caught_by="FORMAT-5")
def rounding_twice_through_a_guard_bit(right, numerator, denominator, rounding):
    return right(right(2 * numerator, denominator, rounding), 2, rounding)


@wrong("formats:overflowed_code", caught_by="FORMAT-6")
def saturation_always_takes_the_upper_rail(right, code, format):
    return right(code if format.overflow == "AP_WRAP" else abs(code) << format.width, format)


@wrong("formats:round_ratio", caught_by="FORMAT-7")
def codes_pass_through_32_bits(right, numerator, denominator, rounding):
    return (right(numerator, denominator, rounding) + 2**31) % 2**32 - 2**31


@wrong("formats:parse_format", caught_by="FORMAT-8")
def ap_int_rounds_down(right, text):
    return replace(right(text), rounding="AP_TRN") if "int<" in str(text) else right(text)


@wrong("formats:fixed_from_fields", caught_by="FORMAT-8")
def ac_int_truncates_like_ap_int(right, family, fields):
    format = right(family, fields)
    return replace(format, rounding="AP_TRN_ZERO") if family == "AC_INT" else format


@wrong("formats:mode_names", caught_by="FORMAT-8")
def siemens_modes_are_numbered_as_amds(right, vendor, fields):
    return right("AP", [field.replace("(AC_", "(AP_") for field in fields])


@wrong("formats:bare_type", caught_by="FORMAT-8")
def float_in_a_typedef_is_binary64(right, text):
    return "FLOAT" if "TYPEDEF FLOAT" in text else right(text)


@wrong("formats:tie_goes_up", caught_by="FORMAT-2")
def ties_to_odd_go_to_even(right, floor, rounding):
    return right(floor, rounding.removesuffix("_ODD"))


@wrong("formats:parse_format", caught_by="FORMAT-9")
def ap_wrap_sm_is_taken_for_ap_wrap(right, text):
    return right(text.replace("_SM", "") if isinstance(text, str) else text)


@wrong("formats:Quantizer.encode", caught_by="FORMAT-10")
def values_pass_through_24_bits(right, quantizer, numerator, denominator):
    spare = max(numerator.bit_length() - 24, 0)
    return right(quantizer, numerator >> spare << spare, denominator)


@wrong("precision:single_format", caught_by="DATAPATH-1")
def a_single_format_also_casts_the_rate(right, format):
    return right(format) | {"rate": format}


@wrong("precision:fill_missing", caught_by="DATAPATH-1")
def a_missing_bias_stays_float(right, given):
    return right({"bias": formats.FLOAT} | given)


@wrong("precision:layer_roles", caught_by="DATAPATH-8")
def layer_overrides_are_ignored(right, base, given, override, own):
    return right(base, given, {}, own)


@wrong("loop:cast_learning_rate", caught_by="DATAPATH-6")
def the_learning_rate_is_not_cast(right, learning_rate, format):
    right(learning_rate, format)
    return Fraction(learning_rate)
