"""The datapath of `datapath.md` and `backpass.md`, with the options of FIRMWARE-2."""

from functools import partial
from typing import NamedTuple

from fixloop_oracle import backpass, classification, datapath
from fixloop_oracle.arithmetic import ZERO, Matrix, Refusal, Scalar, Vector
from fixloop_oracle.datapath import Forward, each_parameter
from fixloop_oracle.datapaths import parts
from fixloop_oracle.datapaths.parts import Committed, Datapath, Proposal, Rows, Scaled
from fixloop_oracle.network import COUNTERS, Casts, Layer, Network, pack

LONGEST_DELAY = 64
SETTINGS = ("activation", "output_activation", "optimizer", "frozen", "weight_rounding", "schedule")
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
        losses=("mse", "half_sse", "cross_entropy"),
        uses=SETTINGS,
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
    check_delay(network)
    if network.loss == "cross_entropy":
        classification.check(network)


def check_delay(network: Network) -> None:
    options = network.datapath
    if not isinstance(options["delay"], int) or not 0 <= options["delay"] <= LONGEST_DELAY:
        raise Refusal(f"delay is a whole number up to {LONGEST_DELAY}, not {options['delay']!r}")


def start(network: Network) -> Vector:
    """The waiting updates, oldest first."""
    return [ZERO] * int(network.datapath["delay"] * network.learning_count)


def forward(
    network: Network, layers: list[Layer], memory: Vector, x: Rows, casts: list[Casts]
) -> list[Forward]:
    return datapath.forward(layers, datapath.cast_batch(x, casts[0].input), casts)


class Scored(NamedTuple):
    squared_error: Scalar
    loss: Scalar
    delta: Matrix  # of the last layer; empty if no layer learns
    tensors: dict[str, Matrix]  # that the loss adds to the last layer


def score_squared_error(network: Network, last: Forward, targets: Matrix, q: Casts) -> Scored:
    sse = datapath.squared_error(network, last.output, targets)
    delta = (
        backpass.squared_error_delta(network, last, targets, q) if network.learning_layers else []
    )
    return Scored(sse, datapath.loss(network, sse), delta, {})


def score_cross_entropy(network: Network, last: Forward, targets: Matrix, q: Casts) -> Scored:
    rows = [classification.softmax(network, logits, q) for logits in last.activation]
    p = [[term.value for term in row.probabilities] for row in rows]
    samples = zip(last.activation, rows, targets, strict=True) if network.learning_layers else ()
    delta = [classification.output_delta(z, row.probabilities, y, q) for z, row, y in samples]
    loss = classification.loss(network, last.activation, targets)
    tensors = {"probability": p, "softmax_sum": [[row.total] for row in rows]}
    return Scored(datapath.squared_error(network, p, targets), loss, delta, tensors)


def propose(network: Network, layers: list[Layer], memory: Vector, x: Rows, y: Rows) -> Proposal:
    """Up to G. The optimiser takes it from there."""
    casts = network.casts()
    passes = forward(network, layers, memory, x, casts)
    targets = datapath.cast_batch(y, casts[-1].target)
    score = score_cross_entropy if network.loss == "cross_entropy" else score_squared_error
    sse, loss, last_delta, of_loss = score(network, passes[-1], targets, casts[-1])
    deltas = backpass.deltas(network, layers, passes, last_delta, casts)
    sums, gradient = ([Layer([], []) for _ in layers] for _ in range(2))
    for n in network.learning_layers:
        mean = partial(backpass.batch_mean, batch=network.batch, gradient=casts[n].gradient)
        sums[n] = backpass.batch_sums(deltas[n], passes[n].inputs, network.bias, casts[n])
        gradient[n] = each_parameter(mean, sums[n])
    own = {name: [*[None] * (len(layers) - 1), tensor] for name, tensor in of_loss.items()}
    return Proposal(casts, layers, targets, passes, sse, loss, deltas, gradient, [], sums, [], own)


def take_turns(waiting: Vector, update: Vector) -> tuple[Vector, Vector]:
    """The update that is due, and those that still wait."""
    queue = waiting + update
    return queue[: len(update)], queue[len(update) :]


def commit(network: Network, proposal: Proposal, scaled: Scaled, memory: Vector) -> Committed:
    due, waiting = take_turns(memory, pack(scaled.update))
    change = [-value for value in due] if network.datapath.get("subtract") else due
    return parts.add_updates(
        network, proposal, scaled._replace(update=network.unpack_learning(change)), waiting
    )
