"""What a datapath declares, and what it hands to the rest of the step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from fixloop_oracle import datapath, rounding, terms
from fixloop_oracle.arithmetic import Matrix, Scalar, Vector
from fixloop_oracle.datapath import Forward
from fixloop_oracle.network import Casts, Kept, Layer, Network, pack
from fixloop_oracle.precision import Follows

Rows: TypeAlias = Sequence[Sequence[Scalar]]
TensorCounters: TypeAlias = Mapping[str, str | None]


class AbsentBias(NamedTuple):
    """FIRMWARE-3: one layer's b, where it is no part of θ."""

    value: Vector
    previous_value: Vector
    gradient: Vector
    previous_gradient: Vector
    raw_update: Vector


@dataclass(frozen=True)
class Proposal:
    """The step up to Δ_raw. Lists run over the layers, and are empty for what a datapath lacks."""

    casts: list[Casts]
    layers: list[Layer]
    targets: Matrix
    passes: list[Forward]
    squared_error: Scalar
    loss: Scalar
    deltas: list[Matrix]
    gradient: list[Layer]
    raw_update: list[Layer] = field(default_factory=list)
    batch_sums: list[Layer] = field(default_factory=list)
    absent_biases: list[AbsentBias] = field(default_factory=list)
    own_tensors: dict[str, list[Any]] = field(default_factory=dict)
    # By counter and layer: values that press on its rails, besides those that `tensors` lists
    also_pressed: dict[str, list[Matrix]] = field(default_factory=dict)
    made: Kept = field(default_factory=dict)  # by the optimiser


class Scaled(NamedTuple):
    update: list[Layer]  # Δ
    shared_scale: Fraction  # α after its cast, or 1 if each parameter has its own
    step: int
    kept: Kept


class Committed(NamedTuple):
    layers: list[Layer]  # θ after the step, before any rail
    memory: Vector
    made: Kept | None = None  # by the rounding


def no_memory(network: Network) -> Vector:
    return []


def add_updates(network: Network, proposal: Proposal, scaled: Scaled, memory: Vector) -> Committed:
    """DATAPATH-8."""
    if network.choices.weight_rounding["name"] != "plain":
        return round_updates(network, proposal, scaled, memory)
    layers = [
        datapath.new_parameters(layer, update, q) if update.weight else layer
        for layer, update, q in zip(proposal.layers, scaled.update, proposal.casts, strict=True)
    ]
    return Committed(layers, memory)


def round_updates(
    network: Network, proposal: Proposal, scaled: Scaled, memory: Vector
) -> Committed:
    """ROUNDING-2 and ROUNDING-4."""
    parameters = network.parameters(proposal.casts)
    each = zip(parameters, network.learning_part(proposal.layers), pack(scaled.update), strict=True)
    moved = [terms.of(it.word, theta) + terms.of(it.update, update) for it, theta, update in each]
    theta, made = rounding.new_parameters(network, parameters, moved, scaled.step, scaled.kept)
    return Committed(network.with_learning_part(proposal.layers, theta), memory, made)


@dataclass(frozen=True)
class Datapath:
    """`memory` is what the datapath keeps from step to step besides θ, as one flat list."""

    losses: tuple[str, ...]  # the first is the default
    check: Callable[[Network], None]  # refuses what the datapath cannot run
    counters: Callable[[Network], Sequence[str]]
    # A hidden or the last layer's tensors in order, each with the counter whose pressure it adds to
    tensors: Callable[[bool], TensorCounters]
    forward: Callable[[Network, list[Layer], Vector, Rows, list[Casts]], list[Forward]]
    propose: Callable[[Network, list[Layer], Vector, Rows, Rows], Proposal]
    commit: Callable[[Network, Proposal, Scaled, Vector], Committed] = add_updates
    start: Callable[[Network], Vector] = no_memory
    input_gradient: Callable[[Network, Matrix, Matrix], Matrix] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # with their defaults
    roles: Mapping[str, Follows] = field(default_factory=dict)
    uses: tuple[str, ...] = ("schedule",)  # of the settings of ACTIVATION-4
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    learning_rate_role: str = "rate"


def outer_gradient(network: Network, delta: Matrix, inputs: Matrix) -> Layer:
    """G of one sample, for the log of a datapath that never forms it."""
    (units,), (features,) = delta, inputs
    return datapath.each_parameter(
        lambda value: datapath.rounded(value, network.arithmetic),
        Layer([[unit * a for a in features] for unit in units], units if network.bias else []),
    )
