"""formats.md: the cast."""

import math
import sys
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, example, for_all, premise, scaled, share, within
from fixloop_conformance.harness.agreement import check_casts
from fixloop_conformance.harness.reference import vectors
from fixloop_conformance.harness.words import MODE_PAIRS, ROUNDINGS, WIDEST, word, words
from fixloop_oracle.formats import Quantizer, cast, overflows, parse_format

every_mode_pair = pytest.mark.parametrize("modes", MODE_PAIRS, ids="-".join)


def probes(codes) -> np.ndarray:
    """In LSBs: each code, the quarters after it, and the floats next to it and to its tie."""
    codes = np.asarray(codes, dtype=float)
    edges = np.concatenate([codes, codes + 0.5])
    # Next to 0 lie subnormals, which a later scaling would not keep.
    beside = (np.where(edges, np.nextafter(edges, way * np.inf), way * 2.0**-60) for way in (1, -1))
    return np.concatenate([edges, codes + 0.25, codes + 0.75, *beside])


@cache
def small_format_table(width, signed, modes):
    """In LSBs, from a whole range below the format to one above: values, results, overflows."""
    quantizer = Quantizer(parse_format(word(width, width, *modes, signed)))
    least, greatest = quantizer.format.codes
    values = probes(range(least - 2**width - 1, greatest + 2**width + 2))
    rows = [(quantizer.encode(*v.as_integer_ratio()), quantizer.overflows) for v in values.tolist()]
    results, running_total = np.array(rows).T
    return values, results, np.diff(running_total, prepend=0) > 0


def check_small_formats(subject, clause_id, modes, overflowing):
    for width in range(1, 7):
        for signed in (True, False):
            values, results, overflowed = small_format_table(width, signed, modes)
            chosen = overflowed == overflowing
            # Moving the binary point scales values and results alike, and exactly.
            points = [-2, width + 2, *range(-1, width + 2)]
            for integer in points[: scaled(len(points))]:
                format, lsb = word(width, integer, *modes, signed), 2.0 ** (integer - width)
                with example(int(chosen.sum())):
                    check_casts(
                        subject, clause_id, format, values[chosen] * lsb, results[chosen] * lsb
                    )


@st.composite
def casts(draw, formats=words()):  # noqa: B008
    """A format and values: on and between its codes, near its rails, and of any size at all."""
    format = draw(formats)
    fixed = parse_format(format)
    least, greatest = fixed.codes
    codes = draw(st.lists(st.integers(least - 2, greatest + 2), min_size=1, max_size=3))
    anywhere = draw(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=4))
    return format, [*(probes([*codes, least, greatest]) * float(fixed.lsb)).tolist(), *anywhere]


def quantize(subject, values, format) -> np.ndarray:
    return np.asarray(subject.quantize(np.array(values, dtype=float), format), dtype=float)


@clause("FORMAT-1")
@for_all(casts(), examples=100)
def test_every_result_is_a_value_of_the_format(subject, case):
    format, values = case
    fixed = parse_format(format)
    for value, result in zip(values, quantize(subject, values, format).tolist(), strict=True):
        code = Fraction(result) / fixed.lsb
        assert code.denominator == 1, f"Q({value!r}) = {result!r} is off the grid of {format}"
        assert fixed.codes[0] <= code <= fixed.codes[1], f"Q({value!r}) is outside {format}"
        assert result or math.copysign(1, result) > 0, f"Q({value!r}) is a negative zero"


@clause("FORMAT-1")
@pytest.mark.parametrize(
    ("format", "rails"),
    [
        ("ap_fixed<4,2,AP_RND,AP_SAT>", [-2, 1.75]),
        ("ap_fixed<4,2,AP_RND,AP_SAT_SYM>", [-1.75, 1.75]),
        ("ap_fixed<1,1,AP_RND,AP_SAT_SYM>", [-1, 0]),
        ("ap_ufixed<4,2,AP_RND,AP_SAT_SYM>", [0, 3.75]),
        ("ap_fixed<3,-2,AP_RND,AP_SAT>", [-0.125, 0.09375]),
        ("ap_fixed<3,5,AP_RND,AP_SAT>", [-16, 12]),
    ],
)
def test_rails(subject, format, rails):
    check_casts(subject, "FORMAT-1", format, [-100, 100], rails)


@clause("FORMAT-2")
@every_mode_pair
def test_rounding_of_every_value_up_to_six_bits(subject, modes):
    check_small_formats(subject, "FORMAT-2", modes, overflowing=False)


@clause("FORMAT-3")
@every_mode_pair
def test_overflow_of_every_value_up_to_six_bits(subject, modes):
    check_small_formats(subject, "FORMAT-3", modes, overflowing=True)


