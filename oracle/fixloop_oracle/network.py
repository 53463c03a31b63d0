"""Everything about a run but its data and θ, and the layout of θ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from typing import Any, NamedTuple

from fixloop_oracle.arithmetic import BINARY64, Arithmetic, Matrix, Refusal, Scalar, Vector, flatten
from fixloop_oracle.formats import FLOAT32, Floating, Format, Quantizer

COUNTERS = (
    "input",
    "target",
    "accumulator",
    "activation",
    "delta",
    "batch_accumulator",
    "gradient",
    "update",
    "weight",
    "bias",
)


class ProgramQuantizer(Quantizer):
    """As `firmware.md` asks, by PROGRAM-4: a cast to binary32 passes through binary64."""

    def encode(self, numerator: int, denominator: int) -> Scalar:
        if self.format is FLOAT32:
            double = BINARY64.ratio(numerator, denominator)
            return super().encode(*double.as_integer_ratio()) if math.isfinite(double) else double
        return super().encode(numerator, denominator)


class Layer(NamedTuple):
    """One layer's part of θ, or of anything laid out like θ. `bias` is empty without biases."""

    weight: Matrix
    bias: Vector

    def flat(self) -> Vector:
        return flatten(self.weight) + self.bias


class Casts(NamedTuple):
    """One layer's casts during one step.

    The first ten are the counters of LOG-1, or what stands in for them under another datapath.
    """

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
    named: Mapping[str, Quantizer]  # all of them, by counter
    floating_inputs: bool  # the kind of this layer's a
    fused: bool  # these two are options of FIRMWARE-2
    reuse: int


@dataclass(frozen=True)
class Network:
    """What a datapath reads. `loop.Loop` builds one from a run's settings."""

    layers: list[int]
    bias: bool
    loss: str
    batch: int
    rate: Fraction  # η after its cast
    precision: list[dict[str, Format]]
    controller: dict[str, Any]  # as given; defaults may depend on θ
    arithmetic: Arithmetic
    learning_rate: float  # η before its cast
    datapath: dict[str, Any]  # its name, and every option
    stand_ins: Mapping[str, str]  # the datapath's own role in place of a standard one

    @property
    def parameter_count(self) -> int:
        return sum(outputs * (inputs + self.bias) for inputs, outputs in pairwise(self.layers))

    @property
    def rate_format(self) -> Format:
        """That of α."""
        return self.format("rate", 0)

    @property
    def reuse(self) -> list[int]:
        """FIRMWARE-2: each layer's R."""
        given = self.datapath.get("reuse", 1)
        return list(given) if isinstance(given, list | tuple) else [given] * len(self.precision)

    def format(self, role: str, layer: int) -> Format:
        return self.precision[layer][self.stand_ins.get(role, role)]

    def casts(self) -> list[Casts]:
        """Fresh quantizers, with nothing counted yet."""
        return [self._layer_casts(layer) for layer in range(len(self.precision))]

    def _layer_casts(self, layer: int) -> Casts:
        roles = self.precision[layer] | {"delta": self.precision[layer]["gradient"]}
        quantizer = Quantizer if self.datapath["name"] == "default" else ProgramQuantizer
        named = {role: quantizer(format) for role, format in roles.items()}
        standard: dict[str, Any] = {
            name: named[self.stand_ins.get(name, name)] for name in COUNTERS
        }
        source = self.format("activation", layer - 1) if layer else self.format("input", 0)
        return Casts(
            **standard,
            named=named,
            floating_inputs=isinstance(source, Floating),
            fused=self.datapath.get("sums") == "fused",
            reuse=self.reuse[layer],
        )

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
