"""FIRMWARE-5: ECLAIR's MLP. Its one type, T, stands in for `weight` and `accumulator`."""

import math
from dataclasses import replace
from fractions import Fraction

from fixloop_oracle import backpass, datapath, formats
from fixloop_oracle.arithmetic import ZERO, Matrix, Refusal, Vector, exact, transpose
from fixloop_oracle.datapath import Forward
from fixloop_oracle.datapaths import parts
from fixloop_oracle.datapaths.parts import Committed, Datapath, Proposal, Rows, Scaled
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.network import Casts, Layer, Network
from fixloop_oracle.precision import Follows

ROLES = {
    "weight_t": Follows("weight"),
    "input_t": Follows("weight_t", of_network=True),
    "output_t": Follows("weight_t"),
    "target": Follows(formats.FLOAT, of_network=True),
}
STAND_INS = {"input": "input_t"} | dict.fromkeys(
    ("accumulator", "activation", "weight", "bias"), "weight_t"
)


def declare() -> Datapath:
    return Datapath(
        losses=("mse",),
        options={"feedback_gain": 2},
        roles=ROLES,
        stand_ins=STAND_INS,
        learning_rate_role="weight_t",
        check=check,
        counters=lambda network: ("input_t", "target", "weight_t", "output_t"),
        tensors=tensors,
        forward=forward,
        propose=propose,
        commit=commit,
    )


def check(network: Network) -> None:
    if network.batch != 1 or network.controller.get("name") != "none":
        raise Refusal("eclair has a batch of 1 and no controller")
    if not math.isfinite(network.datapath["feedback_gain"]):
        raise Refusal("feedback_gain must be finite")


def tensors(is_last: bool) -> dict[str, str | None]:
    outward = "output_t" if is_last else "weight_t"
    return {
        "input": "input_t",
        "target": "target",
        "accumulator": "weight_t",
        "activation": outward,
        "delta": outward if is_last else None,  # a hidden δ presses on the layer above
        "scaled_error": "weight_t",
        "weight": "weight_t",
        "bias": "weight_t",
    }


def forward(
    network: Network, layers: list[Layer], memory: Vector, x: Rows, casts: list[Casts]
) -> list[Forward]:
    """Line 1."""
    fused = [q._replace(fused=True) for q in casts]
    fused[-1] = fused[-1]._replace(activation=casts[-1].named["output_t"])
    return datapath.forward(layers, datapath.cast_batch(x, casts[0].input), fused)


def host_error(network: Network, output: Fraction, target: Fraction) -> Fraction:
    """Line 2, before its last cast."""
    number = network.arithmetic.number
    error = number(datapath.single(network, output)) - number(target)
    return datapath.single(network, exact(number(network.datapath["feedback_gain"]) * error))


def hidden_delta(weight: Matrix, delta: Vector, z: Vector, t: Quantizer, floating: bool) -> Vector:
    """Line 3: every sum is made before the mask."""
    sums = [datapath.fused_mac(ZERO, column, delta, t, floating) for column in transpose(weight)]
    return [s if backpass.is_active(unit) else ZERO for s, unit in zip(sums, z, strict=True)]


def deltas(
    network: Network, layers: list[Layer], passes: list[Forward], y: Vector, casts: list[Casts]
) -> list[Matrix]:
    made_in = casts[-1].named["output_t"]
    pairs = zip(passes[-1].activation[0], y, strict=True)
    found = [[made_in(host_error(network, output, target)) for output, target in pairs]]
    for above in range(len(layers) - 1, 0, -1):
        t, (z,) = casts[above].weight, passes[above - 1].activation
        floating = datapath.any_floating(made_in)
        found.insert(0, hidden_delta(layers[above].weight, found[0], z, t, floating))
        made_in = t
    return [[delta] for delta in found]


def propose(network: Network, layers: list[Layer], memory: Vector, x: Rows, y: Rows) -> Proposal:
    casts = network.casts()
    passes = forward(network, layers, memory, x, casts)
    targets = datapath.cast_batch(y, casts[-1].target)
    sse = datapath.squared_error(network, passes[-1].activation, targets)
    found = deltas(network, layers, passes, targets[0], casts)
    gradient, errors = [], []
    for delta, layer_pass, q in zip(found, passes, casts, strict=True):
        gradient.append(parts.outer_gradient(network, delta, layer_pass.inputs))
        errors.append([[q.weight(network.rate * unit) for unit in delta[0]]])
    loss, own = datapath.loss(network, sse), {"scaled_error": errors}
    proposal = Proposal(casts, layers, targets, passes, sse, loss, found, gradient, own_tensors=own)
    return replace(proposal, also_pressed={"weight_t": [[], *found[:-1]]})


def new_weight(weight: Fraction, u: Fraction, a: Fraction, q: Casts) -> Fraction:
    """Line 4: the update has no cast of its own."""
    return datapath.add_product(weight, -u, a, q.weight, q.floating_inputs)


def new_layer(layer: Layer, errors: Vector, inputs: Vector, q: Casts) -> Layer:
    weight = [
        [new_weight(w, u, a, q) for w, a in zip(row, inputs, strict=True)]
        for row, u in zip(layer.weight, errors, strict=True)
    ]
    return Layer(weight, [q.bias(b - u) for b, u in zip(layer.bias, errors, strict=False)])


def commit(network: Network, proposal: Proposal, scaled: Scaled, memory: Vector) -> Committed:
    errors = [u for (u,) in proposal.own_tensors["scaled_error"]]
    inputs = [layer_pass.inputs[0] for layer_pass in proposal.passes]
    return Committed(list(map(new_layer, proposal.layers, errors, inputs, proposal.casts)), memory)
