"""Types as people write and paste them (clauses FORMAT-8 and FORMAT-9)."""

import re
from collections.abc import Collection
from typing import NamedTuple

from fixloop.errors import InputError

ROUNDINGS = (
    "AP_TRN",
    "AP_TRN_ZERO",
    "AP_RND",
    "AP_RND_ZERO",
    "AP_RND_INF",
    "AP_RND_MIN_INF",
    "AP_RND_CONV",
)
ALL_ROUNDINGS = (*ROUNDINGS, "AP_RND_CONV_ODD")  # the last is not in AMD's headers
OVERFLOWS = ("AP_WRAP", "AP_SAT", "AP_SAT_SYM", "AP_SAT_ZERO")
MAX_WIDTH = 512
MAX_INTEGER = 480

# Compilers print a mode as its place in the enumeration, which AMD and Siemens order differently.
_ENUMERATIONS = {
    "ap_q_mode": "RND RND_ZERO RND_MIN_INF RND_INF RND_CONV TRN TRN_ZERO",
    "ap_o_mode": "SAT SAT_ZERO SAT_SYM WRAP WRAP_SM",
    "ac_q_mode": "TRN RND TRN_ZERO RND_ZERO RND_INF RND_MIN_INF RND_CONV RND_CONV_ODD",
    "ac_o_mode": "WRAP SAT SAT_ZERO SAT_SYM",
}
_FIXED = ("ap_fixed", "ap_ufixed", "fixed", "ufixed", "ac_fixed")
_INTEGERS = ("ap_int", "ap_uint", "int", "uint", "ac_int")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_EXAMPLE = "'ap_fixed<16,6,AP_RND,AP_SAT>'"


class Fields(NamedTuple):
    """Those of a Format."""

    width: int
    integer: int
    signed: bool = True
    rounding: str = "AP_TRN"
    overflow: str = "AP_WRAP"


FLOATS = {
    "float": Fields(0, 0),
    "double": Fields(0, 0),
    "float32": Fields(0, 32),
    "single": Fields(0, 32),
}


def read_type(text: str) -> Fields:
    text = _declared_type(" ".join(text.lower().split()))
    name, bracket, rest = (part.strip() for part in text.partition("<"))
    if text in FLOATS:
        return FLOATS[text]
    if fields := _matlab_type(text.replace(" ", "")):
        return fields
    _refuse_q_notation(text.replace(" ", ""))
    if name in FLOATS:
        raise InputError(f"{name} takes no fields; floats of other sizes are not supported")
    if name not in (*_FIXED, *_INTEGERS):
        raise InputError(misspelt("type", name[:40], (*_FIXED, *_INTEGERS, *FLOATS)))
    if not (bracket and rest.endswith(">")):
        raise InputError(f"expected a type and its fields, as in {_EXAMPLE}")
    return _template(name, [field.strip() for field in rest.removesuffix(">").split(",")])


def misspelt(kind: str, name: str, known: Collection[str]) -> str:
    """Suggest a name only for a slip of the keys. One that is merely alike has other bits."""
    slips = [choice for choice in known if _is_slip(name.lower(), choice.lower())]
    advice = f"did you mean {slips[0]!r}?" if len(slips) == 1 else f"choose from {', '.join(known)}"
    return f"unknown {kind} {name!r}; {advice}"


def _is_slip(typed: str, meant: str) -> bool:
    """Whether a letter was dropped, doubled, or swapped with the next."""
    splits = [(meant[:at], meant[at], meant[at + 1 :]) for at in range(len(meant))]
    return typed != meant and any(
        typed in (start + end, start + 2 * letter + end, start + end[:1] + letter + end[1:])
        for start, letter, end in splits
        if not letter.isdigit()
    )


def _declared_type(text: str) -> str:
    """The type in a `typedef` or `using` line, or any other text less a closing ; and comment."""
    text = re.split(r"//|/\*", text)[0].rstrip("; ")
    line = re.fullmatch(r"typedef (.*[ >])\w+", text) or re.fullmatch(r"using \w+ ?=(.*)", text)
    text = line[1].strip() if line else text
    if array := re.fullmatch(r"nnet::array ?<(.*),[^,<>]*>", text):  # a packet of an hls4ml stream
        text = array[1].strip()
    return "float32" if text == "float" and (line or array) else text  # as C++ means it


