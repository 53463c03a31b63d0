"""The tensors of an opened step: their roles, their clauses and the order they arise in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

Opened = dict[str, Any]  # what `Learner.step` returns


class Kind(NamedTuple):
    role: str
    clause: str


KINDS = {
    "input": Kind("input", "DATAPATH-2"),
    "target": Kind("target", "DATAPATH-2"),
    "accumulator": Kind("accumulator", "DATAPATH-3"),
    "activation": Kind("activation", "DATAPATH-4"),
    "delta": Kind("gradient", "BACKPASS-2"),
    "weight_gradient": Kind("gradient", "BACKPASS-4"),
    "bias_gradient": Kind("gradient", "BACKPASS-4"),
    "raw_weight_update": Kind("update", "DATAPATH-6"),
    "raw_bias_update": Kind("update", "DATAPATH-6"),
    "weight_update": Kind("update", "DATAPATH-7"),
    "bias_update": Kind("update", "DATAPATH-7"),
    "weight": Kind("weight", "DATAPATH-8"),
    "bias": Kind("bias", "DATAPATH-8"),
}


def before_controller(layer_count: int) -> Iterator[tuple[str, int]]:
    """(tensor, layer) up to Δ_raw. Causes come before effects, so δ runs from the last layer."""
    layers = range(layer_count)
    yield from (("input", 0), ("target", layer_count - 1))
    yield from ((name, layer) for layer in layers for name in ("accumulator", "activation"))
    yield from (("delta", layer) for layer in reversed(layers))
    for name in ("weight_gradient", "bias_gradient", "raw_weight_update", "raw_bias_update"):
        yield from ((name, layer) for layer in layers)


def after_controller(layer_count: int) -> Iterator[tuple[str, int]]:
    for name in ("weight_update", "bias_update", "weight", "bias"):
        yield from ((name, layer) for layer in range(layer_count))
