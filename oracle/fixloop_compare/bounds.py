"""BOUND-1 and HESSIAN-3: how far a log figure may lie from the oracle's.

These figures steer nothing, so the spec lets their sums run in any order. The oracle's figure
meets the same bound as the subject's, hence the two lie within twice that bound of each other.
"""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import pairwise, product
from typing import Any

import numpy as np

from fixloop_compare.clauses import COUNTER_CLAUSES
from fixloop_compare.table import Opened
from fixloop_oracle import hessian
from fixloop_oracle.arithmetic import Matrix, Vector, exact
from fixloop_oracle.datapath import each
from fixloop_oracle.loop import Loop

ROUNDOFF = 2.0**-53

# Between these sizes no square of a value, or of a difference of two, overflows or underflows.
SQUARES_SAFELY = (2.0**-450, 2.0**450)


def gamma(roundings: int) -> float:
    return roundings * ROUNDOFF / (1 - roundings * ROUNDOFF)


def squares_safely(tensors: Iterable[Any]) -> bool:
    """The premise of BOUND-1."""
    parts = [np.asarray(tensor, float).ravel() for tensor in tensors if tensor is not None]
    sizes = np.abs(np.concatenate(parts))
    least, greatest = SQUARES_SAFELY
    return bool(np.all((sizes == 0) | ((sizes > least) & (sizes < greatest))))


def sums_squares(field: str) -> bool:
    """Whether the field's bound rests on that premise."""
    is_counter = field.startswith(tuple(COUNTER_CLAUSES))
    return not is_counter and field.endswith(("norm", "cosine", "gain", "output_error"))


def gain_roundings(loop: Loop) -> int:
    shapes = list(pairwise(loop.layers))
    if loop.controller.get("gain_norm") != "spectral":
        return sum(inputs + 1 for inputs, _ in shapes)
    return sum(240 * q * q + q * (p + 2) + 1 for q, p in map(sorted, shapes))


def figure_bound(loop: Loop, record: Mapping[str, Any], field: str, layer: int | None) -> float:
    """BOUND-1 for one figure of the oracle's `record`; 0 for a field defined in every bit."""
    value = record[field] if layer is None else record[field][layer]
    size, count = abs(float(value or 0)), loop.parameter_count
    if value is None and layer is not None:  # of a frozen layer
        return 0.0
    if field.startswith(tuple(COUNTER_CLAUSES)):
        return 2 * gamma(2) * size if field.startswith("rail_") else 0.0
    tensor, _, ending = field.rpartition("_")
    if ending in ("p05", "p50", "p95") and layer is not None:
        inputs, outputs = loop.layers[layer : layer + 2]
        count = outputs * (loop.batch if tensor == "activation" else inputs + loop.bias)
        size = max(abs(float(record[f"{tensor}_{end}"][layer])) for end in ("min", "max"))
        return 2 * gamma(4 * count + 4) * size
    if ending == "cosine":
        return 2 * gamma(3 * count + 12)
    if ending == "norm":
        return 2 * gamma(count + 4) * size
    if field == "output_error":
        return 2 * gamma(loop.batch * loop.layers[-1] + 4) * size
    if field == "alpha" and record["alpha_least"] != record["alpha_greatest"]:
        return 2 * gamma(count) * size
    if field == "gain":
        return 2 * gamma(gain_roundings(loop)) * size
    return 0.0


def cross_entropy_bound(logits: Any, targets: Any) -> float:
    """CLASSIFY-4: how far a logged loss may lie from the true one."""
    z, y = np.asarray(logits, float), np.asarray(targets, float)
    batch, classes = z.shape
    sizes = np.abs(y) * (1 + math.log(classes) + (z.max(axis=1, keepdims=True) - z))
    return float(gamma(batch * classes + classes + 11) * sizes.sum() / batch)


def is_near_a_kink(loop: Loop, theta: Vector, x: Matrix, error_share: float) -> bool:
    """Whether an error of that share of its terms could change the sign of a hidden z."""
    layers, sizes = loop.unpack(theta), loop.unpack(list(map(abs, theta)))
    for depth, sample in product(range(1, len(layers)), x):
        z = hessian.real_forward(layers[:depth], sample).output
        terms = hessian.real_forward(sizes[:depth], list(map(abs, sample))).output
        if any(abs(a) < Fraction(error_share) * b for a, b in zip(z, terms, strict=True)):
            return True
    return False


def hessian_roundings(loop: Loop) -> int:
    """K of HESSIAN-3."""
    return 2 * sum(width + 2 for width in loop.layers) + 2 * loop.batch * loop.layers[-1] + 4


def hessian_bounds(loop: Loop, theta: list[Any], opened: Opened) -> dict[str, float]:
    """HESSIAN-3 for the four figures of a step that started from `theta`. Kinks have no bound."""
    theta = list(map(exact, theta))
    x, y = (each(exact, rows) for rows in (opened["input"][0], opened["target"][-1]))
    if is_near_a_kink(loop, theta, x, gamma(hessian_roundings(loop))):
        return dict.fromkeys(hessian.FIELDS, math.inf)
    uncast = Loop.build(
        layers=loop.layers, bias=loop.bias, loss=loop.loss, learning_rate=1, real=True
    )
    sizes = hessian.hessian(uncast, list(map(abs, theta)), each(abs, x), each(lambda v: -abs(v), y))
    frobenius = math.hypot(*(size for row in sizes for size in loop.arithmetic.numbers(row)))
    eigenvalue = 2 * gamma(hessian_roundings(loop) + 8 * loop.parameter_count**2) * frobenius
    rate = abs(float(loop.rate) * float(hessian.relative_gain(loop)))
    radius = rate * eigenvalue + 2 * gamma(3) * (1 + rate * frobenius)
    return dict(zip(hessian.FIELDS, (eigenvalue, eigenvalue, radius, radius), strict=True))
