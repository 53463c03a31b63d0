"""HESSIAN-1 and HESSIAN-2: the exact Hessian of the real-valued loss, and its figures.

With the ReLU pattern held, ŷ is linear in each layer's parameters. So H is k/B times the sum over
samples of JᵀJ, for J = ∂ŷ/∂θ, and of (ŷ − y)·∂²ŷ/∂θ², which only joins different layers.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, product
from operator import mul
from typing import NamedTuple

from fixloop_oracle import activations, backpass, datapath
from fixloop_oracle.arithmetic import (
    ZERO,
    Arithmetic,
    Matrix,
    Scalar,
    Vector,
    exact,
    exact_dot,
    flatten,
    transpose,
)
from fixloop_oracle.loop import Layer, Loop

FIELDS = ("lambda_max", "hessian_norm", "spectral_radius", "throttled_radius")


class Path(NamedTuple):
    """One sample's way through the real-valued network."""

    inputs: list[Vector]  # of each layer
    output: Vector


def real_forward(layers: list[Layer], sample: Vector) -> Path:
    inputs, z = [], sample
    for number, layer in enumerate(layers):
        inputs.append(list(map(activations.relu, z)) if number else z)
        biases = layer.bias or [ZERO] * len(layer.weight)
        z = [exact_dot(row, inputs[-1]) + b for row, b in zip(layer.weight, biases, strict=True)]
    return Path(inputs, z)


def sensitivities(layers: list[Layer], path: Path, top: int, direction: Vector) -> list[Vector]:
    """∂⟨direction, z of layer `top`⟩/∂z, for each layer up to `top`."""
    found = [direction]
    for above in range(top, 0, -1):
        columns = zip(transpose(layers[above].weight), path.inputs[above], strict=True)
        found.insert(0, [exact_dot(column, found[0]) if a > 0 else ZERO for column, a in columns])
    return found


def slopes(layers: list[Layer], path: Path, top: int, unit: int) -> Vector:
    """∂(z[unit] of layer `top`)/∂θ, for the parameters of the layers up to `top`."""
    direction = [Fraction(j == unit) for j in range(len(layers[top].weight))]
    found = []
    for number, at_z in enumerate(sensitivities(layers, path, top, direction)):
        found += [s * a if s else ZERO for s, a in product(at_z, path.inputs[number])]
        found += at_z if layers[number].bias else []
    return found


def outer_sum(left: Matrix, right: Matrix) -> Matrix:
    """leftᵀ·right, on a common denominator because integers are far faster than Fractions."""
    scale = math.lcm(*{value.denominator for value in flatten(left) + flatten(right)})
    lefts, rights = (
        transpose([[v.numerator * (scale // v.denominator) for v in row] for row in matrix])
        for matrix in (left, right)
    )
    return [[Fraction(sum(map(mul, u, v)), scale * scale) for v in rights] for u in lefts]


def gauss_newton(layers: list[Layer], paths: list[Path]) -> Matrix:
    """Σ JᵀJ."""
    top, outputs = len(layers) - 1, range(len(layers[-1].weight))
    jacobian = [slopes(layers, path, top, unit) for path in paths for unit in outputs]
    return outer_sum(jacobian, jacobian)


def add_cross_terms(total: Matrix, layers: list[Layer], paths: list[Path], y: Matrix) -> None:
    """Σ (ŷ − y)·∂²ŷ/∂θ²: W[j,i] multiplies an input a[i] that depends on the layers below."""
    starts = [0, *accumulate(len(layer.flat()) for layer in layers)]
    errors = datapath.each(Fraction.__sub__, [path.output for path in paths], y)
    top = len(layers) - 1
    pulls = [sensitivities(layers, path, top, e) for path, e in zip(paths, errors, strict=True)]
    for number in range(1, len(layers)):
        width = len(layers[number].weight[0])
        for i in range(width):
            active = [n for n, path in enumerate(paths) if path.inputs[number][i] > 0]
            below = [slopes(layers, paths[n], number - 1, i) for n in active]
            for j, terms in enumerate(outer_sum([pulls[n][number] for n in active], below)):
                row = starts[number] + j * width + i
                for column, term in enumerate(terms):
                    total[row][column] += term
                    total[column][row] += term


def hessian(
    loop: Loop,
    theta: Sequence[Scalar],
    x: Sequence[Sequence[Scalar]],
    y: Sequence[Sequence[Scalar]],
) -> Matrix:
    """HESSIAN-1, at θ as given, on the cast x and y."""
    layers, casts = loop.unpack([exact(value) for value in theta]), loop.casts()
    paths = [real_forward(layers, sample) for sample in datapath.cast_batch(x, casts[0].input)]
    total = gauss_newton(layers, paths)
    add_cross_terms(total, layers, paths, datapath.cast_batch(y, casts[-1].target))
    return datapath.each((backpass.loss_factor(loop) / len(paths)).__mul__, total)


def eigenvalues(matrix: Matrix, arithmetic: Arithmetic) -> list[Scalar]:
    """In rising order.

    mpmath gets the matrix scaled and shifted, so that its eigenvalues lie in [1, 3]. In binary64
    its iteration would otherwise overflow on huge ones, and divide by zero on tiny ones.
    """
    scale = max(sum(map(abs, row), ZERO) for row in matrix) or Fraction(1)
    context = arithmetic.context
    scaled = context.matrix([arithmetic.numbers(v / scale for v in row) for row in matrix])
    found = context.eigsy(scaled + 2 * context.eye(len(matrix)), eigvals_only=True)
    return arithmetic.numbers(sorted((exact(value) - 2) * scale for value in found))


def relative_gain(loop: Loop) -> Fraction:
    """HESSIAN-2: g/k, by which a datapath's own gain lengthens every step."""
    k = backpass.loss_factor(loop)
    return exact(loop.datapath.get("feedback_gain", k)) / k


def radius(spectrum: list[Scalar], step_size: Scalar) -> Scalar:
    """ρ(I − step_size·H)."""
    return max(abs(1 - step_size * value) for value in spectrum)


def figures(spectrum: list[Scalar], rate: Scalar, alpha: Scalar) -> dict[str, Scalar]:
    """HESSIAN-2."""
    return {
        "lambda_max": max(spectrum),
        "hessian_norm": max(map(abs, spectrum)),
        "spectral_radius": radius(spectrum, rate),
        "throttled_radius": radius(spectrum, alpha * rate),
    }
