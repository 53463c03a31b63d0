"""The layers and parameters that a datapath works on while it is traced."""

from typing import NamedTuple

from fixloop.errors import InputError, unknown
from fixloop.formats.fixed import parse_format
from fixloop.formats.roles import is_format
from fixloop.program.program import word_of
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Draft, Tracer

PARAMETER_NAMES = ("weight", "bias")


class Premises(NamedTuple):
    """What a tracing takes for granted, besides the settings."""

    names_activated: bool = False  # whether `precision` names that role
    floating: frozenset[tuple[str, int]] = frozenset()  # the floating roles, with their layers
    input_gradient: bool = False  # whether BACKPASS-3 is asked for


class Parameter(Tensor):
    """A layer's weights (out × in) or biases (1 × out), as they are at the start of the step."""

    def __init__(self, state: Tensor, name: str, role: str, layer: "Layer", in_theta: bool) -> None:
        super().__init__(state.graph, state.node)
        self.name, self.role, self.layer, self.in_theta = name, role, layer, in_theta
        self.scaled_update_role: str | None = None
        """The role of Δ, if that is not the role of Δ_raw."""

    @property
    def update_role(self) -> str:
        """`update`, or a finer role where `weight_rounding` makes use of smaller updates."""
        if not self.layer.fine_bits:
            return "update"
        role = f"fine_{self.name}_update"
        self.layer.role(role, self.role, fraction_bits=self.layer.fine_bits)
        return role

    def cast_raw_update(self, value: Tensor, divisor: Tensor | None = None) -> Tensor:
        """Make Δ_raw of a value, or of a quotient."""
        role, name = self.update_role, f"raw_{self.name}_update"
        if divisor is None:
            return self.layer.cast(role, value, name, counter="update", pressed=False)
        return self.layer.divide(role, value, divisor, name, counter="update", pressed=False)

    def cast_update(self, value: Tensor) -> Tensor:
        """Make Δ of a value."""
        return self.layer.cast(self.update_role, value, f"{self.name}_update", counter="update")

    @property
    def gradient(self) -> Tensor:
        return self._named(f"{self.name}_gradient")

    @property
    def raw_update(self) -> Tensor:
        return self._named(f"raw_{self.name}_update")

    @property
    def has_gradient(self) -> bool:
        return self.layer.named(f"{self.name}_gradient") is not None

    @property
    def previous(self) -> Tensor:
        return self.layer.previous(self, "previous_theta" if self.in_theta else "datapath")

    @property
    def previous_gradient(self) -> Tensor:
        group = "previous_gradient" if self.in_theta else "datapath"
        return self.layer.previous(self.gradient, group)

    def _named(self, name: str) -> Tensor:
        tensor = self.layer.tensor(name)
        if tensor.shape != self.shape:
            raise InputError(f"{name} is a {tensor!r}, but the {self.name} is a {self!r}")
        return tensor


class LayerPlan(NamedTuple):
    """What all layers share."""

    sizes: tuple[int, ...]
    bias: bool
    fine_bits: int  # how far below a parameter's LSB its updates count
    premises: Premises


class Layer(Tracer):
    """One dense layer. Its casts take this layer's formats, and count toward its counters."""

    def __init__(self, draft: Draft, index: int | None, plan: LayerPlan) -> None:
        super().__init__(draft, index)
        sizes, self.has_bias, self.fine_bits, self.premises = plan
        self.inputs, self.outputs = sizes[index or 0], sizes[-1 if index is None else index + 1]
        self._parameters: dict[str, Parameter] = {}

    @property
    def parameters(self) -> list[Parameter]:
        """Those declared so far, weights first."""
        return [self._parameters[name] for name in PARAMETER_NAMES if name in self._parameters]

    def parameter(
        self, name: str, role: str | None = None, *, follows: str | None = None
    ) -> Parameter | None:
        """The layer's `weight` or `bias`, held in `role`. None for a bias that it does not have."""
        if self.layer is None:
            raise InputError("this network has several layers: use t.layers[n].parameter(...)")
        if name not in PARAMETER_NAMES:
            raise InputError(unknown("parameter", name, PARAMETER_NAMES))
        if name == "weight":
            return self.weight(role or name, follows)
        return self._declared(name, role or name, follows, True) if self.has_bias else None

    def weight(self, role: str = "weight", follows: str | None = None) -> Parameter:
        return self._declared("weight", role, follows, True)

    def bias_outside_theta(self, role: str) -> Parameter:
        """For firmware that keeps a bias in a layer that has none. It starts at zero."""
        return self._declared("bias", role, None, False)

    def role_of(self, tensor: Tensor) -> str | None:
        """The role or format that `tensor` was cast to, if any."""
        number = word_of(self.draft.graph.nodes, tensor.node)
        return None if number is None else list(self.draft.graph.words)[number].role

    def is_floating(self, tensor: Tensor) -> bool:
        """Whether the format that `tensor` was cast to is floating."""
        role, layer, _ = list(self.draft.graph.words)[self._word_of(tensor)]
        if is_format(role):
            return parse_format(role).is_float
        answer = (role, layer) in self.premises.floating
        if [role, layer, answer] not in (asked := self.draft.about.setdefault("floating", [])):
            asked.append([role, layer, answer])
        return answer

    def recast(self, model: Tensor, value: Tensor) -> Tensor:
        """`value` in the format of `model`, neither counted nor named."""
        return self.draft.graph.add("cast", value, word=self._word_of(model))

    def _word_of(self, tensor: Tensor) -> int:
        word = word_of(self.draft.graph.nodes, self.constant(tensor).node)
        if word is None:
            raise InputError(f"this {tensor!r} has no format yet: cast it to a role first")
        return word

    def _declared(self, name: str, role: str, follows: str | None, in_theta: bool) -> Parameter:
        if name not in self._parameters:
            shape = (self.outputs, self.inputs) if name == "weight" else (1, self.outputs)
            group = "theta" if in_theta else "datapath"
            state = self.state(role, shape, name, follows=follows, group=group)
            self._parameters[name] = Parameter(state, name, role, self, in_theta)
        return self._parameters[name]
