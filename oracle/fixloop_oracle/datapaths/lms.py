"""FIRMWARE-6: LMS, which rounds η·e first."""

from fractions import Fraction
from functools import partial

from fixloop_oracle import backpass, datapath
from fixloop_oracle.arithmetic import Refusal, Vector
from fixloop_oracle.datapaths import default, parts
from fixloop_oracle.datapaths.parts import Datapath, Proposal, Rows
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.network import Layer, Network
from fixloop_oracle.precision import Follows

TENSORS = {
    "input": "input",
    "target": "target",
    "accumulator": "accumulator",
    "activation": "activation",
    "delta": "delta",
    "scaled_error": "scaled_error",
    "raw_weight_update": None,
    "raw_bias_update": None,
    "weight_update": "update",
    "bias_update": "update",
    "weight": "weight",
    "bias": "bias",
}


def declare() -> Datapath:
    return Datapath(
        losses=("half_sse",),
        roles={"scaled_error": Follows("update")},
        check=check,
        counters=counters,
        tensors=lambda is_last: TENSORS,
        forward=default.forward,
        propose=propose,
    )


def check(network: Network) -> None:
    if len(network.layers) != 2 or network.batch != 1:
        raise Refusal("lms has one layer and a batch of 1")


def counters(network: Network) -> list[str]:
    forward = ["input", "target", "accumulator", "activation"]
    return [*forward, "delta", "scaled_error", "update", "weight"] + ["bias"] * network.bias


def scaled_error(rate: Fraction, word: Quantizer, delta: Fraction) -> Fraction:
    return word(-rate * delta)


def raw_update(errors: Vector, inputs: Vector, bias: bool, update: Quantizer) -> Layer:
    weight = [[update(u * a) for a in inputs] for u in errors]
    return Layer(weight, list(map(update, errors)) if bias else [])


def propose(network: Network, layers: list[Layer], memory: Vector, x: Rows, y: Rows) -> Proposal:
    (q,) = casts = network.casts()
    (only,) = passes = default.forward(network, layers, memory, x, casts)
    targets = datapath.cast_batch(y, q.target)
    sse = datapath.squared_error(network, only.activation, targets)
    (delta,) = deltas = backpass.deltas(network, layers, passes, targets, casts)
    errors = datapath.each(partial(scaled_error, network.rate, q.named["scaled_error"]), delta)
    return Proposal(
        casts=casts,
        layers=layers,
        targets=targets,
        passes=passes,
        squared_error=sse,
        loss=datapath.loss(network, sse),
        deltas=deltas,
        gradient=[parts.outer_gradient(network, delta, only.inputs)],
        raw_update=[raw_update(errors[0], only.inputs[0], network.bias, q.update)],
        own_tensors={"scaled_error": [errors]},
    )
