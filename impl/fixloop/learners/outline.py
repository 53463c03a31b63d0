"""A learner's settings with its controller and datapath read: all that a step is traced from."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import ConfigDict

from fixloop.learners.choice import Choice
from fixloop.learners.controllers.law import ControllerSettings, Law
from fixloop.learners.controllers.registry import law_of
from fixloop.learners.settings import LearnerSettings
from fixloop.program.program import Program


@dataclass(frozen=True)
class Datapath:
    name: str
    options: Mapping[str, Any] = field(hash=False)
    step: Callable[..., None] | None = field(default=None, compare=False)
    """Takes t, x and y. A user's datapath that was read from stored results has none."""
    stored: Program | None = None
    is_built_in: bool = False

    @cached_property
    def key(self) -> Hashable:
        """Equal for datapaths that trace alike."""
        return self.name, repr(self.options), self.stored

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, **self.options}


class Outline(LearnerSettings):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    controller: ControllerSettings
    datapath: Datapath

    @property
    def law(self) -> Law:
        return law_of(self.controller)

    @property
    def structure(self) -> dict[str, Any]:
        """The settings that shape the program, as plain JSON. It takes the others as data."""
        return {
            "layers": list(self.layers),
            "bias": self.bias,
            "batch": self.batch,
            "loss": self.loss,
            "controller": self.controller.choices,
            "variations": {key: _structure(it) for key, it in self.variations.items()},
        }


def _structure(setting: Any) -> Any:
    if isinstance(setting, tuple):
        return [_structure(it) for it in setting]
    return setting.structure if isinstance(setting, Choice) else setting
