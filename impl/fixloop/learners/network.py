"""The layers and parameters that a datapath works on while it is traced."""

from fixloop.errors import InputError, unknown
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Draft, Tracer

PARAMETER_NAMES = ("weight", "bias")


class Parameter(Tensor):
    """A layer's weights (out × in) or biases (1 × out), as they are at the start of the step."""

    def __init__(self, state: Tensor, name: str, layer: "Layer", in_theta: bool) -> None:
        super().__init__(state.graph, state.node)
        self.name, self.layer, self.in_theta = name, layer, in_theta
        self.update_role: str | None = None
        """The role of its scaled update, if that is not the raw update's."""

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


class Layer(Tracer):
    """One dense layer. Its casts take this layer's formats, and count toward its counters."""

    def __init__(self, draft: Draft, index: int | None, sizes: tuple[int, ...], bias: bool) -> None:
        super().__init__(draft, index)
        self.inputs, self.outputs = sizes[index or 0], sizes[-1 if index is None else index + 1]
        self.has_bias = bias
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

    def _declared(self, name: str, role: str, follows: str | None, in_theta: bool) -> Parameter:
        if name not in self._parameters:
            shape = (self.outputs, self.inputs) if name == "weight" else (1, self.outputs)
            group = "theta" if in_theta else "datapath"
            state = self.state(role, shape, name, follows=follows, group=group)
            self._parameters[name] = Parameter(state, name, self, in_theta)
        return self._parameters[name]
