"""The primitives that are algorithms of their own: random bits and functions of binary64."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from fixloop.formats.arrays import Floats
from fixloop.program.exact import each

GOLDEN_RATIO = 0x9E3779B9
MAX_SWEEPS = 30


def mix(words: Any) -> Any:
    """PROGRAM-11, on anything that computes as 32-bit words do."""
    for _ in range(2):
        words = words + (words << 10)
        words = words ^ (words >> 6)
        words = words + (words << 3)
        words = words ^ (words >> 11)
        words = words + (words << 15)
    return words


def rotations(pattern: Any) -> list[Any]:
    return [pattern >> place & 31 for place in (27, 22, 17)]


def random_words(key: Any, pattern: Any) -> Any:
    words = pattern
    for left in rotations(pattern):
        words = words ^ (key << left | key >> ((left ^ 31) + 1 & 31))
    return words


def mixed(number: int) -> int:
    return int(mix(np.array([number % 2**32], np.uint32))[0])


def patterns(stream: int, count: int) -> np.ndarray:
    return ((mixed(stream) + GOLDEN_RATIO * np.arange(count)) % 2**32).astype(np.uint32)


def random_bits(seed: int, stream: int, step: int, count: int, bits: int) -> Floats:
    key = np.uint32(mixed(mixed(seed) + step))
    found: Floats = (random_words(key, patterns(stream, count)) >> 32 - bits).astype(float)
    return found


def apply(name: str, *operands: Floats) -> Floats:
    """PROGRAM-13. NumPy's own exp, log and tanh differ from the C library's in the last bit."""
    if name == "floor":
        return np.floor(operands[0])
    in_c: Callable[..., float] = math.pow if name == "power" else getattr(math, name)

    def one(*numbers: float) -> float:
        try:
            return in_c(*(number + 0.0 for number in numbers))
        except (OverflowError, ValueError):  # Python raises where C gives an infinity or NaN
            return float(getattr(np, name)(*(number + 0.0 for number in numbers)))

    return each(one, *operands).astype(float)


def singular_value(matrix: Floats) -> float:
    """RAIL-1: the largest, by one-sided Jacobi rotations."""
    if not np.isfinite(matrix).all():
        return float(abs(matrix).sum())
    vectors = list(matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T)
    for _ in range(MAX_SWEEPS):
        pairs = combinations(range(len(vectors)), 2)
        if not sum(_rotate(vectors, p, q) for p, q in pairs):
            break
    return math.sqrt(max(0.0, *(_dot(vector, vector) for vector in vectors)))


def _rotate(vectors: list[Floats], p: int, q: int) -> bool:
    """Make two vectors orthogonal, unless they already are."""
    first, second = vectors[p], vectors[q]
    a, b, c = _dot(first, first), _dot(second, second), _dot(first, second)
    if not abs(c) > 2.0**-53 * max(a, b):
        return False
    zeta = (b - a) / (2 * c)
    tangent = (-1.0 if zeta < 0 else 1.0) / (abs(zeta) + np.sqrt(1 + zeta * zeta))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    sine = cosine * tangent
    vectors[p], vectors[q] = cosine * first - sine * second, sine * first + cosine * second
    return True


def _dot(left: Floats, right: Floats) -> Any:
    return np.cumsum(left * right)[-1]  # unlike np.sum, it adds in order
