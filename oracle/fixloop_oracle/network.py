"""Everything about a run but its data and θ, and the layout of θ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from typing import Any, NamedTuple, TypeAlias

from fixloop_oracle.arithmetic import Arithmetic, Matrix, Refusal, Scalar, Vector, flatten
from fixloop_oracle.choices import Choice, Choices
from fixloop_oracle.formats import Floating, Format, Quantizer

# What optimisers, schedules and roundings compute or keep, by name. A vector is of the parameters
# that learn, in θ order, or else of the whole network.
Kept: TypeAlias = dict[str, Vector]

PARTS = ("weight", "bias")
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


class SharingQuantizer(Quantizer):
    """Counts its overflows under the counter of another."""

    def __init__(self, format: Format, counter: Quantizer) -> None:
        super().__init__(format)
        self.counter = counter

    def fit(self, code: Scalar) -> Scalar:
        fitted = super().fit(code)
        self.counter.overflows += self.overflows
        self.overflows = 0
        return fitted


class Layer(NamedTuple):
    """One layer's part of θ, or of anything laid out like θ. What a layer lacks is empty."""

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
    function: Choice  # the layer's activation, which is empty if it has none

    @property
    def output(self) -> Quantizer:
        """That of what the layer hands on."""
        return self.named.get("activated", self.activation) if self.function else self.activation

    def update_of(self, part: str) -> Quantizer:
        """That of Δ_raw and Δ, for `weight` or `bias`: by ROUNDING-1 it may be a fine one."""
        return self.named.get(f"fine_{part}_update", self.update)


class Parameter(NamedTuple):
    """An element of θ that learns."""

    q: Casts
    part: str
    word: Quantizer
    update: Quantizer
    number: int  # among those that learn
    stream: int  # its tensor's number among those that learn
    place: int  # within its tensor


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
    choices: Choices
    seed: int

    @property
    def parameter_count(self) -> int:
        return sum(outputs * (inputs + self.bias) for inputs, outputs in pairwise(self.layers))

    @property
    def learning_layers(self) -> list[int]:
        return [layer for layer in range(len(self.precision)) if layer not in self.choices.frozen]

    @property
    def learning_tensors(self) -> list[tuple[int, str, int]]:
        """The layer, part and size of each W and b that learns."""
        return [
            (layer, part, self.layers[layer + 1] * (self.layers[layer] if part == "weight" else 1))
            for layer in self.learning_layers
            for part in PARTS[: 1 + self.bias]
        ]

    @property
    def learning_count(self) -> int:
        return sum(size for _, _, size in self.learning_tensors)

    def parameters(self, casts: Sequence[Casts]) -> list[Parameter]:
        found: list[Parameter] = []
        for stream, (layer, part, size) in enumerate(self.learning_tensors):
            q, first = casts[layer], len(found)
            words = getattr(q, part), q.update_of(part)
            found += [Parameter(q, part, *words, first + n, stream, n) for n in range(size)]
        return found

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
        named = {role: Quantizer(format) for role, format in roles.items()}
        for role in {"fine_weight_update", "fine_bias_update"} & set(roles):
            named[role] = SharingQuantizer(roles[role], named["update"])
        standard: dict[str, Any] = {
            name: named[self.stand_ins.get(name, name)] for name in COUNTERS
        }
        handed_on = "activated" if "activated" in roles else "activation"
        source = self.format(handed_on, layer - 1) if layer else self.format("input", 0)
        return Casts(
            **standard,
            named=named,
            floating_inputs=isinstance(source, Floating),
            fused=self.datapath.get("sums") == "fused",
            reuse=self.reuse[layer],
            function=self.choices.activations[layer] or {},
        )

    def unpack(self, theta: Sequence[Fraction]) -> list[Layer]:
        if len(theta) != self.parameter_count:
            raise Refusal(f"expected {self.parameter_count} parameters, not {len(theta)}")
        return self._unpack(theta, frozenset())

    def unpack_learning(self, values: Sequence[Fraction]) -> list[Layer]:
        """For something laid out like G, in which a frozen layer has no part."""
        return self._unpack(values, self.choices.frozen)

    def learning_part(self, layers: list[Layer]) -> Vector:
        return pack([layers[layer] for layer in self.learning_layers])

    def with_learning_part(self, layers: list[Layer], values: Vector) -> list[Layer]:
        pairs = zip(layers, self.unpack_learning(values), strict=True)
        return [new if new.weight else old for old, new in pairs]

    def _unpack(self, flat: Sequence[Fraction], left_out: frozenset[int]) -> list[Layer]:
        values, layers = iter(flat), []
        for layer, (inputs, outputs) in enumerate(pairwise(self.layers)):
            rows = 0 if layer in left_out else outputs
            weight = [list(islice(values, inputs)) for _ in range(rows)]
            layers.append(Layer(weight, list(islice(values, rows * self.bias))))
        return layers


def pack(layers: list[Layer]) -> Vector:
    return [value for layer in layers for value in layer.flat()]
