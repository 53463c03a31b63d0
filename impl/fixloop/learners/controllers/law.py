"""What a controller is: settings, a law that scales the update, and perhaps a rail."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from pydantic import Field

from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.learners.observation import Seen
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer
from fixloop.settings import Settings


class Start(NamedTuple):
    """What a default may depend on."""

    learning_rate: float  # after its cast
    weights: Sequence[Floats]  # each layer's W, after its cast


class ControllerSettings(Settings):
    name: str
    ema: float = Field(0.1, gt=0, le=1)
    epsilon: float = Field(0.001, gt=0)

    def check_rate(self, rate: Format) -> None:
        """Refuse settings that the format of α cannot serve."""

    def resolved(self, start: Start) -> Self:
        """Fill in the defaults that depend on the run."""
        return self

    @property
    def as_inputs(self) -> dict[str, Any]:
        """By the names that a program's `input` nodes have."""
        return {f"controller.{key}": it for key, it in vars(self).items()}

    @property
    def choices(self) -> dict[str, Any]:
        """The settings that shape the program. The others are numbers that it takes as data."""
        return {key: it for key, it in vars(self).items() if isinstance(it, str | int)}


class TracedSettings:
    """A controller's settings as its law reads them: a choice as it is, a number as a tensor."""

    def __init__(self, t: Tracer, settings: ControllerSettings) -> None:
        self._t, self._choices = t, settings.choices

    def __getattr__(self, key: str) -> Any:
        return self._choices[key] if key in self._choices else self._t.setting(f"controller.{key}")


class Scale:
    """The α of one parameter, before its cast."""

    def __init__(self, value: Tensor) -> None:
        self.value = value

    def cast(self, layer: Tracer, role: str) -> Tensor:
        return layer.cast(role, self.value, counter=False, traced=False)


@dataclass(frozen=True)
class Law:
    settings: type[ControllerSettings]
    scale: Callable[[Tracer, Any, Seen], Tensor | list[Scale]] | None = None
    """Gives α before its cast: one for all, or one for each parameter that learns."""
    clause: str = "CONTROL-1"
    rail: Callable[[Tracer, Any, Seen, str], None] | None = None
    """Assigns the parameters anew. Its last argument is the role of α."""
    rail_clause: str = ""
    assumes_gradient_step: bool = False
    """Whether it limits η times a curvature (OPTIMIZER-7)."""
    logs_least: bool = False
    """Whether the step's `alpha` is the least of its scales, and not their mean."""

    @property
    def adaptive(self) -> bool:
        return self.scale is not None


def clamped(t: Tracer, value: Tensor, least: Tensor | float, most: float = 1) -> Tensor:
    return t.smaller(t.larger(value, least), most)


def register(t: Tracer, name: str, start: float = 0, shape: tuple[int, int] = (1, 1)) -> Tensor:
    """A binary64 number of the controller's state."""
    return t.state("float", shape, name, start=start, group="controller")
