"""Division, square root, leading one and random bits (clauses PROGRAM-9 to PROGRAM-11).

A quotient or a root comes as a *stand-in*, which every cast to its format treats as it does the
exact value: that value if it is a multiple of half an LSB, and else a number between the same two.
"""

import math
from fractions import Fraction

from fixloop.firmware.verilog.arithmetic import absolute, add, floor, multiply, negate
from fixloop.firmware.verilog.choices import equal, larger, less, select
from fixloop.firmware.verilog.netlist import Netlist
from fixloop.firmware.verilog.signals import ONE, ZERO, Signal, constant, literal
from fixloop.program.functions import mixed, rotations

WORD = 2**32


def quotient(net: Netlist, a: Signal, b: Signal, half: int) -> Signal:
    """`half` is the exponent of half an LSB. The result means nothing where b is zero."""
    if a.is_zero or b.is_zero:
        return ZERO
    if not b.wire:
        return _times_reciprocal(net, a, 1 / (b.low * b.lsb), half)
    size = _long_division(net, absolute(net, a), absolute(net, b), half)
    same_sign = equal(net, less(net, a, ZERO), less(net, b, ZERO))
    return select(net, same_sign, size, negate(net, size))


def _long_division(net: Netlist, a: Signal, b: Signal, half: int) -> Signal:
    exponent = min(a.exponent - b.exponent, half)
    above = Signal(*a.codes(exponent + b.exponent))
    function = net.function("quotient", above=above.width, below=b.width)
    call = f"{function}({a.text(exponent + b.exponent)}, {b.wire})"
    low, high = above.low // b.high, above.high // max(b.low, 1)
    return net.wire(call, 2 * low, 2 * high + 1, exponent - 1)


def _times_reciprocal(net: Netlist, a: Signal, reciprocal: Fraction, half: int) -> Signal:
    """Dividing by a constant takes one multiplier.

    A quotient is either a multiple of half an LSB, or at least 2^grid away from one. The product
    is off by under half of that, so adding that half and flooring gives a stand-in.
    """
    if reciprocal.denominator.bit_count() == 1:
        return multiply(net, a, constant(reciprocal))
    in_halves = a.lsb * reciprocal / ONE.scaled(half).lsb
    grid = half - (in_halves.denominator - 1).bit_length()
    fine = grid - a.exponent - a.magnitude.bit_length()
    nearly = constant(round(reciprocal / ONE.scaled(fine).lsb)).scaled(fine)
    return floor(net, add(net, multiply(net, a, nearly), ONE.scaled(grid - 1)), grid)


def root(net: Netlist, a: Signal, half: int) -> Signal:
    """The result means nothing where a is negative."""
    if (a := larger(net, ZERO, a)).is_zero:
        return ZERO
    exponent = min(a.exponent // 2, half)
    square = Signal(*a.codes(2 * exponent))
    function, ends = net.function("root", bits=(square.width + 1) // 2), (square.low, square.high)
    low, high = (2 * math.isqrt(it) + (math.isqrt(it) ** 2 < it) for it in ends)
    return net.wire(f"{function}({a.text(2 * exponent)})", low, high, exponent - 1)


def leading_one(net: Netlist, a: Signal, zero: int) -> Signal:
    if (size := absolute(net, a)).is_zero:
        return constant(zero)
    ends = [size.exponent + max(code, 1).bit_length() - 1 for code in (size.low, size.high)]
    ends += [zero] * (size.low == 0)
    result = Signal(min(ends), max(ends))
    function = net.function("leading_one", result=result, value=size, zero=zero)
    return net.wire(f"{function}({size.text()})", result.low, result.high)


def random_bits(net: Netlist, step: Signal, seed: int, pattern: int, bits: int) -> Signal:
    """All elements of all streams share the wire of the key."""
    key = net.wire(f"{net.function('mix')}({literal(mixed(seed))} + {step.wire})", 0, WORD - 1).wire
    turned = (
        f"{{{key}[{31 - n}:0], {key}[31:{32 - n}]}}" if n else key for n in rotations(pattern)
    )
    word = net.wire(" ^ ".join([literal(pattern), *turned]), 0, WORD - 1)
    return floor(net, word.scaled(bits - 32))
