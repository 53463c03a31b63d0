"""Activations and their derivatives (clauses ACTIVATION-1 to ACTIVATION-3)."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from fixloop.errors import InputError
from fixloop.learners.choice import Choice, choose
from fixloop.learners.network import Layer
from fixloop.program.tensor import Tensor

_INDEX = "ap_fixed<18,18,AP_TRN_ZERO,AP_SAT>"  # C's conversion to int rounds toward zero


class Activation(Choice):
    is_exact: ClassVar[bool] = False
    """Whether z's own format holds the result."""

    def forward(self, layer: Layer, z: Tensor) -> Tensor:
        """f(z), before its cast."""
        raise NotImplementedError

    def back(self, layer: Layer, value: Tensor, z: Tensor, a: Tensor) -> Tensor:
        """value·f′(z)."""
        raise NotImplementedError


class Linear(Activation):
    is_exact: ClassVar[bool] = True

    def forward(self, layer: Layer, z: Tensor) -> Tensor:
        return z

    def back(self, layer: Layer, value: Tensor, z: Tensor, a: Tensor) -> Tensor:
        return value


class Relu(Activation):
    is_exact: ClassVar[bool] = True

    def forward(self, layer: Layer, z: Tensor) -> Tensor:
        return layer.select(z > 0, z, 0)

    def back(self, layer: Layer, value: Tensor, z: Tensor, a: Tensor) -> Tensor:
        return layer.select(z > 0, value, 0)


class LeakyRelu(Activation):
    slope: float = Field(0.01, ge=0, le=1)

    def forward(self, layer: Layer, z: Tensor) -> Tensor:
        return self.back(layer, z, z, z)

    def back(self, layer: Layer, value: Tensor, z: Tensor, a: Tensor) -> Tensor:
        layer.role("activation_slope", "ap_fixed<18,2,AP_RND,AP_SAT>")
        role = "float" if layer.is_floating(z) else "activation_slope"
        slope = layer.cast(role, self.slope, counter=False, traced=False)
        return layer.select(z > 0, value, slope * value)


class _Tabulated(Activation):
    """In fixed point it is hls4ml's table, which covers −reach to reach."""

    reach: ClassVar[int]
    entry: ClassVar[Callable[[float], float]]
    table_size: int = Field(1024, ge=16, le=65536)
    always_table: bool = False
    """hls4ml keeps its table even where its types are floating."""

    @field_validator("table_size")
    @classmethod
    def _require_a_power_of_two(cls, size: int) -> int:
        if size & (size - 1):
            raise InputError(f"must be a power of two, not {size}")
        return size

    def forward(self, layer: Layer, z: Tensor) -> Tensor:
        layer.role("activation_table", "ap_fixed<18,8>")
        if not self.always_table and layer.is_floating(z):
            return self.true_function(layer, z)
        entries = _entries(type(self).entry, self.reach, self.table_size)
        table = layer.cast("activation_table", entries, counter=False, traced=False)
        offset = layer.cast(_INDEX, z * (self.table_size / (2 * self.reach)), counter=False)
        return layer.lookup(table, offset + self.table_size // 2)

    def true_function(self, layer: Layer, z: Tensor) -> Tensor:
        raise NotImplementedError


@functools.lru_cache(maxsize=8)
def _entries(entry: Callable[[float], float], reach: int, size: int) -> list[float]:
    return [float(np.float32(entry(2 * reach * (at - size / 2) / size))) for at in range(size)]


def _sigmoid_entry(x: float) -> float:
    return 1 / float(np.float32(1) + np.float32(math.exp(-x)))


class Tanh(_Tabulated):
    reach: ClassVar[int] = 4
    entry: ClassVar[Callable[[float], float]] = math.tanh

    def true_function(self, layer: Layer, z: Tensor) -> Tensor:
        return layer.function("tanh", z)

    def back(self, layer: Layer, value: Tensor, z: Tensor, a: Tensor) -> Tensor:
        return value * (1 - a * a)


class Sigmoid(_Tabulated):
    reach: ClassVar[int] = 8
    entry: ClassVar[Callable[[float], float]] = _sigmoid_entry

    def true_function(self, layer: Layer, z: Tensor) -> Tensor:
        return 1 / (1 + layer.function("exp", -z))

    def back(self, layer: Layer, value: Tensor, z: Tensor, a: Tensor) -> Tensor:
        return value * (a * (1 - a))


ACTIVATIONS: dict[str, type[Activation]] = {
    "relu": Relu,
    "leaky_relu": LeakyRelu,
    "tanh": Tanh,
    "sigmoid": Sigmoid,
    "linear": Linear,
}
RELU = Relu.model_construct(name="relu")


def parse_activation(spec: Any) -> Activation:
    return choose("activation", ACTIVATIONS, spec)


def parse_activations(spec: Any) -> Activation | tuple[Activation, ...]:
    listed = isinstance(spec, list | tuple)
    return tuple(map(parse_activation, spec)) if listed else parse_activation(spec)
