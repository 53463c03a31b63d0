"""The forward pass and the update (clauses DATAPATH-2 to DATAPATH-8)."""

import numpy as np

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.lanes import (
    LANES,
    first,
    greatest,
    load,
    spread,
    store,
    total,
    where,
    widen,
    widest,
)
from fixloop.compiler.record import Floats
from fixloop.engine.machine import Status
from fixloop.formats.casting import Tensor, cast_any
from fixloop.formats.elementwise import (
    cast_increment,
    cast_product,
    cast_quotient,
    cast_scaled,
    route,
)
from fixloop.formats.mac import UNGATED, Factors, Sums, multiply_accumulate
from fixloop.formats.network import Layer


@kernel
def forward(memory: Floats, layer: Layer, batch: int) -> None:
    """z = Q_activation(MAC(b; W·a))."""
    cast_quotient(memory, layer.bias, 1.0, layer.initial_sum)
    layer.initial_sum.overflows *= batch
    _transpose_weight(memory, layer)
    factors = Factors(layer.input, layer.inputs, 1, layer.transposed_weight, layer.inputs)
    tensor = layer.accumulator
    sums = Sums(tensor, tensor.start, batch, layer.outputs, layer.initial_sum, UNGATED)
    tensor.peak = multiply_accumulate(memory, factors, sums)
    cast_quotient(memory, tensor, 1.0, layer.activation)


@inline
def _transpose_weight(memory: Floats, layer: Layer) -> None:
    source, result = layer.weight.start, layer.transposed_weight.start
    inputs, outputs = layer.inputs, layer.outputs
    for i in range(inputs):
        for j in range(outputs):
            # Unsigned indices spare the check for a negative one.
            value = memory[np.uint64(source + j * inputs + i)]
            memory[np.uint64(result + i * outputs + j)] = value
    layer.transposed_weight.peak = layer.weight.peak


@kernel
def keep_where_positive(memory: Floats, source: Tensor, gate: Tensor, result: Tensor) -> None:
    """The ReLU if `gate` is `source`, and its backward mask if `gate` is z."""
    for i in range(0, result.length, LANES):
        mask = first(result.length - i)
        positive = load(memory, gate.start + i, mask) > 0.0
        lanes = where(positive, load(memory, source.start + i, mask), 0.0)
        store(memory, result.start + i, mask, lanes)
    result.peak = source.peak


@inline
def squared_error(memory: Floats, layer: Layer) -> float:
    output, target = layer.activation.start, layer.target.start
    result = 0.0
    for i in range(layer.target.length):
        error = memory[np.uint64(output + i)] - memory[np.uint64(target + i)]
        result += error * error
    return result


@inline
def raw_update(memory: Floats, layer: Layer, rate: float) -> None:
    """Δ_raw = Q_update(−η·G)."""
    cast_scaled(memory, layer.gradient, -rate, layer.rate.lsb, layer.raw_update)


@inline
def scale_update(memory: Floats, layers: np.ndarray, status: Status) -> None:
    """Δ = Q_update(Q_rate(α)·Δ_raw), with one α."""
    alpha = greatest(cast_any(spread(status.alpha), layers[0].rate))
    for layer in layers:
        cast_scaled(memory, layer.raw_update, alpha, layer.rate.lsb, layer.update)
    status.alpha = status.alpha_least = status.alpha_greatest = alpha


@kernel
def scale_each_update(memory: Floats, layers: np.ndarray, scales: Floats, status: Status) -> None:
    """The same, with a scale for each parameter."""
    summed, negated_least, most = spread(0.0), spread(-1.0), spread(0.0)
    for layer in layers:
        source, result = layer.raw_update, layer.update
        way = route(source.peak, source.lsb * layer.rate.lsb, 1.0, result)
        for i in range(0, result.length, LANES):
            mask = first(result.length - i)
            alpha = cast_any(load(scales, layer.first_parameter + i, mask), layer.rate)
            lanes = cast_product(load(memory, source.start + i, mask), alpha, way, result)
            store(memory, result.start + i, mask, lanes)
            summed, most = summed + alpha, widen(most, alpha)
            negated_least = where(mask & (-alpha > negated_least), -alpha, negated_least)
        result.peak = source.peak  # no scale exceeds 1
    status.alpha_least, status.alpha_greatest = 0.0 - greatest(negated_least), widest(most)
    mean = total(summed) / len(scales)
    status.alpha = min(max(mean, status.alpha_least), status.alpha_greatest)


@inline
def apply_update(memory: Floats, layer: Layer) -> None:
    """θ ← Q_weight(θ + Δ), with Q_bias for biases."""
    cast_increment(memory, layer.update, layer.update.start, layer.weight)
    cast_increment(memory, layer.update, layer.update.start + layer.weight.length, layer.bias)
