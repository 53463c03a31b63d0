"""A scale that is a power of two, so that hardware applies it with a shift (clause SHIFT-2)."""

from fixloop.learners.controllers.law import Scale
from fixloop.program.tensor import Operand, Tensor
from fixloop.program.tracing import Tracer

MOST_HALVINGS = 15


class PowerOfTwo(Scale):
    """2^−halvings, or 0 after more than MOST_HALVINGS. A layer's weights and biases share one."""

    def __init__(self, t: Tracer, halvings: Tensor) -> None:
        super().__init__(t.select(halvings > MOST_HALVINGS, 0, halved(t, 1, halvings)))
        self._t, self._halvings = t, halvings
        self._cast: Tensor | None = None

    def cast(self, layer: Tracer, role: str) -> Tensor:
        """Truncation either keeps a power of two or makes it 0."""
        if self._cast is None:
            value = self._t.cast(role, self.value, counter=False, traced=False, rounding="AP_TRN")
            self._cast = _Shifter(self._t, value, self._halvings)
        return self._cast


class _Shifter(Tensor):
    """A product with it takes no multiplier."""

    def __init__(self, t: Tracer, value: Tensor, halvings: Tensor) -> None:
        super().__init__(value.graph, value.node)
        self._t, self._halvings = t, halvings

    def __mul__(self, other: Operand) -> Tensor:
        return self._t.select(self, halved(self._t, other, self._halvings), 0)

    __rmul__ = __mul__


def halved(t: Tracer, value: Operand, halvings: Tensor) -> Tensor:
    return t.shift(value, -halvings, -MOST_HALVINGS, 0)
