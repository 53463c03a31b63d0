"""The roles, counters, tensors and state that a run's choices add, and what they rule out."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fixloop_oracle import activations, classification, optimizers, rounding, schedules
from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.choices import Choice, Choices
from fixloop_oracle.datapaths import lms
from fixloop_oracle.datapaths.parts import Datapath
from fixloop_oracle.formats import Fixed
from fixloop_oracle.network import PARTS, Kept, Network
from fixloop_oracle.precision import Follows

CURVATURE_LAWS = ("margin_throttle", "streaming_throttle", "shift_throttle", "enabol_table")
PARAMETER_CLAUSES = {
    "decayed_gradient": "OPTIMIZER-1",
    "velocity": "OPTIMIZER-2",
    "first_moment": "OPTIMIZER-3",
    "second_moment": "OPTIMIZER-3",
    "moment_root": "OPTIMIZER-3",
    "residual": "ROUNDING-4",
}


class Added(NamedTuple):
    """A tensor that a choice adds."""

    role: str
    clause: str


def roles(
    choices: Choices,
    design: Datapath,
    options: Choice,
    layers: Sequence[int],
    bias: bool,
    loss: str,
    precision: str | Mapping[str, Any],
) -> dict[str, Follows]:
    """With the datapath's own, and each after the one that it follows."""
    found = rounding.roles(choices.weight_rounding, bias) | dict(design.roles)
    found |= optimizers.roles(choices.optimizer)
    if "activation" in design.uses:
        found |= activations.roles(choices, precision)
    if loss == "cross_entropy":
        found |= classification.roles(layers[-1])
    if "schedule" in choices.changed():
        found |= optimizers.COEFFICIENT
    if options["name"] == "lms":
        found |= lms.variant_roles(options, layers[0])
        if "fine_weight_update" in found:
            found["scaled_error"] = Follows("fine_weight_update")
    return found


def parameter_tensors(network: Network) -> list[str]:
    """Those that come once for W and once for b."""
    residual = ["residual"] * (network.choices.weight_rounding["name"] == "residual")
    return [*optimizers.tensor_roles(network.choices.optimizer), *residual]


def has_tabled_softmax(network: Network) -> bool:
    return network.loss == "cross_entropy" and isinstance(network.format("activation", -1), Fixed)


def tensors(network: Network) -> dict[str, Added]:
    """Those of the layers."""
    of_samples = {"activated": "ACTIVATION-1", "probability": "CLASSIFY-2", "energy": "FILTER-1"}
    found = {n: Added(n, clause) for n, clause in of_samples.items() if n in network.precision[0]}
    if has_tabled_softmax(network):
        found["softmax_sum"] = Added("softmax_sum", "CLASSIFY-2")
    for name in parameter_tensors(network):
        for part in PARTS[: 1 + network.bias]:
            role = f"{part}_{name}" if name == "residual" else name
            found[f"{part}_{name}"] = Added(role, PARAMETER_CLAUSES[name])
    return found


def counters(network: Network) -> list[str]:
    """The roles in which some counted cast is made."""
    found = sorted({"activated", "energy"} & set(network.precision[0]))
    if has_tabled_softmax(network):
        found += ["softmax_sum", "probability"]
    if network.learning_layers:
        found += optimizers.tensor_roles(network.choices.optimizer)
        if "residual" in parameter_tensors(network):
            found += [f"{part}_residual" for part in PARTS[: 1 + network.bias]]
    return found


def start(network: Network) -> Kept:
    return schedules.start(network) | optimizers.start(network) | rounding.start(network)


def follows_the_gradient(network: Network) -> bool:
    """OPTIMIZER-7: whether the step is proportional to the gradient."""
    rescaled = network.datapath.get("normalised") or network.datapath.get("sign_error")
    return not rescaled and network.choices.optimizer["name"] != "adam"


def has_hessian(network: Network) -> bool:
    """ACTIVATION-4."""
    reshaped = {"activation", "output_activation", "frozen"} & network.choices.changed()
    return not reshaped and network.loss != "cross_entropy"


def is_plain_descent(network: Network) -> bool:
    """ACTIVATION-4: whether the step is −η·G with a constant η."""
    changed = {"optimizer", "schedule"} & network.choices.changed()
    return follows_the_gradient(network) and not changed and not network.datapath.get("leak")


def check(network: Network) -> None:
    law = network.controller.get("name")
    if law in CURVATURE_LAWS and not follows_the_gradient(network):
        raise Refusal(f"{law} assumes a step that is proportional to the gradient")
    if law != "none" and not network.learning_layers:
        raise Refusal(f"every layer is frozen, so {law} has nothing to control")
    rounding.check(network)
