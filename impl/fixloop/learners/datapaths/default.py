"""The default datapath (clauses DATAPATH-2 to DATAPATH-8, BACKPASS and FIRMWARE-2)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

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
    reuse: int = Field(1, ge=1)
    subtract: bool = False
    delay: int = Field(0, ge=0, le=64)

    @property
    def fused(self) -> bool:
        return self.sums == "fused"


def step(t: Step, x: Tensor, y: Tensor, options: DefaultOptions) -> None:
    t.draft.counters = dict.fromkeys(COUNTERS)
    inputs, output, target = forward(t, x, y, options)
    deltas = backward(t, output, target, options)
    t.cite("BACKPASS-4")
    for layer, a, delta in zip(t.layers, inputs, deltas, strict=True):
        mean_gradient(layer, "weight", delta.T, a, options)
        if layer.has_bias:
            mean_gradient(layer, "bias", t.constant(np.ones(t.batch)), delta, options)
    t.cite("DATAPATH-6")
    rate = t.rate() if options.subtract else -t.rate()
    parameters = [it for layer in t.layers for it in layer.parameters]
    for it in parameters:
        it.layer.cast("update", rate * it.gradient, f"raw_{it.name}_update", pressed=False)
    apply_updates(t, parameters, options)


def forward(
    t: Step, x: Tensor, y: Tensor, options: DefaultOptions
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Each layer's input, and then ŷ and y."""
    t.cite("DATAPATH-2")
    inputs, target = [t.layers[0].cast("input", x)], t.layers[-1].cast("target", y)
    for layer in t.layers:
        t.cite("DATAPATH-3")
        order = sorted(range(layer.inputs), key=lambda i: i % options.reuse)
        sums = layer.mac(
            "accumulator",
            inputs[-1],
            layer.weight().T,
            start=layer.parameter("bias"),
            fused=options.fused,
            order=order if options.reuse > 1 else None,
        )
        t.cite("DATAPATH-4")
        z = layer.cast("activation", sums)
        if layer is not t.layers[-1]:
            inputs.append(layer.name("activated", layer.select(z > 0, z, 0)))
    t.output(z, target)
    return inputs, z, target


def backward(t: Step, output: Tensor, target: Tensor, options: DefaultOptions) -> list[Tensor]:
    """Each layer's δ."""
    t.cite("BACKPASS-1")
    divisor = t.layers[-1].outputs / 2 if t.loss == "mse" else 1
    deltas = [t.layers[-1].divide("gradient", output - target, divisor, "delta", counter="delta")]
    t.cite("BACKPASS-2")
    for layer, below in zip(t.layers[:0:-1], t.layers[-2::-1], strict=True):
        sums = layer.mac(
            "accumulator",
            deltas[0],
            layer.weight(),
            "backward_sum",
            where=below.tensor("activation") > 0,
            fused=options.fused,
            pressed=False,
        )
        deltas.insert(0, below.cast("gradient", sums, "delta", counter="delta"))
    if t.outline.input_gradient:
        t.cite("BACKPASS-3")
        first = t.layers[0]
        sums = first.mac(
            "accumulator", deltas[0], first.weight(), fused=options.fused, traced=False
        )
        t.draft.mark("input_gradient", [first.cast("gradient", sums, traced=False)])
    return deltas


def mean_gradient(
    layer: Layer, name: str, left: Tensor, right: Tensor, options: DefaultOptions
) -> None:
    sums = layer.mac("batch_accumulator", left, right, f"{name}_sum", fused=options.fused)
    layer.divide("gradient", sums, right.shape[0], f"{name}_gradient")


def apply_updates(t: Step, parameters: Sequence[Parameter], options: DefaultOptions) -> None:
    """From Δ_raw to the new θ."""
    t.cite("DATAPATH-7")
    updates = [
        it.layer.cast("update", t.scale(it) * it.raw_update, f"{it.name}_update")
        for it in parameters
    ]
    t.cite("DATAPATH-8")
    for parameter, update in zip(parameters, _delayed(parameters, updates, options), strict=True):
        t.assign(parameter, parameter - update if options.subtract else parameter + update)


def _delayed(
    parameters: Sequence[Parameter], updates: list[Tensor], options: DefaultOptions
) -> list[Tensor]:
    waiting = [
        [it.layer.state("update", it.shape, f"waiting_{it.name}_update") for it in parameters]
        for _ in range(options.delay)
    ]
    line = [*waiting, updates]  # the oldest first
    for registers, newer in zip(waiting, line[1:], strict=True):
        for parameter, register, value in zip(parameters, registers, newer, strict=True):
            parameter.layer.assign(register, value)
    return line[0]