@clause("FORMAT-2", "FORMAT-3")
@for_all(casts(), examples=150)
def test_casts_of_any_size_match_the_oracle(subject, case):
    format, values = case
    fixed = parse_format(format)
    check_casts(subject, "FORMAT-2 or FORMAT-3", format, values, [cast(v, fixed) for v in values])


@clause("FORMAT-2", "FORMAT-3")
@pytest.mark.parametrize("integer", [-30, 4, 60])
def test_casts_of_the_largest_and_smallest_floats(subject, integer):
    sizes = [sys.float_info.max, 1e290, sys.float_info.min, math.ulp(0.0), 0.0]
    values = [sign * size for size in sizes for sign in (1, -1)]
    for modes in MODE_PAIRS:
        format = word(12, integer, *modes)
        with example(len(values)):
            expected = [cast(value, format) for value in values]
            check_casts(subject, "FORMAT-2 or FORMAT-3", format, values, expected)


@clause("FORMAT-4")
@for_all(casts(), examples=100)
def test_casting_twice_changes_nothing(subject, case):
    format, values = case
    once = quantize(subject, values, format)
    check_casts(subject, "FORMAT-4", format, once, once)


@clause("FORMAT-5")
@for_all(casts(), examples=100)
def test_rounding_error_is_bounded(subject, case):
    format, values = case
    fixed = parse_format(format)
    inside = [value for value in values if not overflows(value, fixed)]
    premise(inside)
    truncates = fixed.rounding.startswith("AP_TRN")
    for value, result in zip(inside, quantize(subject, inside, format).tolist(), strict=True):
        error = abs(Fraction(result) - Fraction(value))
        within(error, fixed.lsb if truncates else fixed.lsb / 2, f"error of Q({value!r})")
        assert error != fixed.lsb, f"Q({value!r}) is a whole LSB away"


@clause("FORMAT-6")
@for_all(casts(), examples=100)
def test_casts_keep_order(subject, case):
    format, values = case
    fixed = parse_format(format)
    saturates = fixed.overflow in ("AP_SAT", "AP_SAT_SYM")
    rising = sorted(value for value in values if saturates or not overflows(value, fixed))
    premise(len(rising) > 1)
    share("saturating formats", saturates, at_least=0.1)
    assert (np.diff(quantize(subject, rising, format)) >= 0).all()


@clause("FORMAT-7")
@pytest.mark.parametrize("width", [31, 32, 33, WIDEST])
def test_word_boundaries(subject, width):
    powers = {0, 30, 31, 32, width - 1, width, width + 1}
    codes = [sign * 2**power + step for power in powers for sign in (1, -1) for step in (-1, 0)]
    for number, modes in enumerate(MODE_PAIRS):
        for signed in (True, False):
            format = word(width, (width, 1, -3, width + 5, 16)[number % 5], *modes, signed)
            fixed = parse_format(format)
            values = (probes(codes) * float(fixed.lsb)).tolist()
            with example(len(values)):
                check_casts(subject, "FORMAT-7", format, values, [cast(v, fixed) for v in values])


SPELLINGS = {
    "ap_fixed<6,3>": word(6, 3, "AP_TRN", "AP_WRAP"),
    "ap_ufixed<6,3,AP_RND>": word(6, 3, "AP_RND", "AP_WRAP", signed=False),
    " AP_Fixed < 6, 3, ap_rnd_conv, Ap_Sat, 0 > ": word(6, 3, "AP_RND_CONV", "AP_SAT"),
    "fixed<6,3,RND,SAT_SYM>": word(6, 3, "AP_RND", "AP_SAT_SYM"),
    "ufixed<6,-1,TRN_ZERO,AP_SAT>": word(6, -1, "AP_TRN_ZERO", "AP_SAT", signed=False),
    "ac_fixed<6,3>": word(6, 3, "AP_TRN", "AP_WRAP"),
    "ac_fixed<6,3,true,AC_RND_INF,AC_SAT_ZERO>": word(6, 3, "AP_RND_INF", "AP_SAT_ZERO"),
    "ac_fixed<6,3,false,AC_RND>": word(6, 3, "AP_RND", "AP_WRAP", signed=False),
    "ap_int<3>": word(3, 3, "AP_TRN_ZERO", "AP_WRAP"),
    "ap_uint<3>": word(3, 3, "AP_TRN_ZERO", "AP_WRAP", signed=False),
    "int<3>": word(3, 3, "AP_TRN_ZERO", "AP_WRAP"),
    "uint<1>": word(1, 1, "AP_TRN_ZERO", "AP_WRAP", signed=False),
    "ac_int<3>": word(3, 3, "AP_TRN", "AP_WRAP"),
    "ac_int<3, false>": word(3, 3, "AP_TRN", "AP_WRAP", signed=False),
    "typedef ap_fixed<6,3,AP_RND> weight2_t; // dense": word(6, 3, "AP_RND", "AP_WRAP"),
    "using bias_t = ap_ufixed<6, 3>;": word(6, 3, "AP_TRN", "AP_WRAP", signed=False),
    "typedef nnet::array<ap_fixed<6,3>, 4*1> input_t;": word(6, 3, "AP_TRN", "AP_WRAP"),
    "ap_fixed<6, 3, (ap_q_mode)5, (ap_o_mode)3, 0>": word(6, 3, "AP_TRN", "AP_WRAP"),
    "ap_fixed<6, 3, 0, 0, 0>": word(6, 3, "AP_RND", "AP_SAT"),
    "ap_fixed<6,3,ap_q_mode::AP_RND_INF>": word(6, 3, "AP_RND_INF", "AP_WRAP"),
    "ac_fixed<6, 3, true, (ac_q_mode)5, (ac_o_mode)3>": word(6, 3, "AP_RND_MIN_INF", "AP_SAT_SYM"),
    "sfix6_En4": word(6, 2, "AP_TRN", "AP_WRAP"),
    "ufix2_E1": word(2, 3, "AP_TRN", "AP_WRAP", signed=False),
    "sfix3": word(3, 3, "AP_TRN", "AP_WRAP"),
    "fixdt(1, 6, 4)": word(6, 2, "AP_TRN", "AP_WRAP"),
    "fixdt(false,2,-1)": word(2, 3, "AP_TRN", "AP_WRAP", signed=False),
    "Float": "float",
    "double": "float",
    "float32": "float32",
    "single": "float32",
    "typedef float real_t;": "float32",
    "ac_fixed<6,3,true,AC_RND_CONV_ODD>": word(6, 3, "AP_RND_CONV_ODD", "AP_WRAP"),
    "typedef double real_t;": "float",
} | {f"fixed<6,3,{mode[3:]}>": word(6, 3, mode, "AP_WRAP") for mode in ROUNDINGS}


