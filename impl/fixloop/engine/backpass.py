"""Gradients (clauses BACKPASS-1 to BACKPASS-4)."""

from fixloop.compiler.jit import kernel
from fixloop.compiler.lanes import LANES, first, load, spread, store, widen, widest
from fixloop.compiler.record import Floats
from fixloop.formats.elementwise import cast_quotient, cast_sum, route
from fixloop.formats.mac import UNGATED, Factors, Sums, multiply_accumulate
from fixloop.formats.network import Layer


@kernel
def output_gradient(memory: Floats, layer: Layer, mean_squared: bool) -> None:
    """δ = Q_gradient(k·(ŷ − y))."""
    factor, divisor = (2.0, float(layer.outputs)) if mean_squared else (1.0, 1.0)
    output, target, delta = layer.activation, layer.target, layer.delta
    way = route(factor * (output.peak + target.peak), min(output.lsb, target.lsb), divisor, delta)
    peak = spread(0.0)
    for i in range(0, delta.length, LANES):
        mask = first(delta.length - i)
        left = factor * load(memory, output.start + i, mask)
        right = -factor * load(memory, target.start + i, mask)
        lanes = cast_sum(left, right, divisor, way, delta)
        store(memory, delta.start + i, mask, lanes)
        peak = widen(peak, lanes)
    delta.peak = widest(peak)


@kernel
def propagate(memory: Floats, layer: Layer, batch: int, gate: int) -> None:
    """MAC(0; W·δ) for each of the layer's inputs."""
    factors = Factors(layer.delta, layer.outputs, 1, layer.weight, layer.outputs)
    tensor = layer.back_accumulator
    sums = Sums(tensor, tensor.start, batch, layer.inputs, layer.zeros, gate)
    tensor.peak = multiply_accumulate(memory, factors, sums)


@kernel
def parameter_gradient(memory: Floats, layer: Layer, batch: int) -> None:
    """G = Q_gradient(MAC(0; δ·a) / B), with a = 1 for the biases."""
    tensor = layer.batch_accumulator
    factors = Factors(layer.delta, 1, layer.outputs, layer.input, batch)
    sums = Sums(tensor, tensor.start, layer.outputs, layer.inputs, layer.zeros, UNGATED)
    tensor.peak = multiply_accumulate(memory, factors, sums)
    factors = Factors(layer.one, 0, 0, layer.delta, batch)
    sums = Sums(
        tensor, tensor.start + layer.weight.length, 1, layer.bias.length, layer.zeros, UNGATED
    )
    tensor.peak = max(tensor.peak, multiply_accumulate(memory, factors, sums))
    cast_quotient(memory, tensor, float(batch), layer.gradient)
