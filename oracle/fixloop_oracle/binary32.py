"""The format `float32`."""

import math
import struct
from dataclasses import replace

from fixloop_oracle import formats
from fixloop_oracle.arithmetic import BINARY64, binary64_ratio
from fixloop_oracle.formats import Floating, Format


def binary32_ratio(numerator: int, denominator: int) -> float:
    """PROGRAM-4: to binary64, and from there to binary32."""
    double = binary64_ratio(numerator, denominator)
    try:
        return float(struct.unpack("<f", struct.pack("<f", double))[0])
    except OverflowError:
        return math.copysign(math.inf, double)


FLOAT32 = Floating(replace(BINARY64, name="float32", ratio=binary32_ratio))


def parse_format(text: str) -> Format:
    return FLOAT32 if text == "float32" else formats.parse_format(text)
