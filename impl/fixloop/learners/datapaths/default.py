"""The default datapath (clauses DATAPATH-2 to DATAPATH-8, BACKPASS and FIRMWARE-2)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from fixloop.errors import InputError
from fixloop.learners.activations import RELU
from fixloop.learners.classification import CROSS_ENTROPY
from fixloop.learners.network import Layer, Parameter
from fixloop.learners.step import Step
from fixloop.program.tensor import Tensor
from fixloop.settings import Settings

COUNTERS = (
    "input",
    "target",
    "accumulator",
    "activation",
    "delta",
    "batch_accumulator",
    "gradient",
    "update",
    "weight",
    "bias",
)


class DefaultOptions(Settings):
    sums: Literal["cast", "fused"] = "cast"
    reuse: int | list[int] = 1
    subtract: bool = False
    delay: int = Field(0, ge=0, le=64)

    @field_validator("reuse", mode="before")
    @classmethod
    def _require_whole_numbers(cls, given: Any) -> Any:
        each = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(it, int | np.integer) and it >= 1 for it in each):
            raise InputError(f"expected a whole number from 1, or one a layer, not {given!r:.60}")
        return given

    @property
    def fused(self) -> bool:
        return self.sums == "fused"


def step(t: Step, x: Tensor, y: Tensor, options: DefaultOptions) -> None:
    t.draft.counters = dict.fromkeys(COUNTERS)
    inputs, output, target = forward(t, x, y, options)
    deltas = backward(t, output, target, options) if t.learning else {}
    if t.loss == CROSS_ENTROPY and not t.learning:
        t.softmax_error(output, target)  # the log needs the probabilities
    t.cite("BACKPASS-4")
    for layer, a in zip(t.layers, inputs, strict=True):
        if layer in t.learning:
            mean_gradient(layer, "weight", deltas[layer].T, a, options)
            if layer.has_bias:
                mean_gradient(layer, "bias", t.constant(np.ones(t.batch)), deltas[layer], options)
    apply_updates(t, t.optimize(t.rate() if options.subtract else -t.rate()), options)


def forward(
    t: Step, x: Tensor, y: Tensor, options: DefaultOptions
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Each layer's input, and then ŷ and y."""
    t.cite("DATAPATH-2")
    inputs, target = [t.layers[0].cast("input", x)], t.layers[-1].cast("target", y)
    factors = options.reuse if isinstance(options.reuse, list) else [options.reuse] * len(t.layers)
    t.require(len(factors) == len(t.layers), "reuse is one number, or one for each layer")
    for layer, reuse in zip(t.layers, factors, strict=True):
        t.cite("DATAPATH-3")
        order = sorted(range(layer.inputs), key=lambda i: i % reuse)
        sums = layer.mac(
            "accumulator",
            inputs[-1],
            layer.weight().T,
            start=layer.parameter("bias"),
            fused=options.fused,
            order=order if reuse > 1 else None,
        )
        t.cite("DATAPATH-4")
        inputs.append(t.activate(layer, layer.cast("activation", sums)))
    output = inputs.pop()
    t.output(output, target)
    return inputs, output, target


def backward(
    t: Step, output: Tensor, target: Tensor, options: DefaultOptions
) -> dict[Layer, Tensor]:
    """The δ of each layer, down to the lowest that learns."""
    layers = t.layers[t.layers.index(t.learning[0]) :]
    deltas = {layers[-1]: _output_delta(t, output, target)}
    for below, layer in reversed(list(pairwise(layers))):
        deltas[below] = _handed_down(t, deltas[layer], layer, below, options)
    if t.premises.input_gradient:
        first = t.layers[0]
        sums = first.mac(
            "accumulator", deltas[first], first.weight(), fused=options.fused, traced=False
        )
        t.draft.mark("input_gradient", [first.cast("gradient", sums, traced=False)])
    return deltas


def _output_delta(t: Step, output: Tensor, target: Tensor) -> Tensor:
    last = t.layers[-1]
    if t.loss == CROSS_ENTROPY:
        t.cite("CLASSIFY-2")
        return last.cast("gradient", t.softmax_error(output, target), "delta", counter="delta")
    t.cite("ACTIVATION-3" if t.activation_of(last) else "BACKPASS-1")
    divisor = last.outputs / 2 if t.loss == "mse" else 1
    return last.divide("gradient", t.back(last, output - target), divisor, "delta", counter="delta")


def _handed_down(
    t: Step, delta: Tensor, layer: Layer, below: Layer, options: DefaultOptions
) -> Tensor:
    masked = t.activation_of(below) == RELU  # its mask spares the sums themselves
    t.cite("BACKPASS-2" if masked else "ACTIVATION-3")
    sums = layer.mac(
        "accumulator",
        delta,
        layer.weight(),
        "backward_sum",
        where=below.tensor("activation") > 0 if masked else 1,
        fused=options.fused,
        pressed=False,
    )
    return below.cast("gradient", sums if masked else t.back(below, sums), "delta", counter="delta")


def mean_gradient(
    layer: Layer, name: str, left: Tensor, right: Tensor, options: DefaultOptions
) -> None:
    sums = layer.mac("batch_accumulator", left, right, f"{name}_sum", fused=options.fused)
    layer.divide("gradient", sums, right.shape[0], f"{name}_gradient")


def apply_updates(t: Step, parameters: Sequence[Parameter], options: DefaultOptions) -> None:
    """From Δ_raw to the new θ."""
    t.cite("DATAPATH-7")
    updates = [it.cast_update(t.scale(it) * it.raw_update) for it in parameters]
    t.cite(t.outline.weight_rounding.clause)
    for parameter, update in zip(parameters, _delayed(parameters, updates, options), strict=True):
        t.store(parameter, parameter - update if options.subtract else parameter + update)


def _delayed(
    parameters: Sequence[Parameter], updates: list[Tensor], options: DefaultOptions
) -> list[Tensor]:
    waiting = [
        [it.layer.state(it.update_role, it.shape, f"waiting_{it.name}_update") for it in parameters]
        for _ in range(options.delay)
    ]
    line = [*waiting, updates]  # the oldest first
    for registers, newer in zip(waiting, line[1:], strict=True):
        for parameter, register, value in zip(parameters, registers, newer, strict=True):
            parameter.layer.assign(register, value)
    return line[0]
