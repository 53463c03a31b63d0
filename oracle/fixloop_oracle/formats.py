"""FORMAT-1 to FORMAT-9: formats, their spellings, and the cast."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

from fixloop_oracle.arithmetic import BINARY64, REAL, Refusal, Scalar, binary32_ratio, exact

ROUNDINGS = (
    "AP_TRN",
    "AP_TRN_ZERO",
    "AP_RND",
    "AP_RND_ZERO",
    "AP_RND_INF",
    "AP_RND_MIN_INF",
    "AP_RND_CONV",
    "AP_RND_CONV_ODD",
)
OVERFLOWS = ("AP_WRAP", "AP_SAT", "AP_SAT_SYM", "AP_SAT_ZERO")

# FORMAT-8: the modes that a compiler prints as 0, 1, 2, …
NUMBERED_MODES = {
    "AP_Q_MODE": ["RND", "RND_ZERO", "RND_MIN_INF", "RND_INF", "RND_CONV", "TRN", "TRN_ZERO"],
    "AP_O_MODE": ["SAT", "SAT_ZERO", "SAT_SYM", "WRAP", "WRAP_SM"],
    "AC_Q_MODE": [
        *("TRN", "RND", "TRN_ZERO", "RND_ZERO"),
        *("RND_INF", "RND_MIN_INF", "RND_CONV", "RND_CONV_ODD"),
    ],
    "AC_O_MODE": ["WRAP", "SAT", "SAT_ZERO", "SAT_SYM"],
}


@dataclass(frozen=True)
class Fixed:
    width: int
    integer: int
    signed: bool = True
    rounding: str = "AP_TRN"
    overflow: str = "AP_WRAP"

    @cached_property
    def lsb(self) -> Fraction:
        return Fraction(2) ** (self.integer - self.width)

    @cached_property
    def codes(self) -> tuple[int, int]:
        return code_range(self)

    @property
    def lowest(self) -> Fraction:
        return self.codes[0] * self.lsb

    @property
    def highest(self) -> Fraction:
        return self.codes[1] * self.lsb

    def __str__(self) -> str:
        family = "ap_fixed" if self.signed else "ap_ufixed"
        return f"{family}<{self.width},{self.integer},{self.rounding},{self.overflow}>"


@dataclass(frozen=True)
class Floating:
    """A format without rails, whose cast rounds a ratio to the nearest of its numbers."""

    name: str
    nearest: Callable[[int, int], Scalar]

    def __str__(self) -> str:
        return self.name


Format: TypeAlias = Fixed | Floating
FLOAT = Floating("float", BINARY64.ratio)
FLOAT32 = Floating("float32", binary32_ratio)
UNCAST = Floating("real", REAL.ratio)


def code_range(format: Fixed) -> tuple[int, int]:
    """FORMAT-1: the least and the greatest code."""
    if not format.signed:
        return 0, (1 << format.width) - 1
    half = 1 << (format.width - 1)
    symmetric = format.overflow == "AP_SAT_SYM" and format.width > 1
    return (1 - half if symmetric else -half), half - 1


def tie_goes_up(floor: int, rounding: str) -> bool:
    """FORMAT-2: whether floor + 1/2 rounds to floor + 1."""
    match rounding:
        case "AP_RND":
            return True
        case "AP_RND_ZERO":
            return floor < 0
        case "AP_RND_INF":
            return floor >= 0
        case "AP_RND_CONV":
            return floor % 2 == 1
        case "AP_RND_CONV_ODD":
            return floor % 2 == 0
    return False


def round_ratio(numerator: int, denominator: int, rounding: str) -> int:
    """FORMAT-2: round a ratio, whose denominator is positive, to an integer."""
    floor, remainder = divmod(numerator, denominator)
    if remainder == 0 or rounding == "AP_TRN":
        return floor
    if rounding == "AP_TRN_ZERO":
        return floor + (floor < 0)
    if 2 * remainder == denominator:
        return floor + tie_goes_up(floor, rounding)
    return floor + (2 * remainder > denominator)


def root_stand_in(square: Fraction, lsb: Fraction) -> Fraction:
    """A rational that every rounding mode treats as it does the root.

    Modes differ only at multiples of half an LSB. So this is the root itself if it is such a
    multiple, and otherwise the middle between the two around it.
    """
    in_halves = 4 * square / lsb**2
    halves = math.isqrt(math.floor(in_halves))
    return (2 * halves + (halves**2 != in_halves)) * lsb / 4


def overflowed_code(code: int, format: Fixed) -> int:
    """FORMAT-3: what becomes of a code outside the range."""
    least, greatest = format.codes
    if format.overflow == "AP_WRAP":
        return least + (code - least) % (1 << format.width)
    if format.overflow == "AP_SAT_ZERO":
        return 0
    return least if code < least else greatest


class Quantizer:
    """Q for one format, counting the casts that overflow.

    A *code* is an integer number of LSBs, or for a floating format the number itself. A sum of
    codes needs no further rounding, which lets a multiply-accumulate stay in codes.
    """

    def __init__(self, format: Format) -> None:
        self.format = format
        self.overflows = 0
        self.underflows = 0  # of OPTIMIZER-4, which the optimiser counts
        lsb = format.lsb if isinstance(format, Fixed) else Fraction(1)
        self.lsb_numerator, self.lsb_denominator = lsb.as_integer_ratio()

    def __call__(self, value: Fraction) -> Fraction:
        return self.decode(self.encode(*value.as_integer_ratio()))

    def encode(self, numerator: int, denominator: int) -> Scalar:
        """The code of Q(numerator / denominator): round first, then handle overflow."""
        if isinstance(self.format, Floating):
            return self.format.nearest(numerator, denominator)
        in_lsbs = numerator * self.lsb_denominator, denominator * self.lsb_numerator
        return self.fit(round_ratio(*in_lsbs, self.format.rounding))

    def fit(self, code: Scalar) -> Scalar:
        format = self.format
        if format is FLOAT32 and math.isfinite(code):
            # The sum was made in binary64. With 53 ≥ 2·24 + 2 bits, rounding twice does no harm.
            return binary32_ratio(*code.as_integer_ratio())
        if isinstance(format, Floating) or format.codes[0] <= code <= format.codes[1]:
            return code
        self.overflows += 1
        return overflowed_code(code, format)

    def decode(self, code: Scalar) -> Fraction:
        if isinstance(self.format, Floating):
            return exact(code)
        return Fraction(code * self.lsb_numerator, self.lsb_denominator)


def cast(value: Scalar, format: Format | str) -> Fraction:
    """Q(value). NaN and infinity are refused."""
    return Quantizer(parse_format(format))(exact(value))


def overflows(value: Scalar, format: Format | str) -> bool:
    quantizer = Quantizer(parse_format(format))
    quantizer(exact(value))
    return quantizer.overflows > 0


def parse_format(text: Format | str) -> Format:
    """FORMAT-8 and FORMAT-9."""
    if not isinstance(text, str):
        return text
    try:
        return format_from_name(bare_type(text.upper()))
    except ValueError as error:
        raise Refusal(f"{text!r}: {error}") from None


def bare_type(text: str) -> str:
    """The type without spaces, or the C++ around it. In C++, `float` is binary32."""
    plain = bare = re.sub(r"(?s)(//|/\*).*", "", text).strip().rstrip(";").strip()
    for wrapping in (
        r"TYPEDEF\s(.*[\s>])\w+",
        r"USING\s+\w+\s*=(.*)",
        r"NNET::ARRAY\s*<(.*),[^,<>]*>",
    ):
        if match := re.fullmatch(wrapping, bare, re.DOTALL):
            bare = match[1].strip()
    return "FLOAT32" if bare == "FLOAT" != plain else "".join(bare.split())


def format_from_name(name: str) -> Format:
    if name in ("FLOAT", "DOUBLE"):
        return FLOAT
    if name in ("FLOAT32", "SINGLE"):
        return FLOAT32
    if match := re.fullmatch(r"([SU])FIX(\d+)(?:_E(N?\d+))?", name):
        exponent = int((match[3] or "0").replace("N", "-"))
        return checked_fixed(match[2], int(match[2]) + exponent, match[1] == "S", [])
    if match := re.fullmatch(r"FIXDT\((\w+),(\d+),([-+]?\d+)\)", name):
        return checked_fixed(match[2], int(match[2]) - int(match[3]), is_true(match[1]), [])
    if match := re.fullmatch(r"(\w+)<(.*)>", name):
        return fixed_from_fields(match[1], match[2].split(","))
    raise ValueError("not a format")


def fixed_from_fields(family: str, fields: list[str]) -> Fixed:
    match family, fields:
        case (("AP_INT" | "AP_UINT" | "INT" | "UINT"), [width]):
            return checked_fixed(width, width, "U" not in family, ["AP_TRN_ZERO"])
        case "AC_INT", [width, *flag] if len(flag) < 2:
            return checked_fixed(width, width, all(map(is_true, flag)), [])
        case "AC_FIXED", [width, integer]:
            return checked_fixed(width, integer, True, [])
        case "AC_FIXED", [width, integer, flag_text, *modes] if len(modes) < 3:
            return checked_fixed(width, integer, is_true(flag_text), mode_names("AC", modes))
        case (("AP_FIXED" | "AP_UFIXED" | "FIXED" | "UFIXED"), [width, integer, *rest]):
            if rest[2:] not in ([], ["0"]):
                raise ValueError("saturation bits are not supported")
            return checked_fixed(width, integer, "U" not in family, mode_names("AP", rest[:2]))
    raise ValueError("not a format")


def is_true(flag: str) -> bool:
    if flag not in ("TRUE", "1", "FALSE", "0"):
        raise ValueError(f"{flag} is neither true nor false")
    return flag in ("TRUE", "1")


def mode_names(vendor: str, fields: list[str]) -> list[str]:
    """The rounding mode and then the overflow mode, each given by name or by number."""
    names = []
    for kind, field in zip((f"{vendor}_Q_MODE", f"{vendor}_O_MODE"), fields, strict=False):
        mode = field.removeprefix(f"({kind})").removeprefix(f"{kind}::")
        by_number = {str(number): name for number, name in enumerate(NUMBERED_MODES[kind])}
        names.append("AP_" + re.sub("^A[PC]_", "", by_number.get(mode, mode)))
    return names


def checked_fixed(width: str, integer: str | int, signed: bool, modes: list[str]) -> Fixed:
    format = Fixed(int(width), int(integer), signed, *modes)
    if format.width < 1:
        raise ValueError("the width must be at least 1")
    if format.rounding not in ROUNDINGS:
        raise ValueError(f"rounding mode {format.rounding} is not supported")
    if format.overflow not in OVERFLOWS:
        raise ValueError(f"overflow mode {format.overflow} is not supported")
    return format
