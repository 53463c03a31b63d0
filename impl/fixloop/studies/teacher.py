"""The network that makes the targets of generated data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.learners.activations import RELU, Activation
from fixloop.settings import Settings
from fixloop.studies.labels import one_hot

_BALANCING_ROWS = 256


class TeacherLayer(Settings):
    weight: tuple[tuple[float, ...], ...] = Field(min_length=1)
    bias: tuple[float, ...] | None = None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if len({len(row) for row in self.weight}) > 1 or not self.weight[0]:
            raise InputError("the rows of weight must all have the same length")
        if self.bias is not None and len(self.bias) != len(self.weight):
            raise InputError(f"bias has {len(self.bias)} values for {len(self.weight)} weight rows")
        return self


def _as_layers(given: Any) -> Any:
    """A bare matrix, or a bare table, is a teacher of one layer."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(given, list | tuple) and given and isinstance(given[0], list | tuple):
        return [{"weight": given}]
    return [given] if isinstance(given, dict) else given


TeacherLayers = Annotated[
    tuple[TeacherLayer, ...], Field(min_length=1), BeforeValidator(_as_layers)
]


def sizes_of(layers: Sequence[TeacherLayer]) -> tuple[int, ...]:
    """The sizes from input to output."""
    for number, (lower, upper) in enumerate(pairwise(layers), start=1):
        if len(lower.weight) != len(upper.weight[0]):
            raise InputError(
                f"teacher layer {number} takes {len(upper.weight[0])} inputs, "
                f"but the one before gives {len(lower.weight)}"
            )
    return (len(layers[0].weight[0]), *(len(layer.weight) for layer in layers))


@dataclass(frozen=True)
class Teacher:
    layers: Sequence[tuple[Floats, Floats]] = ()
    classifies: bool = False
    """Its targets are then one-hot, at its greatest output."""
    hidden: tuple[Activation, ...] = (RELU,)
    """The activations of the hidden layers, in turn."""
    last: Activation | None = None

    def given(self, layers: Sequence[TeacherLayer]) -> Self:
        """A teacher of this kind, with these weights."""
        pairs = [(it.weight, it.bias or [0.0] * len(it.weight)) for it in layers]
        return replace(self, layers=[(np.array(w), np.array(b)) for w, b in pairs])

    def random(
        self,
        sizes: Sequence[int],
        bias: bool,
        span: tuple[float, float],
        generator: np.random.Generator,
    ) -> Self:
        """He-uniform weights. The biases put each activation's bend near the centre of the data."""
        layers: list[tuple[Floats, Floats]] = []
        typical = np.full((1, sizes[0]), sum(span) / 2)
        for inputs, outputs in pairwise(sizes):
            weight = generator.uniform(-1, 1, (outputs, inputs)) * np.sqrt(6 / inputs)
            shift = generator.uniform(-0.25, 0.25, outputs)
            offsets = (shift - _dense(weight, np.zeros(outputs), typical)[0]) * bias
            typical = self._activated(len(layers), _dense(weight, offsets, typical))
            layers.append((weight, offsets))
        if self.classifies:
            x = generator.uniform(*span, (_BALANCING_ROWS, sizes[0]))
            layers[-1] = _balanced(layers[-1][0], bias, replace(self, layers=layers)._last_input(x))
        return replace(self, layers=layers)

    def __call__(self, x: Floats) -> Floats:
        outputs = _dense(*self.layers[-1], self._last_input(x))
        if self.classifies:
            return one_hot(outputs.argmax(axis=1), outputs.shape[1])
        return _applied(self.last, outputs) if self.last else outputs

    def _last_input(self, x: Floats) -> Floats:
        for number, (weight, bias) in enumerate(self.layers[:-1]):
            x = self._activated(number, _dense(weight, bias, x))
        return x

    def _activated(self, layer: int, z: Floats) -> Floats:
        return _applied(self.hidden[layer % len(self.hidden)], z)

    def as_layers(self) -> tuple[TeacherLayer, ...]:
        return tuple(TeacherLayer(weight=w.tolist(), bias=b.tolist()) for w, b in self.layers)


_FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "relu": lambda z, **_: np.maximum(z, 0),
    "leaky_relu": lambda z, slope, **_: np.where(z > 0, z, slope * z),
    "tanh": lambda z, **_: np.tanh(z),
    "sigmoid": lambda z, **_: (1 + np.tanh(z / 2)) / 2,
    "linear": lambda z, **_: z,
}


def _applied(activation: Activation, z: Floats) -> Floats:
    return _FUNCTIONS[activation.name](z, **vars(activation))


def _balanced(weight: Floats, bias: bool, a: Floats) -> tuple[Floats, Floats]:
    """A last layer whose outputs on the rows a share a mean and a spread, so each class occurs."""
    centre, none = a.mean(axis=0), np.zeros(len(weight))
    weight = weight - weight.mean(axis=0)
    if not bias and centre.any():
        weight = weight - _dense(weight, none, centre[None]).T * centre / np.square(centre).sum()
    spread = _dense(weight, none, a).std(axis=0)
    weight = weight / np.where(spread > 0, spread, 1)[:, None]
    return weight, -_dense(weight, none, centre[None])[0] * bias


def _dense(weight: Floats, bias: Floats, x: Floats) -> Floats:
    """In the order of DRIFT-5: a matrix product's bits would depend on the machine."""
    total = np.repeat(bias[:, None], len(x), axis=1)
    for weights, inputs in zip(weight.T, np.ascontiguousarray(x.T), strict=True):
        total += weights[:, None] * inputs
    return np.ascontiguousarray(total.T)
