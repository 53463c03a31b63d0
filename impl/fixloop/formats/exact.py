"""Results that need more than 53 bits.

Each function returns a *stand-in*: a binary64 number whose cast equals the cast of the exact
result, in every rounding and overflow mode of a word up to 48 bits. It is the result itself if
that is a multiple of half an LSB, and otherwise a number between the two such multiples around it.
"""

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.lanes import (
    Lanes,
    ceil,
    count,
    floor,
    fmod,
    product_error,
    rint,
    where,
)
from fixloop.formats.casting import Tensor

ENGINE_WIDTH = 48
ENGINE_INTEGER = 200  # keeps the product of two fixed-point values well inside binary64's range


@inline
def is_exact(peak: float, grid: float) -> bool:
    """Whether multiples of `grid` up to `peak` fit binary64, with four bits to spare.

    The spare bits keep a rounded quotient, nudged or not, on the right side of every multiple.
    """
    return peak < grid * 2.0**49


@inline
def product_stand_in(left: Lanes, right: Lanes, tensor: Tensor) -> Lanes:
    product = left * right
    halves = product * (2 * tensor.scale)
    # Rounding to binary64 can land on a multiple of half an LSB, but it cannot cross one.
    if count((halves == rint(halves)) & (left != 0.0) & (right != 0.0)):
        return _recover_product(left, right, tensor)
    return product


@kernel
def _recover_product(left: Lanes, right: Lanes, tensor: Tensor) -> Lanes:
    high, low = left * right, product_error(left, right)
    # Float operands can take a product out of binary64's range, at either end.
    vanished, exploded = high == 0.0, abs(high) > 2.0**1000
    sign = _sign(left) * _sign(right)
    high = where(vanished, sign * 2.0**-1000, where(exploded, sign * 2.0**1000, high))
    return _stand_in(high, where(vanished | exploded, 0.0, low), 1.0, tensor)


@kernel
def sum_stand_in(left: Lanes, right: Lanes, divisor: float, tensor: Tensor) -> Lanes:
    """For (left + right) / divisor, where the divisor is a whole number."""
    high, low = _two_sum(left, right)
    return _stand_in(high, low, divisor, tensor)


@inline
def _stand_in(high: Lanes, low: Lanes, divisor: float, tensor: Tensor) -> Lanes:
    # Far outside the format, only the sign and the code modulo 2^48 matter.
    modulus = divisor * tensor.lsb * 2.0**ENGINE_WIDTH
    far = abs(high) >= modulus
    halves = where(far, _sign(high) * 2.0 ** (ENGINE_WIDTH + 3), 0.0)
    if count(far):
        high, low = fmod(high, modulus), fmod(low, modulus)
    high, low = _in_halves(high, tensor), _in_halves(low, tensor)
    if divisor != 1 or count(far):
        high_quotient, high = _divide(high, divisor)
        low_quotient, low = _divide(low, divisor)
        halves = halves + high_quotient + low_quotient
        high, low = _two_sum(high, low)
    down, up = floor(high), ceil(high)
    whole = down == up
    down, up = (
        down - where(whole & (low < 0.0), 1.0, 0.0),
        up + where(whole & (low > 0.0), 1.0, 0.0),
    )
    if divisor != 1:
        down, up = floor(down / divisor), ceil(up / divisor)
    return (halves + (down + up) * 0.5) * (tensor.lsb * 0.5)


@inline
def _in_halves(values: Lanes, tensor: Tensor) -> Lanes:
    scaled = values * (2 * tensor.scale)
    return where(scaled == 0.0, values, scaled)  # a value that underflows keeps its sign


@inline
def _divide(values: Lanes, divisor: float) -> tuple[Lanes, Lanes]:
    """A whole quotient and its exact remainder."""
    quotient = rint(values / divisor)
    return quotient, values - quotient * divisor - product_error(quotient, divisor)


@inline
def _two_sum(left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    """Knuth's rounded sum and its exact error."""
    high = left + right
    right_part = high - left
    return high, (left - (high - right_part)) + (right - right_part)


@inline
def _sign(values: Lanes) -> Lanes:
    return where(values > 0.0, 1.0, where(values < 0.0, -1.0, 0.0))
