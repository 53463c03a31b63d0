"""The `t` of a datapath: the network, the rate, and the way to the controller."""

from dataclasses import dataclass
from functools import cached_property

from fixloop.errors import InputError
from fixloop.learners.controllers.law import ControllerSettings, Law, TracedSettings
from fixloop.learners.network import Layer, Parameter
from fixloop.learners.observation import Seen
from fixloop.program.tensor import Operand, Tensor
from fixloop.program.tracing import Draft, Tracer


@dataclass(frozen=True)
class Outline:
    """The settings that shape a step, besides its datapath."""

    layers: tuple[int, ...]
    bias: bool
    batch: int
    loss: str | None  # None leaves it to the datapath
    law: Law
    controller: ControllerSettings
    input_gradient: bool = False  # whether BACKPASS-3 is asked for


class Step(Layer):
    """In a network of one layer, it is also that layer."""

    def __init__(self, draft: Draft, outline: Outline) -> None:
        sizes, bias, single = outline.layers, outline.bias, len(outline.layers) == 2
        super().__init__(draft, 0 if single else None, sizes, bias)
        self.layers = (
            [self] if single else [Layer(draft, n, sizes, bias) for n in range(len(sizes) - 1)]
        )
        self.network = Tracer(draft)
        self.outline, self.batch, self.loss = outline, outline.batch, outline.loss or "mse"
        self.x = self.setting("x", (self.batch, sizes[0]))
        self.y = self.setting("y", (self.batch, sizes[-1]))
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

    def rate(self, role: str = "rate", follows: str | None = None) -> Tensor:
        """η, cast to `role`."""
        rate = self.setting("learning_rate")
        self._rate = self.network.cast(role, rate, follows=follows, counter=False, traced=False)
        self.draft.mark("rate", [self._rate])
        return self._rate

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
        return self._scales.get(parameter.node, self.constant(1))

    def finish(self) -> None:
        """What follows the datapath: the rail, and the names of the new parameters."""
        origin, law, seen = self.draft.origin, self.outline.law, self._seen
        self._check_parameters()
        if self._scale_role is None and self.outline.controller.name != "none":
            raise InputError("it never calls t.scale, so it takes no controller")
        if law.rail and self._scale_role:
            law.rail(self.network, self._settings, seen, self._scale_role)
        self.draft.origin = (lambda: f"{origin()} or {law.rail_clause}") if law.rail else origin
        for parameter in seen.parameters:
            parameter.layer.name(parameter.name, self.assigned(parameter))
        if seen.learning:
            seen.note_movement()
        self.draft.mark("theta", seen.parameters)

    @cached_property
    def _seen(self) -> Seen:
        if self._output is None:
            raise InputError("it must call t.output(prediction), and before any t.scale")
        t, origin = self.network, self.draft.origin
        seen = Seen(t, self.layers, self.x, *self._output, self.loss, self._rate)
        self.cite("DATAPATH-5")
        t.name("loss", seen.loss)
        self.draft.mark("squared_error", [seen.squared_error])
        if seen.learning:
            self.cite("CURVATURE-1")
            t.name("curvature", seen.curvature)
            self.cite("CURVATURE-2")
            t.name("instability", seen.instability)
        self.draft.origin = origin
        return seen

    def _decide(self, role: str) -> None:
        seen, law, origin = self._seen, self.outline.law, self.draft.origin
        self.cite(law.clause)
        alpha = law.scale(self.network, self._settings, seen) if law.scale else self.constant(1)
        if isinstance(alpha, list):
            for parameter, own in zip(seen.learning, alpha, strict=True):
                name = f"{parameter.name}_scale"
                self._scales[parameter.node] = parameter.layer.cast(role, own, name, counter=False)
        else:
            cast = self.network.cast(role, alpha, "alpha", counter=False)
            every = (it.node for layer in self.layers for it in layer.parameters)
            self._scales = dict.fromkeys(every, cast) if law.scale else {}
        self.draft.origin = origin

    def _check_parameters(self) -> None:
        for index, layer in enumerate(self.layers):
            names = [it.name for it in layer.parameters if it.in_theta]
            if "weight" not in names:
                raise InputError(f"it declares no weight for layer {index}; check `layers`")
            if layer.has_bias and "bias" not in names:
                raise InputError(f"it declares no bias for layer {index}; set bias to false")
