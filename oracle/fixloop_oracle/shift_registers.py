"""SHIFT-1: the roles of the shift throttle, and which layers use each."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from fixloop_oracle.formats import Fixed
from fixloop_oracle.network import Network
from fixloop_oracle.precision import Follows

LAW = "shift_throttle"


def energy_role(source: str, terms: int) -> Follows:
    return Follows(source, doubled=True, more_integer_bits=(terms - 1).bit_length())


def roles(
    layers: Sequence[int], batch: int, others: Collection[str], stand_ins: Mapping[str, str]
) -> dict[str, Follows]:
    """`others` are the roles that the datapath and the run's choices have added."""
    output = "activated" if "activated" in others else stand_ins.get("activation", "activation")
    gradient = "weight_grad_t" if "weight_grad_t" in others else "gradient"
    largest_layer = max((inputs + 1) * outputs for inputs, outputs in pairwise(layers))
    return {
        "input_energy": energy_role(stand_ins.get("input", "input"), batch * layers[0]),
        "activation_energy": energy_role(output, batch * max(layers[1:-1], default=1)),
        "delta_energy": energy_role(stand_ins.get("delta", "gradient"), batch * max(layers[1:])),
        "gradient_energy": energy_role(gradient, largest_layer),
        "delta_ratio": Follows(Fixed(16, 10, False, "AP_TRN", "AP_SAT"), of_network=True),
        "stiffness": Follows(Fixed(26, 16, False, "AP_TRN", "AP_SAT"), of_network=True),
    }


def layers_with(network: Network) -> dict[str, list[int]]:
    """For each tensor of the layers, those that have it."""
    learning = network.learning_layers
    with_last = sorted({*learning, len(network.precision) - 1})
    return {
        "input_energy": [layer for layer in learning if layer == 0],
        "activation_energy": [layer - 1 for layer in learning if layer > 0],
        "delta_energy": with_last,
        "gradient_energy": learning if network.batch > 1 else [],
        "delta_ratio": with_last,
    }
