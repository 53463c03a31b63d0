"""Fixed-point formats and their spellings (clauses FORMAT-1, FORMAT-8 and FORMAT-9)."""

import functools
import math
import re
from dataclasses import dataclass
from fractions import Fraction

from fixloop.errors import InputError, unknown

ROUNDINGS = (
    "AP_TRN",
    "AP_TRN_ZERO",
    "AP_RND",
    "AP_RND_ZERO",
    "AP_RND_INF",
    "AP_RND_MIN_INF",
    "AP_RND_CONV",
)
OVERFLOWS = ("AP_WRAP", "AP_SAT", "AP_SAT_SYM", "AP_SAT_ZERO")
MAX_WIDTH = 512
MAX_INTEGER = 480

_TYPES = ("ap_fixed", "ap_ufixed", "fixed", "ufixed", "ac_fixed", "ap_int", "ap_uint", "float")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Format:
    """`ap_fixed<width, integer, rounding, overflow>`. Width 0 is FLOAT, which is binary64."""

    width: int
    integer: int
    signed: bool = True
    rounding: str = "AP_TRN"
    overflow: str = "AP_WRAP"

    @property
    def is_float(self) -> bool:
        return self.width == 0

    @property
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

    @property
    def lowest(self) -> float:
        return -math.inf if self.is_float else self.codes[0] * self.lsb

    @property
    def highest(self) -> float:
        return math.inf if self.is_float else self.codes[1] * self.lsb

    def holds(self, value: float) -> bool:
        """Whether `value` is exactly a value of this format."""
        if self.is_float:
            return True
        code = Fraction(value) / Fraction(self.lsb)
        return code.denominator == 1 and self.codes[0] <= code <= self.codes[1]

    def __str__(self) -> str:
        if self.is_float:
            return "float"
        name = "ap_fixed" if self.signed else "ap_ufixed"
        return f"{name}<{self.width},{self.integer},{self.rounding},{self.overflow}>"


FLOAT = Format(0, 0)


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
    name, bracket, rest = (part.strip() for part in text.lower().partition("<"))
    if name not in _TYPES:
        raise InputError(unknown("type", name[:40], _TYPES))
    if name == "float" and not bracket:
        return FLOAT
    if name == "float" or not rest.endswith(">"):
        raise InputError("expected a type and its fields, as in 'ap_fixed<16,6,AP_RND,AP_SAT>'")
    fields = [field.strip() for field in rest.removesuffix(">").split(",")]
    signed = name not in ("ap_ufixed", "ufixed", "ap_uint")
    if name in ("ap_int", "ap_uint"):
        if len(fields) != 1:
            raise InputError(f"{name} takes one field, the width")
        fields = [fields[0], fields[0], "trn_zero"]
    if name == "ac_fixed" and len(fields) > 2:
        flag = fields.pop(2)
        if flag not in _BOOLEANS:
            raise InputError(f"the third field of ac_fixed is true or false, not {flag!r:.40}")
        signed = _BOOLEANS[flag]
    return _from_fields(fields, signed)


def _from_fields(fields: list[str], signed: bool) -> Format:
    if not 2 <= len(fields) <= 5:
        raise InputError("expected width, integer bits and, if wanted, rounding and overflow")
    width, integer, rounding, overflow, saturation = (
        fields + ["trn", "wrap", "0"][len(fields) - 2 :]
    )
    if _mode_name(overflow) == "AP_WRAP_SM":
        raise InputError("AP_WRAP_SM is not supported")
    if _whole_number("saturation bits N", saturation, 0, MAX_WIDTH):
        raise InputError("saturation bits N > 0 are not supported")
    return Format(
        _whole_number("the width", width, 1, MAX_WIDTH),
        _whole_number("integer bits", integer, -MAX_INTEGER, MAX_INTEGER),
        signed,
        _mode("rounding mode", rounding, ROUNDINGS),
        _mode("overflow mode", overflow, OVERFLOWS),
    )


def _whole_number(what: str, field: str, least: int, most: int) -> int:
    match = re.fullmatch(r"([+-]?)\s*([0-9]{1,9})", field)
    if not match or not least <= int(match[1] + match[2]) <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most}, not {field!r:.40}")
    return int(match[1] + match[2])


def _mode_name(field: str) -> str:
    return "AP_" + re.sub(r"^a[pc]_", "", field[:40]).upper()


def _mode(kind: str, field: str, known: tuple[str, ...]) -> str:
    name = _mode_name(field)
    if name in known:
        return name
    if name in ROUNDINGS + OVERFLOWS:
        raise InputError(f"{name} is no {kind}: rounding comes first, then overflow")
    raise InputError(unknown(kind, name, known))
