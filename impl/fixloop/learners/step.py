"""The `t` of a datapath: the network, the rate, and the way to the controller."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, reduce

from fixloop.errors import InputError
from fixloop.learners.activations import Activation
from fixloop.learners.classification import CROSS_ENTROPY, softmax, within_rails
from fixloop.learners.controllers.law import Scale, TracedSettings
from fixloop.learners.network import Layer, LayerPlan, Parameter, Premises
from fixloop.learners.observation import Seen
from fixloop.learners.outline import Outline
from fixloop.program.tensor import Operand, Tensor
from fixloop.program.tracing import Draft, Tracer


class Step(Layer):
    """In a network of one layer, it is also that layer."""

    def __init__(self, draft: Draft, outline: Outline, premises: Premises) -> None:
        sizes, single = outline.layers, len(outline.layers) == 2
        plan = LayerPlan(sizes, outline.bias, outline.weight_rounding.fraction_bits, premises)
        super().__init__(draft, 0 if single else None, plan)
        self.layers: list[Layer] = (
            [self] if single else [Layer(draft, n, plan) for n in range(len(sizes) - 1)]
        )
        self.network = Tracer(draft)
        self.outline, self.batch = outline, outline.batch
        self.loss: str = outline.loss or "mse"
        self.x = self.setting("x", (self.batch, sizes[0]))
        self.y = self.setting("y", (self.batch, sizes[-1]))
        self._ignored = dict.fromkeys(outline.variations)
        self._settings = TracedSettings(self.network, outline.controller)
        self._output: tuple[Tensor, Tensor] | None = None
        self._rate: Tensor | None = None
        self._scales: dict[int, Tensor] = {}
        self._scale_role: str | None = None

    def cite(self, clause: str) -> None:
        """Say what defines the tensors that follow. Mismatches then name that, not a line."""
        self.draft.origin = lambda: clause

    def fix_loss(self, loss: str) -> None:
        """For firmware that has one loss only."""
        if self.outline.loss not in (None, loss):
            raise InputError(f"its loss is {loss}, not {self.outline.loss}; leave `loss` out")
        self.loss = loss

    def require(self, holds: bool, demand: str) -> None:
        """Refuse settings that the firmware does not have, as in `t.require(t.batch == 1, ...)`."""
        if not holds:
            raise InputError(demand)

    def require_no_stability_law(self, cause: str) -> None:
        """For a step that is not in proportion to the gradient (OPTIMIZER-7)."""
        self.require(
            not self.outline.law.assumes_gradient_step,
            f"{self.outline.controller.name} limits η times the curvature, which says nothing "
            f"about a step of {cause}; choose another controller",
        )

    @property
    def learning(self) -> list[Layer]:
        """The layers that `frozen` does not list."""
        self._ignored.pop("frozen", None)
        return [layer for layer in self.layers if layer.layer not in self.outline.frozen]

    def activation_of(self, layer: Layer) -> Activation | None:
        return self.outline.activations[self.layers.index(layer)]

    def activate(self, layer: Layer, z: Tensor) -> Tensor:
        """The layer's output by the settings: the tensor `activated`, or z if it has none."""
        self._ignored.pop("output_activation" if layer is self.layers[-1] else "activation", None)
        activation, every = self.activation_of(layer), self.outline.activations
        if activation is None:
            return z
        inexact = every[-1] or not all(it.is_exact for it in every if it)
        if not (inexact or self.premises.names_activated):
            return layer.name("activated", activation.forward(layer, z), pressed=False)
        with self._citing("ACTIVATION-1"):
            return layer.cast("activated", activation.forward(layer, z), follows="activation")

    def back(self, layer: Layer, value: Tensor) -> Tensor:
        """`value` times the derivative of the layer's activation, not yet cast."""
        if (activation := self.activation_of(layer)) is None:
            return value
        return activation.back(layer, value, layer.tensor("activation"), layer.tensor("activated"))

    def softmax_error(self, logits: Tensor, target: Tensor) -> Tensor:
        """The gradient of cross-entropy at the logits, not yet cast. It names `probability`."""
        last = self.layers[-1]
        with self._citing("CLASSIFY-2"):
            return within_rails(last, logits, softmax(last, logits) - target)

    def rate(self, role: str = "rate", follows: str | None = None) -> Tensor:
        """This step's η by the `schedule`, cast to `role`."""
        self._ignored.pop("schedule", None)
        t, given = self.network, self.setting("learning_rate")
        self._rate = t.cast(role, given, follows=follows, counter=False, traced=False)
        self.draft.mark("rate", [self._rate])
        if self._rate_share is not None:
            name = "learning_rate" if t.named("learning_rate") is None else None
            with self._citing("OPTIMIZER-6"):
                scheduled = self._rate * self._rate_share
                self._rate = t.cast(role, scheduled, name, counter=False, traced=False)
        return self._rate

    @cached_property
    def _rate_share(self) -> Tensor | None:
        return self.outline.schedule.share(self.network)

    def optimize(self, rate: Tensor) -> list[Parameter]:
        """Give Δ_raw by the `optimizer` to each parameter that has a gradient, and return those.

        `rate` is −η for updates that are added, and η for updates that are subtracted.
        """
        self._ignored.pop("optimizer", None)
        optimizer = self.outline.optimizer
        if not optimizer.follows_gradient:
            self.require_no_stability_law(optimizer.name)
        parameters = [it for layer in self.layers for it in layer.parameters if it.has_gradient]
        rule = optimizer.rule(self.network, rate)
        for parameter in parameters:
            with self._citing("OPTIMIZER-1"):
                gradient = optimizer.gradient(self.network, parameter)
            with self._citing(optimizer.clause):
                rule(parameter, gradient)
        return parameters

    def store(self, parameter: Parameter, value: Tensor) -> Tensor:
        """As `assign`, but rounded by `weight_rounding`."""
        self._ignored.pop("weight_rounding", None)
        with self._citing(self.outline.weight_rounding.clause):
            return self.outline.weight_rounding.store(parameter, self.constant(value))

    def output(self, prediction: Tensor, target: "Operand | None" = None) -> None:
        """Say which tensor is ŷ. The logged loss compares it with `target`, or else with y."""
        if self.constant(prediction).shape != self.y.shape:
            raise InputError(f"the output is a {prediction!r}, but y is a {self.y!r}")
        self._output = prediction, self.constant(self.y if target is None else target)
        self.draft.mark("output", [prediction])
        self.draft.mark("target", [self._output[1]])

    def scale(self, parameter: Parameter, role: str = "rate", follows: str | None = None) -> Tensor:
        """The controller's α for this parameter, cast to `role`.

        Every gradient and raw update must have its name by the first call.
        """
        if self._scale_role is None:
            one = self.network.cast(role, 1, follows=follows, counter=False, traced=False)
            self.draft.mark("full_scale", [one])
            self._scale_role = role
            self._decide(role)
        if self.outline.controller.name != "none" and not parameter.has_gradient:
            raise InputError(f"the controller needs a tensor called {parameter.name}_gradient")
        return self._scales.get(parameter.node, self.constant(1))

    def finish(self) -> None:
        """What follows the datapath: the rail, and the names of the new parameters."""
        law, seen = self.outline.law, self._seen
        self._check_parameters()
        self._check_settings_used()
        origins = [
            self.draft.assigned_by.get(it.node, self.draft.origin()) for it in seen.parameters
        ]
        if law.rail and self._scale_role:
            law.rail(self.network, self._settings, seen, self._scale_role)
        for parameter, origin in zip(seen.parameters, origins, strict=True):
            with self._citing(f"{origin} or {law.rail_clause}" if law.rail else origin):
                parameter.layer.name(parameter.name, self.assigned(parameter))
        if seen.learning:
            seen.note_movement()
        self.draft.mark("theta", seen.parameters)
        self._check_names()

    @cached_property
    def _seen(self) -> Seen:
        if self._output is None:
            raise InputError("it must call t.output(prediction), and before any t.scale")
        if self.loss == CROSS_ENTROPY and self.layers[-1].named("probability") is None:
            raise InputError("it never calls t.softmax_error, so its loss cannot be cross_entropy")
        t = self.network
        seen = Seen(t, self.layers, self.x, *self._output, self.loss, self._rate)
        with self._citing("CLASSIFY-3" if self.loss == CROSS_ENTROPY else "DATAPATH-5"):
            t.name("loss", seen.loss)
        self.draft.mark("squared_error", [seen.squared_error])
        if seen.learning:
            with self._citing("CURVATURE-1"):
                t.name("curvature", seen.curvature)
            with self._citing("CURVATURE-2"):
                t.name("instability", seen.instability)
        return seen

    def _decide(self, role: str) -> None:
        seen, law, t = self._seen, self.outline.law, self.network
        with self._citing(law.clause):
            alpha = law.scale(t, self._settings, seen) if law.scale else t.constant(1)
            if isinstance(alpha, list):
                self._scale_each(alpha, role)
                return
            cast = t.cast(role, alpha, "alpha", counter=False)
        every = (it.node for layer in self.layers for it in layer.parameters)
        self._scales = dict.fromkeys(every, cast) if law.scale else {}

    def _scale_each(self, scales: list[Scale], role: str) -> None:
        for parameter, scale in zip(self._seen.learning, scales, strict=True):
            cast = self._scales[parameter.node] = scale.cast(parameter.layer, role)
            parameter.layer.name(f"{parameter.name}_scale", cast, pressed=False)
        if self.outline.law.logs_least:
            distinct = {it.node: it for it in self._scales.values()}.values()
            self.network.name("alpha", reduce(self.smaller, distinct), pressed=False)

    @contextmanager
    def _citing(self, clause: str) -> Iterator[None]:
        origin = self.draft.origin
        self.cite(clause)
        yield
        self.draft.origin = origin

    def _check_settings_used(self) -> None:
        if len(self.outline.frozen) == len(self.layers):
            self._ignored.pop("weight_rounding", None)
        if self._ignored:
            key = next(iter(self._ignored))
            raise InputError(f"it has no `{key}`; leave that out, or use the default datapath")
        if self._scale_role is None and self.outline.controller.name != "none":
            cause = "it never calls t.scale" if self.learning else "every layer is frozen"
            raise InputError(f"{cause}, so it takes no controller")

    def _check_names(self) -> None:
        by_folded: dict[str, str] = {}
        for name in map(str, self.draft.tensors):
            if (first := by_folded.setdefault(name.lower(), name)) != name:
                raise InputError(f"{first} and {name} differ only in case, which traces ignore")

    def _check_parameters(self) -> None:
        for index, layer in enumerate(self.layers):
            names = [it.name for it in layer.parameters if it.in_theta]
            if "weight" not in names:
                raise InputError(f"it declares no weight for layer {index}; check `layers`")
            if layer.has_bias and "bias" not in names:
                raise InputError(f"it declares no bias for layer {index}; set bias to false")
        still = all(self.assigned(it).node == it.node for it in self._seen.parameters)
        if still and len(self.outline.frozen) < len(self.layers):
            raise InputError("it never assigns a parameter; use t.assign(w, w + update)")
