"""Controllers that users write in plain Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field, InstanceOf

from fixloop.controllers.law import ControllerSettings, Observation
from fixloop.errors import InputError


@dataclass(frozen=True)
class Controller:
    """A pure step, `step(settings, state, observation) -> (scale, new state)`, and its start.

    The scale is one number in [0, 1], or one for each parameter. `ema` and `epsilon` set how the
    observation's curvature and instability are computed.
    """

    step: Callable[[Any, Any, Observation], tuple[Any, Any]]
    settings: Any = None
    state: Any = None
    name: str = "custom"
    ema: float = ControllerSettings.model_fields["ema"].default
    epsilon: float = ControllerSettings.model_fields["epsilon"].default

    def decide(self, state: Any, observation: Observation) -> tuple[np.ndarray, Any]:
        """Take one step, and check what it returns."""
        place = f"controller {self.name}, step {observation.step}"
        result = self.step(self.settings, state, observation)
        paired = isinstance(result, tuple) and len(result) == 2
        scale = np.asarray(result[0] if paired else None)
        if scale.dtype.kind not in "biuf":
            raise InputError(f"{place}: expected (scale, new state), not {result!r:.60}")
        if scale.shape not in ((), observation.theta.shape):
            raise InputError(
                f"{place}: expected one scale or {len(observation.theta)}, not shape {scale.shape}"
            )
        outside = scale[(scale < 0) | (scale > 1)]
        if outside.size:
            raise InputError(f"{place}: a scale must lie in [0, 1], not {outside[0]}")
        return scale, result[1]


class CustomSettings(ControllerSettings):
    controller: InstanceOf[Controller] = Field(exclude=True)

    @classmethod
    def of(cls, controller: Controller) -> Self:
        given = {"name": controller.name, "ema": controller.ema, "epsilon": controller.epsilon}
        return cls.parse({**given, "controller": controller}, "controller")
