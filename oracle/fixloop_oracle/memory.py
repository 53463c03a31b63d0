"""CONTROL-5: all that a learner keeps besides θ and its controller's state, as one flat list."""

from typing import TypeAlias

from fixloop_oracle import optimizers
from fixloop_oracle.arithmetic import Refusal, Vector
from fixloop_oracle.network import Kept, Network

Slot: TypeAlias = tuple[str, int]  # a vector's name, and a place in it


def slots(network: Network, kept: Kept) -> list[Slot]:
    """`kept` holds the datapath's own memory too, under `datapath`."""

    def whole(*names: str) -> list[Slot]:
        return [(name, place) for name in names for place in range(len(kept.get(name, ())))]

    own = whole("datapath")
    # ENABOL's memory, if it has any, starts with its absent biases.
    leading = sum(network.layers[1:]) if network.datapath["name"] == "enabol" else 0
    middle = whole("rate_factor", "steps_at_this_rate", "moment_gains") + moment_slots(network)
    return own[:leading] + middle + own[leading:] + whole("residual")


def moment_slots(network: Network) -> list[Slot]:
    """Tensor by tensor, and within a tensor state by state."""
    found: list[Slot] = []
    first, names = 0, optimizers.STATES[network.choices.optimizer["name"]]
    for _, _, size in network.learning_tensors:
        found += [(name, place) for name in names for place in range(first, first + size)]
        first += size
    return found


def flattened(network: Network, kept: Kept) -> Vector:
    return [kept[name][place] for name, place in slots(network, kept)]


def restored(network: Network, like: Kept, values: Vector) -> Kept:
    places, kept = slots(network, like), {name: list(vector) for name, vector in like.items()}
    if len(values) != len(places):
        raise Refusal(f"the datapath keeps {len(places)} values, not {len(values)}")
    for (name, place), value in zip(places, values, strict=True):
        kept[name][place] = value
    return kept