def _template(name: str, fields: list[str]) -> Fields:
    signed, siemens = "u" not in name, name.startswith("ac_")
    sizes = 1 if name in _INTEGERS else 2
    if siemens and len(fields) > sizes:
        place = "second" if name in _INTEGERS else "third"
        signed = _flag(fields.pop(sizes), f"the {place} field of {name}")
    if name in _INTEGERS:
        if len(fields) != 1:
            raise InputError(f"{name} takes one field, the width{', and a sign flag' * siemens}")
        fields = [fields[0], fields[0], "trn" if siemens else "trn_zero"]
    return _fixed(fields, signed, "ac" if siemens else "ap")


def _fixed(fields: list[str], signed: bool, vendor: str) -> Fields:
    if not 2 <= len(fields) <= 5:
        raise InputError("expected width, integer bits and, if wanted, rounding and overflow")
    defaults = ["trn", "wrap", "0"][len(fields) - 2 :]
    width, integer, rounding, overflow, saturation = fields + defaults
    if _whole_number("saturation bits N", saturation, 0, MAX_WIDTH):
        raise InputError("saturation bits N > 0 are not supported")
    return Fields(
        _whole_number("the width", width, 1, MAX_WIDTH),
        _whole_number("integer bits", integer, -MAX_INTEGER, MAX_INTEGER),
        signed,
        _mode("rounding mode", _mode_name(rounding, f"{vendor}_q_mode"), ALL_ROUNDINGS),
        _mode("overflow mode", _mode_name(overflow, f"{vendor}_o_mode"), OVERFLOWS),
    )


def _matlab_type(text: str) -> Fields | None:
    """Simulink's names give the fraction bits, and its blocks floor and wrap by default."""
    if match := re.fullmatch(r"([su])fix([0-9]+)(?:_e(n?)([0-9]+))?", text):
        signed, width = match[1] == "s", match[2]
        fraction = f"{'' if match[3] else '-'}{match[4] or 0}"
    elif match := re.fullmatch(r"fixdt\((.*)\)", text):
        if match[1].count(",") != 2:
            raise InputError("fixdt needs a sign flag, a width and fraction bits: fixdt(1,16,15)")
        flag, width, fraction = match[1].split(",")
        signed = _flag(flag, "the first field of fixdt")
    else:
        return None
    bits = _whole_number("the width", width, 1, MAX_WIDTH)
    point = _whole_number("fraction bits", fraction, bits - MAX_INTEGER, bits + MAX_INTEGER)
    return Fields(bits, bits - point, signed)


def _refuse_q_notation(text: str) -> None:
    if not (match := re.fullmatch(r"([su]?)q(?:([0-9]{0,3})\.)?([0-9]{1,3})", text)):
        return
    integer = int(match[2] or 0)
    width = integer + int(match[3])
    if match[1] == "u":
        raise InputError(f"names no rounding or overflow; write ap_ufixed<{width},{integer},Q,O>")
    raise InputError(
        f"is ambiguous; write ap_fixed<{width},{integer}> if its integer bits include the sign, "
        f"or ap_fixed<{width + 1},{integer + 1}> if they do not"
    )


def _flag(field: str, what: str) -> bool:
    if field not in _BOOLEANS:
        raise InputError(f"{what} is true or false, not {field!r:.40}")
    return _BOOLEANS[field]


def _whole_number(what: str, field: str, least: int, most: int) -> int:
    match = re.fullmatch(r"([+-]?)\s*([0-9]{1,9})", field)
    if not match or not least <= int(match[1] + match[2]) <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most}, not {field!r:.40}")
    return int(match[1] + match[2])


def _mode_name(field: str, enumeration: str) -> str:
    field = field.replace(" ", "").removeprefix(f"{enumeration}::")
    if match := re.fullmatch(rf"(?:\({enumeration}\))?([0-9])", field):
        numbered = dict(enumerate(_ENUMERATIONS[enumeration].split()))
        field = numbered.get(int(match[1]), field)
    is_name = re.fullmatch("[A-Za-z_]+", field)
    return "AP_" + re.sub(r"^a[pc]_", "", field[:40]).upper() if is_name else field[:40]


def _mode(kind: str, name: str, known: tuple[str, ...]) -> str:
    if name in known:
        return name
    if name == "AP_WRAP_SM":
        raise InputError("AP_WRAP_SM is not supported")
    if name in ALL_ROUNDINGS + OVERFLOWS:
        raise InputError(f"{name} is no {kind}: rounding comes first, then overflow")
    raise InputError(misspelt(kind, name, known))
