"""Everything about a run but its data and θ, and the layout of θ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from typing import Any, NamedTuple, Self

from fixloop_oracle import formats
from fixloop_oracle import precision as precisions
from fixloop_oracle.arithmetic import BINARY64, REAL, Arithmetic, Matrix, Refusal, Vector, flatten
from fixloop_oracle.formats import Format, Quantizer


class Layer(NamedTuple):
    """One layer's part of θ, or of anything laid out like θ. `bias` is empty without biases."""

    weight: Matrix
    bias: Vector

    def flat(self) -> Vector:
        return flatten(self.weight) + self.bias


class Casts(NamedTuple):
    """One layer's casts during one step: a quantizer for each counter of LOG-1."""

    input: Quantizer
    target: Quantizer
    accumulator: Quantizer
    activation: Quantizer
    delta: Quantizer
    batch_accumulator: Quantizer
    gradient: Quantizer
    update: Quantizer
    weight: Quantizer
    bias: Quantizer


COUNTERS = Casts._fields


@dataclass(frozen=True)
class Loop:
    layers: list[int]
    bias: bool
    loss: str
    batch: int
    rate: Fraction  # η after its cast
    precision: list[dict[str, Format]]
    controller: dict[str, Any]  # as given; defaults may depend on θ
    arithmetic: Arithmetic

    @classmethod
    def build(
        cls,
        *,
        layers: Sequence[int],
        learning_rate: float,
        bias: bool = True,
        loss: str = "mse",
        batch: int = 1,
        precision: str | Mapping[str, Any] = "float",
        controller: str | Mapping[str, Any] = "none",
        real: bool = False,
    ) -> Self:
        """With `real`, nothing is cast and all arithmetic keeps 60 digits."""
        if len(layers) < 2 or min(layers) < 1 or batch < 1:
            raise Refusal("a run needs a layer, and positive sizes")
        if loss not in ("mse", "half_sse"):
            raise Refusal(f"unknown loss {loss!r}")
        table = precisions.resolve(precision, len(layers) - 1)
        if real:
            table = [dict.fromkeys(roles, formats.UNCAST) for roles in table]
        rate = cast_learning_rate(learning_rate, table[0]["rate"])
        settings = {"name": controller} if isinstance(controller, str) else dict(controller)
        return cls(
            list(layers), bias, loss, batch, rate, table, settings, REAL if real else BINARY64
        )

    @property
    def parameter_count(self) -> int:
        return sum(outputs * (inputs + self.bias) for inputs, outputs in pairwise(self.layers))

    @property
    def rate_format(self) -> Format:
        return self.precision[0]["rate"]

    def casts(self) -> list[Casts]:
        """Fresh quantizers, with nothing counted yet."""
        roles = ["gradient" if counter == "delta" else counter for counter in COUNTERS]
        return [Casts(*(Quantizer(table[role]) for role in roles)) for table in self.precision]

    def unpack(self, theta: Sequence[Fraction]) -> list[Layer]:
        if len(theta) != self.parameter_count:
            raise Refusal(f"expected {self.parameter_count} parameters, not {len(theta)}")
        values = iter(theta)
        return [
            Layer(
                [list(islice(values, inputs)) for _ in range(outputs)],
                list(islice(values, outputs if self.bias else 0)),
            )
            for inputs, outputs in pairwise(self.layers)
        ]


def pack(layers: list[Layer]) -> Vector:
    return [value for layer in layers for value in layer.flat()]


def cast_learning_rate(learning_rate: float, format: Format) -> Fraction:
    """DATAPATH-6: η after its cast."""
    rate = formats.cast(learning_rate, format)
    if learning_rate <= 0 or rate == 0 or formats.overflows(learning_rate, format):
        raise Refusal(f"the learning rate {learning_rate} is not a positive value of {format}")
    if formats.cast(1, format) != 1:
        raise Refusal(f"the rate format {format} cannot hold 1")
    return rate
