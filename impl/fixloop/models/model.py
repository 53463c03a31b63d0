"""A trained network, in the one form that every reader gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fixloop.engine.loop import MAX_LAYERS, MAX_PARAMETERS
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats, require_finite
from fixloop.models.scaling import InputScaling
from fixloop.storage.digests import digest

MAX_BYTES = 64 << 20
MAX_STORED_VALUES = 4 * MAX_PARAMETERS  # exporters keep transposed copies
SUPPORTED = "fixloop reads a chain of dense layers with ReLU, leaky ReLU, tanh or sigmoid"

Activation = str | dict[str, Any]
"""One value of the setting `activation`."""


@dataclass(frozen=True, eq=False)
class Dense:
    weight: Floats  # out × in
    bias: Floats | None = None
    activation: Activation | None = None

    @property
    def is_one_probability(self) -> bool:
        return len(self.weight) == 1 and name_of(self.activation) == "sigmoid"


@dataclass(frozen=True, eq=False)
class Model:
    layers: tuple[int, ...]
    bias: bool
    theta: Floats
    activations: tuple[Activation, ...] | None
    """One a hidden layer, or None if the file does not say."""
    output_activation: Activation | None = None
    gives_logits: bool = False
    classes: tuple[str | int, ...] = ()
    scaling: InputScaling | None = None
    precision: Mapping[str, Any] | None = None
    datapath: Mapping[str, Any] = field(default_factory=dict)
    """The options that the default datapath needs to give the model's own bits."""

    @staticmethod
    def of(layers: Sequence[Dense], gives_classes: bool = False) -> "Model":
        """Where only some layers have biases, the others get biases of zero."""
        _check_chain(layers)
        *hidden, last = layers
        bias = any(it.bias is not None for it in layers)
        theta = np.concatenate([_parameters(it, bias) for it in layers])
        check_parameters(len(theta))
        require_finite("theta", theta)
        sizes = (layers[0].weight.shape[1], *(len(it.weight) for it in layers))
        activations = tuple(it.activation or "linear" for it in hidden)
        model = Model(sizes, bias, theta, activations, last.activation, gives_classes)
        if not (gives_classes and last.activation):
            return model
        if not last.is_one_probability:
            raise InputError(f"{name_of(last.activation)} just before a softmax is not supported")
        return model.as_two_classes()

    @property
    def ends_in_one_probability(self) -> bool:
        return self.layers[-1] == 1 and name_of(self.output_activation) == "sigmoid"

    def as_two_classes(self) -> "Model":
        """sigmoid(z) is the second value of the softmax of (0, z)."""
        inputs = self.layers[-2]
        start = len(self.theta) - inputs - self.bias
        places = [start] * inputs + [start + inputs] * self.bias
        theta, layers = np.insert(self.theta, places, 0.0), (*self.layers[:-1], 2)
        precision = self.precision and _without_output_roles(self.precision)
        return replace(
            self,
            layers=layers,
            theta=theta,
            output_activation=None,
            gives_logits=True,
            precision=precision,
        )

    @cached_property
    def theta_values(self) -> tuple[float, ...]:
        return tuple(self.theta.tolist())

    @cached_property
    def digest(self) -> str:
        said = [getattr(self, it.name) for it in fields(self) if it.name != "theta"]
        return digest(repr(said), self.theta)


def name_of(activation: Activation | None) -> str | None:
    return activation["name"] if isinstance(activation, dict) else activation


def leaky_relu(slope: float) -> Activation:
    return {"name": "leaky_relu", "slope": slope}


def activated(layers: Sequence[Dense], activation: Activation) -> tuple[Dense, ...]:
    if not layers or layers[-1].activation:
        raise InputError("is not supported here: an activation must follow a dense layer")
    return (*layers[:-1], replace(layers[-1], activation=activation))


def numbers_of(name: str, values: Any) -> Floats:
    array = np.asarray(values)
    if not np.can_cast(array.dtype, np.float64) or not array.size:
        raise InputError(f"{name} is {array.dtype} of shape {array.shape}, not real numbers")
    floats = array.astype(np.float64)
    require_finite(name, floats)
    return floats


def check_parameters(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise InputError(f"has {count:,} parameters or more, over the limit of {MAX_PARAMETERS:,}")


def check_stored_values(count: int) -> None:
    if count > MAX_STORED_VALUES:
        raise InputError(f"holds {count:,} values or more, over the limit of {MAX_STORED_VALUES:,}")


def check_depth(count: int) -> None:
    if count > MAX_LAYERS:
        raise InputError(f"goes over the limit of {MAX_LAYERS} layers")


def _check_chain(layers: Sequence[Dense]) -> None:
    if not layers:
        raise InputError("holds no dense layer")
    check_depth(len(layers))
    for number, layer in enumerate(layers):
        if layer.bias is not None and len(layer.bias) != len(layer.weight):
            outputs, biases = len(layer.weight), len(layer.bias)
            raise InputError(f"layer {number} has {outputs} outputs, but {biases} biases")
    for number, (below, layer) in enumerate(pairwise(layers), start=1):
        if layer.weight.shape[1] != len(below.weight):
            inputs, given = layer.weight.shape[1], len(below.weight)
            raise InputError(f"layer {number} takes {inputs} values, but is given {given}")


def _without_output_roles(precision: Mapping[str, Any]) -> dict[str, Any]:
    *_, (last, formats) = precision["layers"].items()
    kept = {
        role: it for role, it in formats.items() if role not in ("activated", "activation_table")
    }
    return {**precision, "layers": {**precision["layers"], last: kept}}


def _parameters(layer: Dense, bias: bool) -> Floats:
    biases = np.zeros(len(layer.weight) * bias) if layer.bias is None else layer.bias
    return np.append(layer.weight, biases)