@clause("FORMAT-8")
@pytest.mark.parametrize("spelling", list(SPELLINGS))
def test_spellings(subject, spelling):
    values = [*(np.arange(-300, 300) / 32).tolist(), 0.1, -0.1]
    meant = parse_format(SPELLINGS[spelling])
    check_casts(subject, "FORMAT-8", spelling, values, [cast(value, meant) for value in values])


@clause("FORMAT-8")
def test_binary32_at_its_ties_and_its_ends(subject):
    ties = [1 + 2.0**-24, 1 + 3 * 2.0**-24, 2.0**-150, 3 * 2.0**-150, 2.0**-126 - 2.0**-150]
    sizes = [*ties, *np.nextafter(ties, 9).tolist(), 2.0**128 - 2.0**104, 0.1]
    values = [sign * size for size in sizes for sign in (1, -1)]
    check_casts(subject, "FORMAT-8", "float32", values, [cast(v, "float32") for v in values])


@clause("FORMAT-9")
@pytest.mark.parametrize(
    ("value", "format"),
    [
        (1.0, "ap_fixed<8,4,AP_RND,AP_WRAP_SM>"),
        (1.0, "ap_fixed<8,4,AP_RND,AP_WRAP,1>"),
        (1.0, "ap_fixed<0,0>"),
        (1.0, "ap_fixed<-3,1>"),
        (1.0, "ap_fixed<8,4,AP_SAT,AP_RND>"),
        (1.0, "ap_fixed<8>"),
        (1.0, "ap_fixed<8, 4, (ap_q_mode)0, (ap_o_mode)4, 0>"),
        (1.0, "ap_fixed<8, 4, (ap_q_mode)7>"),
        (1.0, "ap_fixed<8, 4, (ap_o_mode)3, (ap_q_mode)0>"),
        (1.0, "Q1.15"),
        (1.0, "fixdt(1,16)"),
        (1.0, "float16"),
        (math.nan, word(8, 4)),
        (math.inf, word(8, 4)),
        (-math.inf, word(8, 4, overflow="AP_WRAP")),
    ],
)
def test_refusals(subject, value, format):
    with pytest.raises(ValueError):  # noqa: PT011  the spec fixes no wording
        subject.quantize(np.array([0.5, value]), format)


@clause("FORMAT-9")
@for_all(casts(words(range(WIDEST + 1, 80))), examples=40)
def test_wider_words_are_exact_or_refused(subject, case):
    format, values = case
    for value in values[::3]:
        try:
            (result,) = np.asarray(subject.quantize(np.array([value]), format)).tolist()
        except ValueError:
            share("casts past 48 bits refused", 1)
        else:
            share("casts past 48 bits refused", 0)
            assert result == cast(value, format), f"Q({value!r}) is approximated in {format}"


@clause("FORMAT-10")
@pytest.mark.parametrize("file", ["casts.jsonl", "reported_faults.jsonl"])
def test_golden_casts(subject, file):
    for line in vectors(file):
        with example(len(line["inputs"])):
            check_casts(subject, "FORMAT-10", line["format"], line["inputs"], line["expected"])
