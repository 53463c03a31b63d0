"""The settings that choose a learner's parts, with defaults filled in and ranges checked."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from fixloop_oracle.arithmetic import Refusal

Setting: TypeAlias = str | Mapping[str, Any]
Choice: TypeAlias = dict[str, Any]  # a name, and every option
Menu: TypeAlias = Mapping[str, Mapping[str, Any]]  # for each name, its options and their defaults

RELU = {"name": "relu"}
ACTIVATIONS: Menu = {
    "relu": {},
    "linear": {},
    "leaky_relu": {"slope": 0.01},
    "tanh": {"table_size": 1024, "always_table": False},
    "sigmoid": {"table_size": 1024, "always_table": False},
}
OPTIMIZERS: Menu = {
    "sgd": {"weight_decay": 0},
    "momentum": {"weight_decay": 0, "beta": 0.9},
    "adam": {"weight_decay": 0, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8},
}
WEIGHT_ROUNDINGS: Menu = {"plain": {}, "stochastic": {"bits": 8}, "residual": {"bits": 8}}
SCHEDULES: Menu = {
    "constant": {},
    "step": {"steps": None, "floor": 0, "factor": 0.5},
    "inverse_time": {"steps": None, "floor": 0},
    "linear": {"steps": None, "floor": 0},
}
RANGES: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("slope", "weight_decay", "floor", "leak"), lambda v: 0 <= v <= 1),
    **dict.fromkeys(("beta", "beta1", "beta2"), lambda v: 0 <= v < 1),
    "factor": lambda v: 0 < v <= 1,
    "epsilon": lambda v: 0 < v < math.inf,
    "table_size": lambda v: v in [2**n for n in range(4, 17)],
    "bits": lambda v: isinstance(v, int) and 1 <= v <= 24,
    "steps": lambda v: isinstance(v, int) and 1 <= v < 2**32,
}


@dataclass(frozen=True)
class Choices:
    activations: list[Choice | None]  # for each layer; None where the last layer has none
    optimizer: Choice
    frozen: frozenset[int]
    weight_rounding: Choice
    schedule: Choice

    def changed(self) -> set[str]:
        """ACTIVATION-4: the settings that are not at their default."""
        *hidden, last = self.activations
        differs = {
            "activation": any(activation != RELU for activation in hidden),
            "output_activation": last is not None,
            "optimizer": self.optimizer != chosen("sgd", OPTIMIZERS),
            "frozen": bool(self.frozen),
            "weight_rounding": self.weight_rounding["name"] != "plain",
            "schedule": self.schedule["name"] != "constant",
        }
        return {name for name in differs if differs[name]}


def with_name(setting: Setting) -> Choice:
    return {"name": setting} if isinstance(setting, str) else dict(setting)


def check_ranges(options: Mapping[str, Any]) -> None:
    for option, value in options.items():
        if option in RANGES and not RANGES[option](value):
            raise Refusal(f"{option} cannot be {value!r}")


def chosen(setting: Setting, menu: Menu) -> Choice:
    given = with_name(setting)
    if given.get("name") not in menu:
        raise Refusal(f"{given.get('name')!r} is none of {', '.join(menu)}")
    defaults = menu[given["name"]]
    if strays := set(given) - {"name", *defaults}:
        raise Refusal(f"{given['name']} has no option {min(strays)!r}")
    check_ranges(choice := {**defaults, **given})
    return choice


def activations(
    hidden: Setting | Sequence[Setting], last: Setting | None, layer_count: int
) -> list[Choice | None]:
    """ACTIVATION-1."""
    if isinstance(hidden, str | Mapping):
        hidden = [chosen(hidden, ACTIVATIONS)] * (layer_count - 1)
    if len(hidden) != layer_count - 1:
        raise Refusal(f"{layer_count - 1} hidden layers cannot take {len(hidden)} activations")
    at_output = None if last is None else chosen(last, ACTIVATIONS)
    return [*(chosen(activation, ACTIVATIONS) for activation in hidden), at_output]


def frozen_layers(frozen: Sequence[int], layer_count: int) -> frozenset[int]:
    """OPTIMIZER-5."""
    if strays := set(frozen) - set(range(layer_count)):
        raise Refusal(f"the network has no layer {min(strays)} to freeze")
    return frozenset(frozen)
