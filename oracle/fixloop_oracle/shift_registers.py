"""SHIFT-1: the roles of the shift throttle, and which layers use each."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from fixloop_oracle.formats import Fixed
from fixloop_oracle.precision import Follows

LAW = "shift_throttle"
DEMANDS = ("stiffness", "descent")


def layers_with(layers: Sequence[int], batch: int, frozen: Collection[int]) -> dict[str, list[int]]:
    """The layers that have each tensor. One that no layer has is left out."""
    learning = [layer for layer in range(len(layers) - 1) if layer not in frozen]
    with_last = sorted({*learning, len(layers) - 2})
    found = {
        "input_energy": [layer for layer in learning if layer == 0],
        "activation_energy": [layer - 1 for layer in learning if layer > 0],
        "delta_energy": with_last,
        "gradient_energy": learning if batch > 1 else [],
        "delta_ratio": with_last,
    }
    return {name: having for name, having in found.items() if having}


def energy_role(source: str, terms: int) -> Follows:
    return Follows(source, doubled=True, more_integer_bits=(terms - 1).bit_length())


def summed_roles(datapath: Mapping[str, object], others: Collection[str]) -> Sequence[str]:
    """Those of the input, a hidden layer's output, δ and the weights' G."""
    if datapath["name"] != "enabol":
        output = "activated" if "activated" in others else "activation"
        return "input", output, "gradient", "gradient"
    output = "result_t" if datapath["hidden"] == "linear" else "relu_t"
    return "input_t", output, "grad_in_t", "weight_grad_t"


def roles(
    layers: Sequence[int], batch: int, frozen: Collection[int], summed: Sequence[str]
) -> dict[str, Follows]:
    x, output, delta, gradient = summed
    largest_layer = max((inputs + 1) * outputs for inputs, outputs in pairwise(layers))
    found = {
        "input_energy": energy_role(x, batch * layers[0]),
        "activation_energy": energy_role(output, batch * max(layers[1:-1], default=1)),
        "delta_energy": energy_role(delta, batch * max(layers[1:])),
        "gradient_energy": energy_role(gradient, largest_layer),
        "delta_ratio": Follows(Fixed(16, 10, False, "AP_TRN", "AP_SAT"), of_network=True),
        "stiffness": Follows(Fixed(26, 16, False, "AP_TRN", "AP_SAT"), of_network=True),
    }
    return {role: found[role] for role in (*layers_with(layers, batch, frozen), "stiffness")}
