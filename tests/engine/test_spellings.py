"""The parser reads types as the oracle does, and says what is wrong with the others."""

import pytest

from fixloop.errors import InputError
from fixloop.formats.fixed import FLOAT32
from fixloop.formats.precision import Precision
from fixloop_conformance.core.test_formats import SPELLINGS
from fixloop_oracle import formats as oracle

NUMBERED = [
    *(f"ap_fixed<8,4,(ap_q_mode){q},(ap_o_mode){q % 4},0>" for q in range(7)),
    *(f"ac_fixed<8,4,1,(ac_q_mode){q},(ac_o_mode){q % 4}>" for q in range(8)),
]


@pytest.mark.parametrize("text", [*SPELLINGS, *NUMBERED])
def test_a_spelling_serves_as_a_whole_precision(text):
    assert str(Precision.resolve(text, 1)[0]["weight"]) == str(oracle.parse_format(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Q1.15", "ap_fixed<16,1> if its integer bits include the sign, or ap_fixed<17,2> if"),
        ("q15", "ap_fixed<15,0> if .* ap_fixed<16,1> if"),
        ("UQ8.8", "ap_ufixed<16,8,"),
        ("fixdt(1,16)", "fraction bits"),
        ("fixdt(1,16,0.5,0)", "fraction bits"),
        ("fixdt(2,16,15)", "true or false"),
        ("sfix0", "width must be"),
        ("ac_int<8,AC_RND>", "second field of ac_int is true or false"),
        ("ap_ufixd<8,4>", "did you mean 'ap_ufixed'"),
        ("typedef ap_fixed<8,4> a; typedef ap_fixed<9,4> b;", "must be a whole number"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Precision.resolve(text, 1)


@pytest.mark.parametrize(
    "text",
    [
        *("float16", "bfloat16", "float<24,2,8>", "ap_float<32,8>", "ac_float<25,2,8>", "floats"),
        *("ac_uint<8>", "ac_ufixed<8,4>", "sc_int<8>", "sc_fixed<8,4>", "sfixed<8,4>", "int8"),
        *("a_int<8>", "fixed<8,4,RND_CONV_EVEN>", "fixed<8,4,TRN_INF>", "fixed<8,4,RND,SAT_INF>"),
    ],
)
def test_no_hint_suggests_other_bits(text):
    for precision in (text, {"weight": text}, {"preset": text}):
        with pytest.raises(InputError) as refusal:
            Precision.resolve(precision, 1)
        assert "did you mean" not in str(refusal.value)


def test_binary32_knows_its_values():
    assert [FLOAT32.holds(it) for it in (0.5, 2.0**-149, 0.1, 1e39)] == [True, True, False, False]
    assert (FLOAT32.is_float, str(FLOAT32)) == (True, "float32")
