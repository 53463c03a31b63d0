"""DATAPATH-2 to DATAPATH-8: batches, the forward pass, the loss and the update."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from fixloop_oracle import activations, formats
from fixloop_oracle.arithmetic import (
    BINARY64,
    REAL,
    ZERO,
    Arithmetic,
    Matrix,
    Scalar,
    Vector,
    exact,
    flatten,
)
from fixloop_oracle.formats import Floating, Quantizer
from fixloop_oracle.network import Casts, Layer, Network, pack


class Forward(NamedTuple):
    """One layer's forward pass, a row for each sample."""

    inputs: Matrix
    sums: Matrix
    activation: Matrix  # z
    activated: Matrix | None = None  # a, if the layer has an activation

    @property
    def output(self) -> Matrix:
        return self.activated or self.activation


def each(function: Callable[..., Fraction], *matrices: Matrix) -> Matrix:
    """Apply a function element by element."""
    return [list(map(function, *rows)) for rows in zip(*matrices, strict=True)]


def each_parameter(function: Callable[..., Fraction], *layers: Layer) -> Layer:
    weights, biases = zip(*layers, strict=True)
    return Layer(each(function, *weights), list(map(function, *biases)))


def cast_parameters(layer: Layer, q: Casts) -> Layer:
    return Layer(each(q.weight, layer.weight), list(map(q.bias, layer.bias)))


def starting_theta(network: Network, theta: Sequence[Scalar]) -> Vector:
    """DATAPATH-2: these casts are not counted."""
    layers = network.unpack([exact(value) for value in theta])
    return pack(list(map(cast_parameters, layers, network.casts())))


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


def any_floating(*words: Quantizer) -> bool:
    return any(isinstance(word.format, Floating) for word in words)


def rounded(value: Fraction, arithmetic: Arithmetic = BINARY64) -> Fraction:
    """R."""
    return exact(arithmetic.number(value))


def single(network: Network, value: Fraction) -> Fraction:
    """f32, which a run in reals leaves out like every other cast."""
    return value if network.arithmetic is REAL else formats.cast(rounded(value), formats.FLOAT32)


def add_product(
    total: Fraction, a: Fraction, b: Fraction, word: Quantizer, floating: bool = False
) -> Fraction:
    """Q(total + a·b). The product is rounded if Q is floating, or if an operand is `floating`."""
    if word.format is formats.UNCAST or not (floating or any_floating(word)):
        return word(total + a * b)
    unrounded = total + rounded(a * b)
    return word(rounded(unrounded) if any_floating(word) else unrounded)


def fused_mac(
    start: Fraction, left: Vector, right: Vector, accumulator: Quantizer, floating: bool = False
) -> Fraction:
    """FIRMWARE-2: the products have no cast of their own."""
    total = accumulator(start)
    for a, b in zip(left, right, strict=True):
        total = add_product(total, a, b, accumulator, floating)
    return total


def chosen_mac(
    q: Casts, accumulator: Quantizer, floating: bool
) -> Callable[[Fraction, Vector, Vector], Fraction]:
    """The MAC that the option `sums` asks for."""
    if q.fused:
        return partial(fused_mac, accumulator=accumulator, floating=floating)
    return partial(mac, accumulator=accumulator)


def in_reuse_order(values: Vector, reuse: int) -> Vector:
    """FIRMWARE-2: in the order of (i mod R, i)."""
    return [value for first in range(min(reuse, len(values))) for value in values[first::reuse]]


def dense(layer: Layer, inputs: Matrix, q: Casts) -> Forward:
    """DATAPATH-4, for one layer."""
    summed = chosen_mac(q, q.accumulator, q.floating_inputs or any_floating(q.weight))
    rows = [in_reuse_order(row, q.reuse) for row in layer.weight]
    units = list(zip(layer.bias or [ZERO] * len(rows), rows, strict=True))
    samples = [in_reuse_order(sample, q.reuse) for sample in inputs]
    sums = [[summed(bias, row, sample) for bias, row in units] for sample in samples]
    return Forward(inputs, sums, each(q.activation, sums))


def forward(layers: list[Layer], inputs: Matrix, casts: list[Casts]) -> list[Forward]:
    """DATAPATH-4."""
    passes = []
    for layer, q in zip(layers, casts, strict=True):
        found = dense(layer, inputs, q)
        if q.function:
            inputs = each(partial(activations.activate, q=q), found.activation)
            found = found._replace(activated=inputs)
        passes.append(found)
    return passes


def squared_error(network: Network, outputs: Matrix, targets: Matrix) -> Scalar:
    """DATAPATH-5: SSE."""
    errors = network.arithmetic.differences(flatten(outputs), flatten(targets))
    return network.arithmetic.dot(errors, errors)


def loss(network: Network, sse: Scalar) -> Scalar:
    """DATAPATH-5."""
    return sse / (network.batch * (network.layers[-1] if network.loss == "mse" else 2))


def raw_update(rate: Fraction, gradient: Fraction, update: Quantizer) -> Fraction:
    """DATAPATH-6."""
    return update(-rate * gradient)


def cast_scales(network: Network, alpha: Scalar | list[Scalar]) -> Vector:
    """DATAPATH-7: Q_rate(α) for each parameter."""
    if isinstance(alpha, list):
        return [formats.cast(scale, network.rate_format) for scale in alpha]
    return [formats.cast(alpha, network.rate_format)] * network.learning_count


def scaled_update(scale: Fraction, raw: Fraction, update: Quantizer) -> Fraction:
    """DATAPATH-7."""
    return update(scale * raw)


def new_parameters(layer: Layer, update: Layer, q: Casts) -> Layer:
    """DATAPATH-8."""
    return cast_parameters(each_parameter(Fraction.__add__, layer, update), q)
