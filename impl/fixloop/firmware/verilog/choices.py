"""Comparing signals and choosing among them (clause PROGRAM-7)."""

import math
from collections.abc import Sequence

from fixloop.firmware.verilog import arithmetic
from fixloop.firmware.verilog.netlist import Netlist
from fixloop.firmware.verilog.signals import ONE, ZERO, Signal, aligned, common_grid, constant


def less(net: Netlist, a: Signal, b: Signal) -> Signal:
    if (known := _settled_order(a, b)) is not None:
        return ONE if known else ZERO
    flag = net.wire(_is_less(a, b), 0, 1)
    net.orders[flag] = a, b
    return flag


def at_most(net: Netlist, a: Signal, b: Signal) -> Signal:
    above = less(net, b, a)
    return net.wire(f"!{above.text()}", 1 - above.high, 1 - above.low)


def equal(net: Netlist, a: Signal, b: Signal) -> Signal:
    if a == b:
        return ONE
    if _settled_order(a, b) or _settled_order(b, a):
        return ZERO
    return net.wire(" == ".join(aligned(a, b)), 0, 1)


def _settled_order(a: Signal, b: Signal) -> bool | None:
    """Whether a < b, if their ranges decide it."""
    exponent = common_grid([a, b])
    (a_low, a_high), (b_low, b_high) = a.codes(exponent), b.codes(exponent)
    if a == b or a_low >= b_high:
        return False
    return True if a_high < b_low else None


def _is_less(a: Signal, b: Signal) -> str:
    if not b.wire:
        return _is_below(a, math.ceil(b.low * b.lsb / a.lsb))
    if not a.wire:
        return _is_below(b, math.floor(a.low * a.lsb / b.lsb) + 1, negated=True)
    return " < ".join(aligned(a, b))


def _is_below(a: Signal, code: int, negated: bool = False) -> str:
    """Against zero or a power of two, which most rails are, the top bits decide without a carry."""
    sign, place = a.bit(a.width), abs(code).bit_length() - 1
    if code and abs(code) != 1 << place:
        return (" >= " if negated else " < ").join(aligned(a, constant(code).scaled(a.exponent)))
    if not code:
        return "!" * negated + sign
    top = a.bits(a.width, place)
    if code < 0:
        return f"!{sign} || (&{top})" if negated else f"{sign} && !(&{top})"
    if not a.signed:
        return f"|{top}" if negated else f"!(|{top})"
    return f"!{sign} && (|{top})" if negated else f"{sign} || !(|{top})"


def select(net: Netlist, condition: Signal, yes: Signal, no: Signal) -> Signal:
    if not condition.low <= 0 <= condition.high or yes == no:
        return yes
    if condition.is_zero:
        return no
    exponent = common_grid([yes, no])
    (yes_low, yes_high), (no_low, no_high) = yes.codes(exponent), no.codes(exponent)
    larger, smaller = (net.orders.get(condition) == pair for pair in ((no, yes), (yes, no)))
    low = max(yes_low, no_low) if larger else min(yes_low, no_low)
    high = min(yes_high, no_high) if smaller else max(yes_high, no_high)
    result = net.wire("{} ? {} : {}".format(condition.wire, *aligned(yes, no)), low, high, exponent)
    _note_power_of_two(net, result, condition, yes, no)
    return result


def _note_power_of_two(net: Netlist, result: Signal, condition: Signal, *options: Signal) -> None:
    """A choice between a shifted 1 and another power of two can still scale by a shift."""
    shifted = [it.wire in net.logarithms for it in options]
    ones = [it.low == it.high == 1 for it in options]
    if result.wire and any(shifted) and sum(shifted) + sum(ones) == len(options):
        own = [(net.logarithms.get(it.wire, ZERO), it.exponent - result.exponent) for it in options]
        logarithms = [arithmetic.add(net, places, constant(more)) for places, more in own]
        net.logarithms[result.wire] = select(net, condition, *logarithms)


def larger(net: Netlist, a: Signal, b: Signal) -> Signal:
    return select(net, less(net, a, b), b, a)


def greatest(net: Netlist, signals: Sequence[Signal]) -> Signal:
    if not (half := len(signals) // 2):
        return signals[0]
    return larger(net, greatest(net, signals[:half]), greatest(net, signals[half:]))


def limited(net: Netlist, a: Signal, least: Signal, most: Signal, zero: bool = False) -> Signal:
    """Past either constant, a becomes that constant, or else zero. Ends out of reach are free."""
    passed = [(pair, end) for *pair, end in ((most, a, most), (a, least, least))]
    passed = [(pair, end) for pair, end in passed if _settled_order(*pair) is not False]
    ends = [ZERO if zero else end for _, end in passed]
    if not passed or _settled_order(*passed[0][0]):
        return ends[0] if passed else a
    exponent = common_grid([a, *ends])
    *texts, otherwise = aligned(*ends, a)
    tests = (f"({_is_less(*it[0])}) ? {text} :" for it, text in zip(passed, texts, strict=True))
    lsb, (low, high) = ONE.scaled(exponent).lsb, a.codes(exponent)
    low = max(low, math.ceil(least.low * least.lsb / lsb))
    high = min(high, math.floor(most.low * most.lsb / lsb))
    if zero:
        low, high = min(low, 0), max(high, 0)
    return net.wire("\n".join([*tests, otherwise]), low, high, exponent)


def whole_number(net: Netlist, a: Signal, least: int, most: int) -> Signal:
    """An index, or the amount of a shift."""
    return limited(net, arithmetic.floor(net, a), constant(least), constant(most))
