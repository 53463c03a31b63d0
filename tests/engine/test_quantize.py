"""`fixloop.quantize` past what the conformance suite asks of any implementation."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fixloop
from fixloop.formats.fixed import OVERFLOWS, ROUNDINGS, Format, parse_format
from fixloop_oracle import formats as oracle

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=400)
FORMATS = st.builds(
    Format,
    st.integers(1, 130) | st.sampled_from([53, 54, 55, 64, 512]),
    st.integers(-70, 130) | st.sampled_from([-480, 480]),
    st.booleans(),
    st.sampled_from(ROUNDINGS),
    st.sampled_from(OVERFLOWS),
)


def check_exact_or_refused(value, target):
    exact = oracle.cast(value, str(target))
    if Fraction(float(exact)) == exact:
        assert fixloop.quantize([value], target).tolist() == [exact]
    else:
        with pytest.raises(fixloop.InputError, match="does not fit binary64"):
            fixloop.quantize([value], target)


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False), FORMATS)
def test_any_value_in_any_format_is_exact_or_refused(value, target):
    check_exact_or_refused(value, target)


@pytest.mark.parametrize("width", [53, 54, 55, 64, 70])
def test_the_rails_of_wide_words_are_exact_or_refused(width):
    edges = [2.0 ** (width + shift) for shift in (-1, 0, 1)]
    near = [np.nextafter(edge, side) for edge in edges for side in (0, edge, np.inf)]
    for signed, overflow in itertools.product((True, False), OVERFLOWS):
        for value in (*near, *np.negative(near), -1.0, -4096.0):
            check_exact_or_refused(float(value), Format(width, width, signed, "AP_TRN", overflow))


@pytest.mark.parametrize(
    "values",
    [0.3, [], [[0.3, -0.3]], np.arange(12.0).reshape(3, 4).T[::2], np.float32([0.3]), [True, 7]],
)
def test_the_shape_is_kept(values):
    result = fixloop.quantize(values, "ap_fixed<8,6>")
    assert result.dtype == np.float64
    assert np.array_equal(result, np.floor(np.asarray(values, float) * 4) / 4)


def test_the_input_is_left_alone_and_writable():
    values = np.array([0.3])
    fixloop.quantize(values, "float")[0] = 1
    assert values.tolist() == [0.3]
    assert values.flags.writeable


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([0, np.nan], r"values\[1\] is nan"),
        ([2**60 + 1], "cannot hold exactly"),
        ([2**70 + 1], "cannot hold exactly"),
        ([Fraction(1, 3)], "cannot hold exactly"),
        (["1.5"], "real numbers"),
        ([1j], "real numbers"),
        ([[1], [2, 3]], "rectangular"),
        (np.ma.masked_array([1.0], [True]), "real numbers"),
    ],
)
def test_values_that_cannot_be_cast_exactly_are_refused(values, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        fixloop.quantize(values, "ap_fixed<8,4>")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ap_fixd<8,4>", "did you mean 'ap_fixed'"),
        ("ap_fixed<8,4,AP_RDN>", "did you mean 'AP_RND'"),
        ("ap_fixed<8,4,AP_SAT,AP_RND>", "rounding comes first"),
        ("ap_fixed<8,4,AP_RND,AP_WRAP_SM>", "AP_WRAP_SM is not supported"),
        ("ap_fixed<8,4,AP_RND,AP_WRAP,2>", "saturation bits"),
        ("ap_fixed<0,4>", "width must be"),
        ("ap_int<8,4>", "takes one field"),
        ("ap_fixed<8>", "expected width, integer bits"),
        ("ac_fixed<8,4,AC_RND>", "true or false"),
        (8, "a format is text"),
    ],
)
def test_a_bad_format_names_its_cause(text, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        fixloop.quantize([0], text)


PIECES = ["ap_fixed", "ac_fixed", "ap_uint", "float", "<", ">", ",", "8", "-3", "9" * 30, "٣", " "]


@seeded
@given(
    st.text() | st.lists(st.sampled_from([*PIECES, "true", *ROUNDINGS, *OVERFLOWS])).map("".join)
)
def test_any_text_gives_a_format_or_one_line(text):
    try:
        outcome = parse_format(text)
    except fixloop.InputError as error:
        outcome = str(error)
    if isinstance(outcome, Format):
        assert parse_format(str(outcome)) == outcome
    else:
        assert len(outcome.splitlines()) == 1
