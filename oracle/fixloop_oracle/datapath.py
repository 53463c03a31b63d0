"""DATAPATH-2 to DATAPATH-8: batches, the forward pass, the loss and the update."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from fixloop_oracle import formats
from fixloop_oracle.arithmetic import ZERO, Matrix, Scalar, Vector, exact, flatten
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.loop import Casts, Layer, Loop, pack


class Forward(NamedTuple):
    """One layer's forward pass, a row for each sample."""

    inputs: Matrix
    sums: Matrix
    activation: Matrix  # z, before the ReLU


def each(function: Callable[..., Fraction], *matrices: Matrix) -> Matrix:
    """Apply a function element by element."""
    return [list(map(function, *rows)) for rows in zip(*matrices, strict=True)]


def each_parameter(function: Callable[..., Fraction], *layers: Layer) -> Layer:
    weights, biases = zip(*layers, strict=True)
    return Layer(each(function, *weights), list(map(function, *biases)))


def cast_parameters(layer: Layer, q: Casts) -> Layer:
    return Layer(each(q.weight, layer.weight), list(map(q.bias, layer.bias)))


def starting_theta(loop: Loop, theta: Sequence[Scalar]) -> Vector:
    """DATAPATH-2: these casts are not counted."""
    layers = loop.unpack([exact(value) for value in theta])
    return pack(list(map(cast_parameters, layers, loop.casts())))


def batch_rows(first_row: int, batch: int, row_count: int) -> list[int]:
    """DATAPATH-2."""
    return [(first_row + sample) % row_count for sample in range(batch)]


def cast_batch(rows: Sequence[Sequence[Scalar]], quantizer: Quantizer) -> Matrix:
    """DATAPATH-2."""
    return [[quantizer(exact(value)) for value in row] for row in rows]


def mac(start: Fraction, left: Vector, right: Vector, accumulator: Quantizer) -> Fraction:
    """DATAPATH-3, over the products left[n]·right[n]."""
    total = accumulator.encode(start.numerator, start.denominator)
    for a, b in zip(left, right, strict=True):
        product = accumulator.encode(a.numerator * b.numerator, a.denominator * b.denominator)
        total = accumulator.fit(total + product)
    return accumulator.decode(total)


def relu(z: Fraction) -> Fraction:
    return z if z.numerator > 0 else ZERO


def dense(layer: Layer, inputs: Matrix, q: Casts) -> Forward:
    """DATAPATH-4, for one layer."""
    units = list(zip(layer.bias or [ZERO] * len(layer.weight), layer.weight, strict=True))
    sums = [[mac(bias, row, sample, q.accumulator) for bias, row in units] for sample in inputs]
    return Forward(inputs, sums, each(q.activation, sums))


def forward(layers: list[Layer], inputs: Matrix, casts: list[Casts]) -> list[Forward]:
    """DATAPATH-4."""
    passes = [dense(layers[0], inputs, casts[0])]
    for layer, q in zip(layers[1:], casts[1:], strict=True):
        passes.append(dense(layer, each(relu, passes[-1].activation), q))
    return passes


def squared_error(loop: Loop, outputs: Matrix, targets: Matrix) -> Scalar:
    """DATAPATH-5: SSE."""
    errors = loop.arithmetic.differences(flatten(outputs), flatten(targets))
    return loop.arithmetic.dot(errors, errors)


def loss(loop: Loop, sse: Scalar) -> Scalar:
    """DATAPATH-5."""
    return sse / (loop.batch * (loop.layers[-1] if loop.loss == "mse" else 2))


def raw_update(rate: Fraction, gradient: Fraction, update: Quantizer) -> Fraction:
    """DATAPATH-6."""
    return update(-rate * gradient)


def cast_scales(loop: Loop, alpha: Scalar | list[Scalar]) -> Vector:
    """DATAPATH-7: Q_rate(α) for each parameter."""
    if isinstance(alpha, list):
        return [formats.cast(scale, loop.rate_format) for scale in alpha]
    return [formats.cast(alpha, loop.rate_format)] * loop.parameter_count


def scaled_update(scale: Fraction, raw: Fraction, update: Quantizer) -> Fraction:
    """DATAPATH-7."""
    return update(scale * raw)


def new_parameters(layer: Layer, update: Layer, q: Casts) -> Layer:
    """DATAPATH-8."""
    return cast_parameters(each_parameter(Fraction.__add__, layer, update), q)
