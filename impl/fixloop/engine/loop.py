"""Everything about a run but its data and its starting θ, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from fixloop.learners.controllers.dispatch import parse_controller
from fixloop.learners.controllers.law import ControllerSettings
from fixloop.errors import InputError
from fixloop.formats.fixed import Format
from fixloop.formats.precision import ROLES, Precision
from fixloop.formats.quantize import cast_number
from fixloop.settings import Settings

MAX_LAYERS = 64
MAX_PARAMETERS = 2_000_000
MAX_BATCH_VALUES = 20_000_000  # batch × the sum of the layer sizes
MAX_STEP_PRODUCTS = 1_000_000_000  # batch × parameters


class _Basics(Settings):
    layers: Annotated[tuple[PositiveInt, ...], Field(min_length=2)]
    bias: bool
    loss: Literal["mse", "half_sse"]
    learning_rate: PositiveFloat
    batch: PositiveInt


@dataclass(frozen=True)
class Loop:
    layers: tuple[int, ...]
    bias: bool
    loss: str
    learning_rate: float
    batch: int
    precision: Precision
    controller: ControllerSettings
    rate: float  # η after its cast

    @staticmethod
    def build(
        *,
        layers: Sequence[int],
        bias: bool = True,
        loss: str = "mse",
        learning_rate: float = 0.05,
        batch: int = 1,
        precision: Any = "float",
        controller: Any = "none",
    ) -> "Loop":
        given = {"layers": layers, "bias": bias, "loss": loss, "learning_rate": learning_rate}
        basics = _Basics.parse({**given, "batch": batch})
        _check_size(basics)
        formats = Precision.resolve(precision, len(basics.layers) - 1)
        rate = _cast_rate(basics.learning_rate, formats[0]["rate"])
        settings = parse_controller(controller)
        settings.check_rate(formats[0]["rate"])
        return Loop(**vars(basics), precision=formats, controller=settings, rate=rate)

    @property
    def parameter_count(self) -> int:
        return _parameter_count(self.layers, self.bias)

    @property
    def loss_factor(self) -> float:
        """k in δ = k·(ŷ − y)."""
        return 2 / self.layers[-1] if self.loss == "mse" else 1.0

    @property
    def roles(self) -> list[str]:
        """The roles that some tensor of this network has."""
        return [role for role in ROLES if self.bias or role != "bias"]

    def unpack(self, theta: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's W (out × in) and b (empty without biases)."""
        parts, start = [], 0
        for inputs, outputs in pairwise(self.layers):
            middle = start + outputs * inputs
            end = middle + outputs * self.bias
            parts.append((theta[start:middle].reshape(outputs, inputs), theta[middle:end]))
            start = end
        return parts

    def as_dict(self) -> dict[str, Any]:
        """Plain JSON: the keywords of `build`."""
        return {
            "layers": list(self.layers),
            "bias": self.bias,
            "loss": self.loss,
            "learning_rate": self.learning_rate,
            "batch": self.batch,
            "precision": self.precision.as_dict(),
            "controller": self.controller.model_dump(exclude_none=True),
        }


def _parameter_count(layers: Sequence[int], bias: bool) -> int:
    return sum(outputs * (inputs + bias) for inputs, outputs in pairwise(layers))


def _check_size(basics: _Basics) -> None:
    parameters = _parameter_count(basics.layers, basics.bias)
    for what, size, limit, remedy in (
        ("layers", len(basics.layers) - 1, MAX_LAYERS, "fewer layers"),
        ("parameters", parameters, MAX_PARAMETERS, "narrower layers"),
        ("batch × units", basics.batch * sum(basics.layers), MAX_BATCH_VALUES, "a smaller batch"),
        ("batch × parameters", basics.batch * parameters, MAX_STEP_PRODUCTS, "a smaller batch"),
    ):
        if size > limit:
            raise InputError(f"{what}: {size:,} is over the limit of {limit:,}; use {remedy}")


def _cast_rate(learning_rate: float, rate: Format) -> float:
    cast, overflowed = cast_number(learning_rate, rate)
    if not rate.holds(1):
        raise InputError(f"precision: the rate format {rate} cannot hold 1, the unthrottled α")
    if overflowed:
        raise InputError(f"learning_rate {learning_rate} overflows the rate format {rate}")
    if not cast:
        raise InputError(f"learning_rate {learning_rate} rounds to zero in the rate format {rate}")
    return cast
