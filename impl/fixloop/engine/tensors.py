"""The tensors of the step just taken, under the names that the spec's log clauses give them."""

from typing import Any

from fixloop.compiler.record import Floats
from fixloop.formats.network import Network, values_of

_PARAMETER_NAMES = {
    "gradient": ("weight_gradient", "bias_gradient"),
    "raw_update": ("raw_weight_update", "raw_bias_update"),
    "update": ("weight_update", "bias_update"),
}


def step_tensors(network: Network) -> dict[str, Any]:
    """For each name, a copy of each layer's tensor, or None where the layer has none."""
    layers = [_layer_tensors(network, index) for index in range(len(network.layers))]
    tensors: dict[str, Any] = {name: [layer[name] for layer in layers] for name in layers[0]}
    tensors["input"][1:] = [None] * (len(layers) - 1)
    return {
        **tensors,
        "input_gradient": _shaped(values_of(network, 0, "input_gradient"), network.batch),
    }


def _layer_tensors(network: Network, index: int) -> dict[str, Floats | None]:
    tensors = {
        name: _shaped(values_of(network, index, name), network.batch)
        for name in ("input", "target", "accumulator", "activation", "delta")
    }
    weight, bias = values_of(network, index, "weight"), values_of(network, index, "bias")
    parts = {}
    for name, names in _PARAMETER_NAMES.items():
        values = values_of(network, index, name)
        parts[names] = values[: weight.size], values[weight.size :]
    parts["weight", "bias"] = weight, bias
    for (weight_name, bias_name), (of_weight, of_bias) in parts.items():
        tensors[weight_name] = _shaped(of_weight, network.layers["outputs"][index])
        tensors[bias_name] = of_bias.copy() if of_bias.size else None
    return tensors


def _shaped(values: Floats, rows: int) -> Floats | None:
    return values.reshape(rows, -1).copy() if values.size else None
