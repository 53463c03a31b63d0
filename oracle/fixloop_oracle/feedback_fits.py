"""The local fits, each as its clause writes it (FEEDBACK-6, 7, 9 and 10)."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from mpmath import det, eigsy, eye, fdot, inverse, log, matrix, mpf, sqrt

from fixloop_oracle.feedback_network import mean_of
from fixloop_oracle.feedback_tensors import (
    Number,
    Tensor,
    adjoint,
    correlate,
    dot,
    indices,
    links,
    minus,
    norm,
    plus,
    scaled,
    shape_of,
)

Matrix = Any
Tensors = Sequence[Tensor]  # one an example


def readout_fit(features: Tensors, targets: Tensors) -> Tensor:
    """A coefficient for each feature and target; its index is theirs, joined."""
    rows, wanted = _stacked(features), _stacked(targets)
    solved = _shrunk_inverse(rows.T * rows, mpf("1e-6")) * (rows.T * wanted)
    return {
        feature + target: solved[i, j]
        for i, feature in enumerate(features[0])
        for j, target in enumerate(targets[0])
    }


def diagonal_fit(kernel: Tensor, contexts: Tensors, targets: Tensors, stride: int) -> Tensor:
    """`targets` are q − s, so that a target less T(c; Q) is q − t."""
    errors = [minus(q, adjoint(c, kernel, stride)) for q, c in zip(targets, contexts, strict=True)]
    numerator = _summed_correlation(errors, contexts, stride)
    ones = [dict.fromkeys(target, mpf(1)) for target in targets]
    squares = [{index: value**2 for index, value in context.items()} for context in contexts]
    curvature = damped(list(_summed_correlation(ones, squares, stride).values()))
    return {i: kernel[i] + numerator[i] / d for i, d in zip(kernel, curvature, strict=True)}


def damped(diagonal: list[Number]) -> list[Number]:
    return [value + mpf("1e-3") * (mean_of(diagonal) or 1) for value in diagonal]


def gram(contexts: Tensors, stride: int) -> Matrix:
    """Inner products of the fields T(c; Q) for the kernels Q that hold a single 1."""
    child = shape_of(contexts[0])
    columns: dict[Any, Tensor] = {weight: {} for weight in indices(child[0], 1, 3, 3)}
    for example, context in enumerate(contexts):
        for element, weight, parent in links(child, 1, stride):
            columns[weight][example, *parent] = context[element]
    fields = columns.values()
    return matrix([[fdot((a[i], b[i]) for i in a if i in b) for b in fields] for a in fields])


def whitened_eigenvalue(contexts: Tensors, stride: int) -> Number:
    whitened = gram(contexts, stride)
    roots = [sqrt(value) for value in damped(_diagonal(whitened))]
    for i, j in indices(len(roots), len(roots)):
        whitened[i, j] /= roots[i] * roots[j]
    return max(eigsy(whitened, eigvals_only=True))


def ridge_fit(contexts: Tensors, targets: Tensors, stride: int) -> Tensor:
    moment = _summed_correlation(targets, contexts, stride)
    out, channels, _, _ = shape_of(moment)
    by_input = [[moment[o, i, y, x] for i in range(channels)] for o, y, x in indices(out, 3, 3)]
    solved = _shrunk_inverse(gram(contexts, stride), 10) * matrix(by_input)
    return {(o, i, y, x): solved[9 * o + 3 * y + x, i] for o, i, y, x in moment}


def evidence_fit(features: Tensors, responses: Sequence[Number]) -> Tensor:
    if not (any(map(norm, features)) and any(responses)):
        return scaled(0, features[0])
    scales = row_scales([norm(row) for row in features])
    rows = [scaled(scale, row) for scale, row in zip(scales, features, strict=True)]
    wanted = matrix([scale * value for scale, value in zip(scales, responses, strict=True)])
    products = matrix([[dot(first, second) for second in rows] for first in rows])
    ridges = [mpf(10) ** (mpf(quarter) / 4) for quarter in range(-16, 13)]
    best = min(ridges, key=lambda ridge: evidence_cost(_shrunk_inverse(products, ridge), wanted))
    return reduce(plus, map(scaled, _shrunk_inverse(products, best) * wanted, rows))


def row_scales(norms: list[Number]) -> list[Number]:
    return [1 / (length + mpf("0.01") * mean_of(norms)) for length in norms]


def evidence_cost(inverted: Matrix, wanted: Matrix) -> Number:
    """`inverted` is (K + λI)⁻¹."""
    return wanted.rows * log((wanted.T * inverted * wanted)[0]) - log(det(inverted))


def _shrunk_inverse(square: Matrix, ridge: Number) -> Matrix:
    return inverse(square + ridge * (mean_of(_diagonal(square)) or 1) * eye(square.rows))


def _summed_correlation(errors: Tensors, contexts: Tensors, stride: int) -> Tensor:
    return reduce(plus, (correlate(e, c, stride) for e, c in zip(errors, contexts, strict=True)))


def _stacked(rows: Tensors) -> Matrix:
    return matrix([list(row.values()) for row in rows])


def _diagonal(square: Matrix) -> list[Number]:
    return [square[i, i] for i in range(square.rows)]
