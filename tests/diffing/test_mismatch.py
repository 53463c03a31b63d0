import json
import math
from dataclasses import replace
from fractions import Fraction

import pytest

from fixloop_compare.mismatch import Mismatch

ONE_LOW = Mismatch(
    "BACKPASS-4",
    "weight_gradient",
    Fraction(21, 64),
    0.3125,
    step=212,
    layer=1,
    index=(0, 3),
    format="ap_fixed<10,4,AP_RND,AP_SAT>",
    replay="fixloop diff study.toml --run tight-none-seed3 --step 212",
)


def test_a_mismatch_says_where_to_look():
    assert str(ONE_LOW).splitlines() == [
        "BACKPASS-4 failed at step 212: layer 1 weight gradient [0, 3], "
        "ap_fixed<10,4,AP_RND,AP_SAT>",
        "  oracle 0.328125 (code 21), subject 0.3125 (code 20): 1 LSB low",
        "  replay: fixloop diff study.toml --run tight-none-seed3 --step 212",
    ]


@pytest.mark.parametrize(
    ("changes", "ending", "lsbs"),
    [
        ({"found": 21.25 / 64}, "(off the grid): 0.25 LSB high", 0.25),
        ({"format": "float", "expected": 1.0, "found": 1 + 2**-51}, ": 2 ulp high", 2),
        ({"format": "float", "expected": 0.0, "found": 1.0}, "subject 1.0", "inf"),
        ({"found": math.nan}, "subject nan", None),
        ({"format": None, "expected": None, "found": 1.0}, "oracle null, subject 1.0", None),
        ({"format": None, "bound": 1e-15}, ": beyond the bound of 1e-15", None),
    ],
)
def test_odd_values_are_told_in_text_and_in_strict_json(changes, ending, lsbs):
    mismatch = replace(ONE_LOW, **changes)
    assert str(mismatch).splitlines()[1].endswith(ending)
    assert json.loads(json.dumps(mismatch.as_dict(), allow_nan=False))["lsbs"] == lsbs
