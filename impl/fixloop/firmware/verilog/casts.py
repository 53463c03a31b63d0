"""Casts, with logic only for what the range lets happen (clauses FORMAT-2 and FORMAT-3)."""

from fixloop.firmware.verilog.arithmetic import floor
from fixloop.firmware.verilog.choices import limited
from fixloop.firmware.verilog.netlist import Netlist
from fixloop.firmware.verilog.signals import ZERO, Signal, any_of, constant
from fixloop.formats.fixed import Format

# For each mode to nearest: the bit that decides a tie, and the value with which it rounds up.
_TIES = {
    "AP_RND_ZERO": ("sign", 1),
    "AP_RND_INF": ("sign", 0),
    "AP_RND_CONV": ("odd", 1),
    "AP_RND_CONV_ODD": ("odd", 0),
    "AP_RND": ("never", 0),
    "AP_RND_MIN_INF": ("never", 1),
}


def cast(net: Netlist, a: Signal, format: Format) -> Signal:
    whole = any_of(format)
    rounded = _rounded(net, a, whole.exponent, format.rounding)
    if format.overflow == "AP_WRAP":
        return _wrapped(net, rounded, format)
    least, most = (constant(code).scaled(whole.exponent) for code in format.codes)
    return limited(net, rounded, least, most, zero=format.overflow == "AP_SAT_ZERO")


def _rounded(net: Netlist, a: Signal, exponent: int, mode: str) -> Signal:
    dropped = exponent - a.exponent
    if dropped <= 0 or not (rounds_up := _rounds_up(a, dropped, mode)):
        return floor(net, a, exponent)
    low, high = (_rounded_code(code, dropped, mode) for code in (a.low, a.high))
    carry = f"$signed({{1'b0, {rounds_up}}})" if a.signed else f"({rounds_up})"
    return net.wire(f"({a.text()} >>> {dropped}) + {carry}", low, high, exponent)


def _rounds_up(a: Signal, dropped: int, mode: str) -> str | None:
    """The condition for adding 1 to the floor, unless it never holds."""
    if mode in ("AP_TRN", "AP_TRN_ZERO"):
        toward_zero = mode == "AP_TRN_ZERO" and a.signed
        return f"{a.bit(a.width)} && (|{a.bits(dropped - 1)})" if toward_zero else None
    (decider, wanted), half = _TIES[mode], a.bit(dropped - 1)
    reasons = [f"(|{a.bits(dropped - 2)})"] * (dropped > 1)
    if decider == "odd" or (decider == "sign" and a.signed):
        reasons.append("!" * (not wanted) + a.bit(dropped if decider == "odd" else a.width))
    elif not wanted:
        return half
    return f"{half} && ({' || '.join(reasons)})" if reasons else None


def _rounded_code(code: int, dropped: int, mode: str) -> int:
    kept, rest = divmod(code, 1 << dropped)
    if mode == "AP_TRN_ZERO":
        return kept + (code < 0 < rest)
    (decider, wanted), half = _TIES[mode], 1 << dropped - 1
    tie_goes_up = {"sign": code < 0, "odd": kept & 1, "never": 0}[decider] == wanted
    return kept + (rest > half or (rest == half and tie_goes_up))


def _wrapped(net: Netlist, a: Signal, format: Format) -> Signal:
    if a.is_zero or (width := format.integer - a.exponent) <= 0:
        return ZERO
    lowest = -(1 << width - 1) if format.signed else 0
    first, last = ((code - lowest) >> width for code in (a.low, a.high))  # the turns it makes
    if first == last == 0:
        return a
    if first == last:
        return net.wire(a.text(), a.low - (first << width), a.high - (first << width), a.exponent)
    return net.wire(a.text(), lowest, lowest + (1 << width) - 1, a.exponent)
