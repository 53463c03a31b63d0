"""The training kernels of ENABOL's hls4ml fork (clause FIRMWARE-3)."""

from typing import Literal

import numpy as np

from fixloop.learners.controllers.enabol_table import declare_metric
from fixloop.learners.network import Layer
from fixloop.learners.step import Step
from fixloop.program.tensor import Tensor
from fixloop.settings import Settings

_FOLLOWS = {
    "input_t": "input",
    "weight_t": "weight",
    "bias_t": "bias",
    "accum_t": "accumulator",
    "result_t": "activation",
    "relu_t": "result_t",
    "grad_in_t": "gradient",
    "gradient_accum_t": "batch_accumulator",
    "weight_grad_t": "gradient",
    "bias_grad_t": "gradient",
    "raw_update_t": "update",
    "update_t": "update",
    "learning_rate_t": "rate",
    "alpha_t": "rate",
    "absent_bias_t": "ap_uint<1>",
}
_SUMS = "gradient_accum_t"


class EnabolOptions(Settings):
    hidden: Literal["relu_masked", "relu", "linear"] = "relu_masked"


def step(t: Step, x: Tensor, y: Tensor, options: EnabolOptions) -> None:
    t.cite("FIRMWARE-3")
    t.require(t.batch & (t.batch - 1) == 0, f"its batch is a power of two, not {t.batch}")
    t.fix_loss("half_sse")
    for role, leader in _FOLLOWS.items():
        t.role(role, leader)
    t.role("loss_t", "result_t", doubled=True)
    declare_metric(t)

    inputs = [t.layers[0].cast("input_t", t.cast("float32", x), "input")]
    target = t.layers[-1].cast("result_t", t.cast("float32", y), "target")
    for layer in t.layers:
        z = _dense(layer, inputs[-1])
        if layer is not t.layers[-1]:
            rectified = options.hidden != "linear"
            inputs.append(layer.cast("relu_t", t.larger(z, 0), "activated") if rectified else z)
    t.output(z, target)

    delta = _loss_gradient(t.layers[-1], z, target)
    for index, layer in reversed(list(enumerate(t.layers))):
        operand = layer.cast(_SUMS, delta, traced=False)
        _gradients(layer, inputs[index], operand)
        if index:
            delta = _handed_down(layer, t.layers[index - 1], operand, options)
    _update(t)


def _dense(layer: Layer, a: Tensor) -> Tensor:
    weight, bias = layer.weight("weight_t"), layer.parameter("bias", "bias_t")
    bias = layer.bias_outside_theta("absent_bias_t") if bias is None else bias
    sums = layer.mac("accum_t", a, weight.T, "accumulator", start=bias)
    return layer.cast("result_t", sums, "activation")


def _loss_gradient(last: Layer, output: Tensor, target: Tensor) -> Tensor:
    def narrowed(value: Tensor, rounding: str | None = None) -> Tensor:
        return last.cast("loss_t", value, traced=False, rounding=rounding)

    error = narrowed(narrowed(output) - narrowed(target))
    halves = narrowed(narrowed(error**2) * 0.5, "AP_TRN")
    last.mac("loss_t", halves, np.ones((last.outputs, 1)), "sample_loss", fused=True)
    return last.cast("grad_in_t", error, "delta")


def _gradients(layer: Layer, a: Tensor, delta: Tensor) -> None:
    batch = a.shape[0]
    factors = (delta.T, layer.cast(_SUMS, a, traced=False)), (layer.constant(np.ones(batch)), delta)
    for parameter, (left, right) in zip(layer.parameters, factors, strict=True):
        sums = layer.mac(_SUMS, left, right, fused=True, traced=False)
        mean = layer.divide(_SUMS, sums, batch, rounding="AP_TRN", traced=False)
        name = parameter.name
        layer.cast(f"{name}_grad_t", mean, f"{name}_gradient", pressed=parameter.in_theta)


def _handed_down(layer: Layer, below: Layer, delta: Tensor, options: EnabolOptions) -> Tensor:
    weight = layer.cast(_SUMS, layer.weight(), traced=False)
    sums = layer.mac(_SUMS, delta, weight, fused=True, traced=False)
    if options.hidden != "relu_masked":
        return below.cast("grad_in_t", sums, "delta")
    unmasked = below.cast("grad_in_t", sums, traced=False)
    return below.name("delta", below.select(below.tensor("activation") > 0, unmasked, 0))


def _update(t: Step) -> None:
    rate = t.rate("learning_rate_t")
    parameters = [it for layer in t.layers for it in layer.parameters]
    for part in ("previous", "previous_gradient"):  # the firmware keeps these for every bias
        for it in parameters:
            if not it.in_theta:
                getattr(it, part)
    for it in parameters:
        name, it.scaled_update_role = f"raw_{it.name}_update", "update_t"
        it.layer.cast("raw_update_t", -rate * it.gradient, name, pressed=it.in_theta)
    for it in parameters:
        scaled = t.scale(it, "alpha_t") * it.raw_update
        t.assign(
            it, it + it.layer.cast("update_t", scaled, f"{it.name}_update", pressed=it.in_theta)
        )
