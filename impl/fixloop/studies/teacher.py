"""The network that makes the targets of generated data."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.settings import Settings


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
    layers: Sequence[tuple[Floats, Floats]]

    @classmethod
    def of(cls, layers: Sequence[TeacherLayer]) -> Self:
        return cls(
            [(np.array(it.weight), np.array(it.bias or [0.0] * len(it.weight))) for it in layers]
        )

    @classmethod
    def random(
        cls, sizes: Sequence[int], bias: bool, centre: float, generator: np.random.Generator
    ) -> Self:
        """He-uniform weights. The biases put each ReLU's kink near the centre of the data."""
        layers, typical = [], np.full((1, sizes[0]), centre)
        for inputs, outputs in pairwise(sizes):
            weight = generator.uniform(-1, 1, (outputs, inputs)) * np.sqrt(6 / inputs)
            shift = generator.uniform(-0.25, 0.25, outputs)
            offsets = (shift - _dense(weight, np.zeros(outputs), typical)[0]) * bias
            layers.append((weight, offsets))
            typical = np.maximum(_dense(weight, offsets, typical), 0)
        return cls(layers)

    def __call__(self, x: Floats) -> Floats:
        for number, (weight, bias) in enumerate(self.layers):
            x = _dense(weight, bias, np.maximum(x, 0) if number else x)
        return x

    def as_layers(self) -> tuple[TeacherLayer, ...]:
        return tuple(TeacherLayer(weight=w.tolist(), bias=b.tolist()) for w, b in self.layers)


def _dense(weight: Floats, bias: Floats, x: Floats) -> Floats:
    """In the order of DRIFT-5: a matrix product's bits would depend on the machine."""
    total = np.repeat(bias[:, None], len(x), axis=1)
    for weights, inputs in zip(weight.T, np.ascontiguousarray(x.T), strict=True):
        total += weights[:, None] * inputs
    return np.ascontiguousarray(total.T)
