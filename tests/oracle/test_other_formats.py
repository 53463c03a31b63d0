"""The oracle's binary32 against NumPy's, and its reading of types against the vendors' headers."""

import importlib.util
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from fixloop_oracle.arithmetic import NonFinite
from fixloop_oracle.datapath import mac
from fixloop_oracle.formats import FLOAT, FLOAT32, Quantizer, cast, parse_format


def test_binary32_rounds_as_the_hardware_does():
    codes = np.random.default_rng(0).integers(0, 0x7F7FFFFF, 300, dtype=np.uint32)
    codes = np.concatenate([codes, codes >> 9, np.uint32([0, 1, 0x7FFFFF, 0x3F7FFFFF, 0x7F7FFFFE])])
    low, high = (it.view(np.float32).astype(float) for it in (codes, codes + 1))
    ties = (low + high) / 2
    sizes = np.concatenate([low, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    for value in [*sizes.tolist(), *(-sizes).tolist()]:
        assert cast(value, "float32") == float(np.float32(value))


def test_binary32_rounds_to_binary64_first():
    tie = 1 + Fraction(1, 2**24)
    assert cast(tie + Fraction(1, 2**80), FLOAT32) == 1
    assert cast(tie + Fraction(1, 2**52), FLOAT32) == 1 + Fraction(1, 2**23)


def test_binary32_overflows_from_the_tie_above_its_largest_number():
    assert cast(2**128 - 2**103 - 2**75, FLOAT32) == 2**128 - 2**104
    with pytest.raises(NonFinite):
        cast(2**128 - 2**103, FLOAT32)
    with pytest.raises(NonFinite):
        mac(Fraction(2**127), [Fraction(2**127), Fraction(-(2**127))], [1, 1], Quantizer(FLOAT32))


def test_a_binary32_sum_rounds_every_product_and_every_addition():
    for left, right in np.random.default_rng(1).normal(size=(20, 2, 30)).astype(np.float32):
        exact = ([Fraction(float(it)) for it in side] for side in (left, right))
        assert mac(Fraction(0), *exact, Quantizer(FLOAT32)) == float(np.cumsum(left * right)[-1])


def test_float_is_binary32_only_in_a_line_of_cpp():
    assert parse_format("typedef float a_t;") is parse_format("using a_t = float;") is FLOAT32
    assert parse_format("float;") is parse_format("using a_t = double;") is FLOAT


def test_ties_go_to_odd():
    format = "ac_fixed<8,8,true,AC_RND_CONV_ODD>"
    assert [cast(it, format) for it in (-1.5, -0.5, 0.5, 1.5, 2.5, 1.75)] == [-1, -1, 1, 1, 3, 2]


VENDORS = {
    "vivado/ap_types": (
        "ap_fixed.h",
        [f"ap_fixed<5,3,(ap_q_mode){q},(ap_o_mode){o},0>" for q in range(7) for o in range(4)],
    ),
    "catapult/ac_types/include": (
        "ac_fixed.h",
        [
            *(
                f"ac_fixed<5,3,true,(ac_q_mode){q},(ac_o_mode){o}>"
                for q in range(8)
                for o in range(4)
            ),
            *("ac_int<3>", "ac_int<3,false>", "ac_fixed<5,3,false,AC_RND_CONV_ODD,AC_SAT>"),
        ],
    ),
}


@pytest.mark.nightly
@pytest.mark.parametrize("folder", VENDORS)
def test_types_mean_what_the_vendors_headers_make_of_them(folder, tmp_path):
    hls4ml = importlib.util.find_spec("hls4ml")
    if not (hls4ml and shutil.which("g++")):
        pytest.skip("needs g++, and the headers that hls4ml ships")
    header, types = VENDORS[folder]
    loops = "".join(
        f'for (int n = -200; n < 200; n++) printf("%.17g ", {it}(n / 16.0).to_double());\n'
        for it in types
    )
    (tmp_path / "casts.cpp").write_text(
        f"#include <cstdio>\n#include <{header}>\nint main() {{\n{loops}}}"
    )
    headers = Path(hls4ml.origin).parent / "templates" / folder
    subprocess.run(
        ["g++", "-w", "-I", headers, "casts.cpp", "-o", "casts"], cwd=tmp_path, check=True
    )
    printed = subprocess.check_output([tmp_path / "casts"], text=True).split()
    for text, results in zip(types, np.array(printed, float).reshape(len(types), -1), strict=True):
        assert results.tolist() == [cast(n / 16, text) for n in range(-200, 200)], text
