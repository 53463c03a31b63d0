"""The datapath of `datapath.md` and `backpass.md`, with the options of FIRMWARE-2."""

from fractions import Fraction
from functools import partial

from fixloop_oracle import backpass, datapath
from fixloop_oracle.arithmetic import ZERO, Refusal, Vector
from fixloop_oracle.datapath import Forward, each_parameter
from fixloop_oracle.datapaths import parts
from fixloop_oracle.datapaths.parts import Committed, Datapath, Proposal, Rows, Scaled
from fixloop_oracle.network import COUNTERS, Casts, Layer, Network, pack

LONGEST_DELAY = 64
TENSORS = {
    "input": "input",
    "target": "target",
    "accumulator": "accumulator",
    "activation": "activation",
    "delta": "delta",
    "weight_gradient": "gradient",
    "bias_gradient": "gradient",
    "raw_weight_update": None,
    "raw_bias_update": None,
    "weight_update": "update",
    "bias_update": "update",
    "weight": "weight",
    "bias": "bias",
}


def declare() -> Datapath:
    return Datapath(
        losses=("mse", "half_sse"),
        options={"sums": "cast", "reuse": 1, "subtract": False, "delay": 0},
        check=check,
        counters=lambda network: COUNTERS,
        tensors=lambda is_last: TENSORS,
        start=start,
        forward=forward,
        propose=propose,
        commit=commit,
        input_gradient=backpass.input_gradient,
    )


def check(network: Network) -> None:
    options = network.datapath
    if options["sums"] not in ("cast", "fused"):
        raise Refusal(f"sums is 'cast' or 'fused', not {options['sums']!r}")
    whole = all(isinstance(reuse, int) and reuse >= 1 for reuse in network.reuse)
    if not whole or len(network.reuse) != len(network.precision):
        raise Refusal(f"reuse is a whole number from 1, or one a layer, not {options['reuse']!r}")
    if not isinstance(options["delay"], int) or not 0 <= options["delay"] <= LONGEST_DELAY:
        raise Refusal(f"delay is a whole number up to {LONGEST_DELAY}, not {options['delay']!r}")


def start(network: Network) -> Vector:
    """The waiting updates, oldest first."""
    return [ZERO] * int(network.datapath["delay"] * network.parameter_count)


def forward(
    network: Network, layers: list[Layer], memory: Vector, x: Rows, casts: list[Casts]
) -> list[Forward]:
    return datapath.forward(layers, datapath.cast_batch(x, casts[0].input), casts)


def propose(network: Network, layers: list[Layer], memory: Vector, x: Rows, y: Rows) -> Proposal:
    casts = network.casts()
    passes = forward(network, layers, memory, x, casts)
    targets = datapath.cast_batch(y, casts[-1].target)
    sse = datapath.squared_error(network, passes[-1].activation, targets)
    deltas = backpass.deltas(network, layers, passes, targets, casts)
    sums, gradient, raw_update = [], [], []
    for delta, layer_pass, q in zip(deltas, passes, casts, strict=True):
        mean = partial(backpass.batch_mean, batch=network.batch, gradient=q.gradient)
        descend = partial(datapath.raw_update, signed_rate(network), update=q.update)
        sums.append(backpass.batch_sums(delta, layer_pass.inputs, network.bias, q))
        gradient.append(each_parameter(mean, sums[-1]))
        raw_update.append(each_parameter(descend, gradient[-1]))
    loss = datapath.loss(network, sse)
    return Proposal(casts, layers, targets, passes, sse, loss, deltas, gradient, raw_update, sums)


def signed_rate(network: Network) -> Fraction:
    """With `subtract`, Δ_raw is the cast of +η·G."""
    return -network.rate if network.datapath["subtract"] else network.rate


def take_turns(waiting: Vector, update: Vector) -> tuple[Vector, Vector]:
    """The update that is due, and those that still wait."""
    queue = waiting + update
    return queue[: len(update)], queue[len(update) :]


def commit(network: Network, proposal: Proposal, scaled: Scaled, memory: Vector) -> Committed:
    due, waiting = take_turns(memory, pack(scaled.update))
    change = [-value for value in due] if network.datapath["subtract"] else due
    return parts.add_updates(
        network, proposal, scaled._replace(update=network.unpack(change)), waiting
    )
