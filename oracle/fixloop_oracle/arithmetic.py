"""The two arithmetics for whatever is not a fixed-point cast: binary64, and 60-digit reals."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import mpmath

Scalar: TypeAlias = Any  # a float under BINARY64, an mpmath number under REAL
Vector: TypeAlias = list[Fraction]
Matrix: TypeAlias = list[Vector]

ZERO = Fraction(0)

# A context of our own leaves the precision of the caller's mpmath alone.
REALS = mpmath.MPContext()
REALS.dps = 60


class Refusal(ValueError):
    """The specification calls this input an error."""


class NonFinite(Refusal):
    """A value is NaN, infinite, or beyond the range of binary64."""


def finite(value: Scalar) -> Scalar:
    """Reals end where binary64 does, so that a diverging run stops in either arithmetic."""
    if not math.isfinite(value):
        raise NonFinite(f"{value} is not a finite binary64 number")
    return value


def exact(value: Scalar) -> Fraction:
    """The rational that an integer, a float, a Fraction or an mpmath number stands for."""
    if type(value) is Fraction:
        return value
    if isinstance(value, int):
        return Fraction(value)
    if hasattr(finite(value), "_mpf_"):
        return Fraction(*map(int, mpmath.libmp.to_rational(value._mpf_)))
    return Fraction(float(value))


def binary64_ratio(numerator: int, denominator: int) -> float:
    """Python rounds the quotient of two integers correctly, ties to even."""
    try:
        return numerator / denominator
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


def binary32_ratio(numerator: int, denominator: int) -> float:
    """The nearest number with 24 bits and no step finer than 2^−149, by way of binary64."""
    if math.isinf(double := binary64_ratio(numerator, denominator)):
        return double
    value = Fraction(double)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    if abs(value) < Fraction(2) ** exponent:
        exponent -= 1
    step = Fraction(2) ** max(exponent - 23, -149)
    nearest = round(value / step) * step
    if abs(nearest) >= 2**128:
        return math.inf if nearest > 0 else -math.inf
    return float(nearest)


@dataclass(frozen=True)
class Arithmetic:
    name: str
    ratio: Callable[[int, int], Scalar]
    sqrt: Callable[[Scalar], Scalar]
    power: Callable[[Scalar, Scalar], Scalar]
    roundoff: float
    context: Any

    def number(self, value: Scalar) -> Scalar:
        """The nearest number of this arithmetic."""
        return self.ratio(*exact(value).as_integer_ratio())

    def numbers(self, values: Iterable[Fraction]) -> list[Scalar]:
        return [self.ratio(*value.as_integer_ratio()) for value in values]

    def differences(self, left: Vector, right: Vector) -> list[Scalar]:
        """Each exact difference, rounded once."""
        return self.numbers(a - b for a, b in zip(left, right, strict=True))

    def total(self, terms: Iterable[Scalar]) -> Scalar:
        """Left to right from 0. The built-in `sum` compensates from Python 3.12 on."""
        result = self.ratio(0, 1)
        for term in terms:
            result = result + term
        return result

    def dot(self, left: list[Scalar], right: list[Scalar]) -> Scalar:
        return self.total(a * b for a, b in zip(left, right, strict=True))

    def norm(self, values: list[Scalar]) -> Scalar:
        return self.sqrt(self.dot(values, values))

    def root(self, square: Fraction) -> Scalar:
        """The square root of an exact value, which may itself lie beyond binary64."""
        root = REALS.sqrt(REALS.fdiv(*square.as_integer_ratio()))
        return root if self.context is REALS else float(root)


BINARY64 = Arithmetic("float", binary64_ratio, math.sqrt, math.pow, 2.0**-53, mpmath.fp)
REAL = Arithmetic("real", REALS.fdiv, REALS.sqrt, REALS.power, 2.0**-REALS.prec, REALS)


def flatten(matrix: Matrix) -> Vector:
    return [value for row in matrix for value in row]


def transpose(matrix: list[list[Any]]) -> list[list[Any]]:
    return [list(column) for column in zip(*matrix, strict=True)]


def exact_dot(left: Vector, right: Vector) -> Fraction:
    return sum((a * b for a, b in zip(left, right, strict=True) if a and b), ZERO)
