"""What a controller sees while it is traced (clauses DATAPATH-5, CURVATURE-1 and CURVATURE-2)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fixloop.learners.classification import CROSS_ENTROPY, cross_entropy
from fixloop.learners.network import Layer, Parameter
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer


def sum_of_squares(t: Tracer, tensors: Iterable[Tensor]) -> Tensor:
    return t.total(t.real(tensor) ** 2 for tensor in tensors)


@dataclass(frozen=True)
class Seen:
    """A step up to Δ_raw. Each figure is in binary64, and enters the program when it is read."""

    t: Tracer
    layers: Sequence[Layer]
    x: Tensor
    output: Tensor
    target: Tensor
    loss_name: str
    cast_rate: Tensor | None

    @property
    def batch(self) -> int:
        return self.x.shape[0]

    @property
    def parameters(self) -> list[Parameter]:
        """In θ order."""
        return [it for layer in self.layers for it in layer.parameters if it.in_theta]

    @property
    def learning(self) -> list[Parameter]:
        """The parameters that have a gradient."""
        return [it for it in self.parameters if it.has_gradient]

    @property
    def learning_layers(self) -> list[int]:
        learning = {it.layer.layer for it in self.learning}
        return [n for n in range(len(self.layers)) if n in learning]

    @property
    def rate(self) -> Tensor:
        """η after its cast."""
        return self.exact_rate if self.cast_rate is None else self.t.real(self.cast_rate)

    @property
    def exact_rate(self) -> Tensor:
        """The same in its own format."""
        return self.t.setting("learning_rate") if self.cast_rate is None else self.cast_rate

    @property
    def loss_factor(self) -> float:
        return loss_factor(self.loss_name, self.output.shape[1])

    @cached_property
    def squared_error(self) -> Tensor:
        classifies = self.loss_name == CROSS_ENTROPY
        estimate = self.layers[-1].tensor("probability") if classifies else self.output
        return sum_of_squares(self.t, [estimate - self.target])

    @cached_property
    def loss(self) -> Tensor:
        own = self.layers[-1].named("sample_loss")
        if own is not None:
            return self.t.total([own]) / self.batch
        if self.loss_name == CROSS_ENTROPY:
            return cross_entropy(self.t, self.output, self.target)
        per_sample = self.output.shape[1] if self.loss_name == "mse" else 2
        return self.squared_error / (self.batch * per_sample)

    @cached_property
    def movement(self) -> Tensor:
        """‖θ(t) − θ(t−1)‖². Summing it as θ moves spares each step a pass over the last θ."""
        for parameter in self.parameters:
            _ = parameter.previous  # a part of the run's state all the same
        return self.t.state("float", name="movement", group="movement")

    def note_movement(self) -> None:
        changes = (self.t.assigned(it) - it for it in self.parameters)
        self.t.assign(self.movement, sum_of_squares(self.t, changes))

    @cached_property
    def curvature(self) -> Tensor:
        t = self.t
        moved = t.root(self.movement)
        turned = sum_of_squares(t, (it.gradient - it.previous_gradient for it in self.learning))
        proxy = t.root(turned) / (moved + t.setting("controller.epsilon"))
        return t.select(t.step > 0, proxy, 0)

    @cached_property
    def instability(self) -> Tensor:
        t, curvature = self.t, self.curvature
        average = t.state("float", name="instability", group="instability")
        return t.assign(average, average + t.setting("controller.ema") * (curvature - average))

    @cached_property
    def activation_energy(self) -> list[Tensor]:
        """For each layer, the batch's mean of ‖a‖², plus 1 with biases."""
        first = self.layers[0].named("input")
        inputs = [self.x if first is None else first, *map(layer_output, self.layers[:-1])]
        return [
            sum_of_squares(self.t, [a]) / self.batch + int(layer.has_bias)
            for a, layer in zip(inputs, self.layers, strict=True)
        ]

    @cached_property
    def delta_energy(self) -> list[Tensor]:
        """For each layer, the batch's sum of ‖δ‖². It is 0 below the layers that learn."""
        lowest = min(self.learning_layers, default=0)
        deltas = [[it.tensor("delta")] if n >= lowest else [] for n, it in enumerate(self.layers)]
        return [sum_of_squares(self.t, of_layer) for of_layer in deltas]


def loss_factor(loss: str, outputs: int) -> float:
    """k in δ = k·(ŷ − y), which is the loss's curvature in ŷ; for cross-entropy, its bound."""
    return {"mse": 2 / outputs, "half_sse": 1.0, CROSS_ENTROPY: 0.5}[loss]


def layer_output(layer: Layer) -> Tensor:
    return layer.tensor("activated", "activation")
