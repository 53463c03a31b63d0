"""Number formats and their ranges (clause FORMAT-1)."""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.spellings import OVERFLOWS, ROUNDINGS, read_type

__all__ = ["FLOAT", "FLOAT32", "OVERFLOWS", "ROUNDINGS", "Format", "parse_format"]


@dataclass(frozen=True)
class Format:
    """`ap_fixed<width, integer, rounding, overflow>`. Width 0 is FLOAT or FLOAT32."""

    width: int
    integer: int
    signed: bool = True
    rounding: str = "AP_TRN"
    overflow: str = "AP_WRAP"

    def __hash__(self) -> int:
        """Quick, as formats are the keys of many caches."""
        return self.width * 1024 + self.integer + len(self.rounding + self.overflow) * 2**20

    @property
    def is_float(self) -> bool:
        return self.width == 0

    @functools.cached_property
    def lsb(self) -> float:
        return 0.0 if self.is_float else 2.0 ** (self.integer - self.width)

    @property
    def codes(self) -> tuple[int, int]:
        """The lowest and the highest code."""
        highest = (1 << (self.width - self.signed)) - 1
        if not self.signed:
            return 0, highest
        symmetric = self.overflow == "AP_SAT_SYM" and self.width > 1
        return (-highest if symmetric else -highest - 1), highest

    @functools.cached_property
    def float_codes(self) -> tuple[float, float]:
        """The same in binary64. Past 53 bits they round inward, which keeps comparisons exact."""
        lowest, highest = (
            float(code) if abs(float(code)) <= abs(code) else math.nextafter(code, 0)
            for code in self.codes
        )
        return lowest, highest

    @functools.cached_property
    def lowest(self) -> float:
        return -math.inf if self.is_float else self.codes[0] * self.lsb

    @functools.cached_property
    def highest(self) -> float:
        return math.inf if self.is_float else self.codes[1] * self.lsb

    def holds(self, value: float) -> bool:
        """Whether `value` is exactly a value of this format."""
        if self == FLOAT32:
            with np.errstate(over="ignore"):
                return float(np.float32(value)) == value
        if self.is_float:
            return True
        code = Fraction(value) / Fraction(self.lsb)
        return code.denominator == 1 and self.codes[0] <= code <= self.codes[1]

    def __str__(self) -> str:
        if self.is_float:
            return "float32" if self == FLOAT32 else "float"
        name = "ap_fixed" if self.signed else "ap_ufixed"
        return f"{name}<{self.width},{self.integer},{self.rounding},{self.overflow}>"


FLOAT = Format(0, 0)  # binary64
FLOAT32 = Format(0, 32)  # binary32


def parse_format(text: object) -> Format:
    """Read any spelling of FORMAT-8. A Format passes through."""
    if isinstance(text, Format):
        return text
    if not isinstance(text, str):
        raise InputError(f"a format is text such as 'ap_fixed<16,6>', not {text!r:.60}")
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"format {text!r:.80}: {error}") from None


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> Format:
    return Format(*read_type(text))
