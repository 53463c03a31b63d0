"""Exact arithmetic on signals (clauses PROGRAM-3 and PROGRAM-9)."""

from itertools import product

from fixloop.firmware.verilog.netlist import Netlist
from fixloop.firmware.verilog.signals import ZERO, Signal, aligned, common_grid, constant


def add(net: Netlist, a: Signal, b: Signal) -> Signal:
    if a.is_zero or b.is_zero:
        return b if a.is_zero else a
    exponent = common_grid([a, b])
    (a_low, a_high), (b_low, b_high) = a.codes(exponent), b.codes(exponent)
    return net.wire(" + ".join(aligned(a, b)), a_low + b_low, a_high + b_high, exponent)


def subtract(net: Netlist, a: Signal, b: Signal) -> Signal:
    if a == b:
        return ZERO
    if a.is_zero or b.is_zero:
        return negate(net, b) if a.is_zero else a
    exponent = common_grid([a, b])
    (a_low, a_high), (b_low, b_high) = a.codes(exponent), b.codes(exponent)
    return net.wire(" - ".join(aligned(a, b)), a_low - b_high, a_high - b_low, exponent)


def negate(net: Netlist, a: Signal) -> Signal:
    return net.wire(f"-{a.text()}", -a.high, -a.low, a.exponent)


def absolute(net: Netlist, a: Signal) -> Signal:
    if not a.low < 0 < a.high:
        return negate(net, a) if a.signed else a
    return net.wire(f"{a.bit(a.width)} ? -{a.wire} : {a.wire}", 0, a.magnitude, a.exponent)


def multiply(net: Netlist, a: Signal, b: Signal) -> Signal:
    """A factor that is known to be a power of two takes no multiplier."""
    for value, factor in (a, b), (b, a):
        if not factor.wire and abs(factor.low) == 1:
            return (negate(net, value) if factor.signed else value).scaled(factor.exponent)
    for value, factor in (a, b), (b, a):
        if factor.wire in net.logarithms:
            return shift(net, value, net.logarithms[factor.wire]).scaled(factor.exponent)
    corners = [x * y for x, y in product((a.low, a.high), (b.low, b.high))]
    low = max(min(corners), 0) if a.wire and a.wire == b.wire else min(corners)
    factors = sorted(it.text(signed=a.signed or b.signed) for it in (a, b))
    return net.wire(" * ".join(factors), low, max(corners), a.exponent + b.exponent)


def shift(net: Netlist, value: Signal, amount: Signal) -> Signal:
    """value · 2^amount, for an amount that is a whole number."""
    least, most = amount.codes(0)
    if least == most:
        return value.scaled(least)
    places, span = subtract(net, amount, constant(least)), most - least
    low, high = min(value.low, value.low << span), max(value.high, value.high << span)
    result = net.wire(f"{value.text()} <<< {places.text(0)}", low, high, value.exponent + least)
    if value.low == value.high == 1:
        net.logarithms[result.wire] = places
    return result


def floor(net: Netlist, a: Signal, exponent: int = 0) -> Signal:
    """Down to a multiple of 2^exponent."""
    if (dropped := exponent - a.exponent) <= 0:
        return a
    return net.wire(f"{a.text()} >>> {dropped}", a.low >> dropped, a.high >> dropped, exponent)
