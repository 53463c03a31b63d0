"""ECLAIR's multilayer perceptron (clause FIRMWARE-5)."""

from fixloop.learners.step import Step
from fixloop.program.tensor import Tensor
from fixloop.settings import Settings


class EclairOptions(Settings):
    feedback_gain: float = 2.0


def step(t: Step, x: Tensor, y: Tensor, options: EclairOptions) -> None:
    t.cite("FIRMWARE-5")
    t.require(t.batch == 1, f"its batch is 1, not {t.batch}")
    t.fix_loss("mse")
    t.role("weight_t", "weight")
    t.role("input_t", "weight_t", network=True)
    t.role("output_t", "weight_t")
    t.role("target", "float", network=True)

    last = t.layers[-1]
    inputs, target = [t.layers[0].cast("input_t", x, "input")], last.cast("target", y)
    for layer in t.layers:
        weight, bias = layer.weight("weight_t"), layer.parameter("bias", "weight_t")
        sums = layer.mac("weight_t", inputs[-1], weight.T, "accumulator", start=bias, fused=True)
        z = layer.cast("output_t" if layer is last else "weight_t", sums, "activation")
        if layer is not last:
            inputs.append(layer.name("activated", t.larger(z, 0)))
    t.output(z, target)

    on_the_host = t.cast("float32", options.feedback_gain * (t.cast("float32", z) - target))
    delta, rate = last.cast("output_t", on_the_host, "delta"), t.rate("weight_t")
    for index, layer in reversed(list(enumerate(t.layers))):
        scaled = layer.cast("weight_t", rate * delta, "scaled_error")
        weight, *biases = layer.parameters
        layer.name("weight_gradient", delta.T * inputs[index])
        t.assign(weight, weight - scaled.T * inputs[index])
        for bias in biases:
            layer.name("bias_gradient", t.real(delta))
            t.assign(bias, bias - scaled)
        if index:
            below = t.layers[index - 1]
            sums = layer.mac("weight_t", delta, weight, fused=True, traced=False)
            delta = below.name("delta", t.select(below.tensor("activation") > 0, sums, 0))
