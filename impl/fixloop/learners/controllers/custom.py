"""Controllers that users write in plain Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, InstanceOf

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.learners.controllers.law import ControllerSettings, Law, Scale
from fixloop.learners.observation import Seen
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer


class Observation(NamedTuple):
    """What a step knows before it updates θ. The arrays are the controller's own copies."""

    step: int
    loss: float
    curvature: float
    instability: float
    learning_rate: float  # this step's η, after its cast
    loss_factor: float  # k: 2 / outputs for `mse`, 1 for `half_sse`, 1/2 for `cross_entropy`
    theta: Floats
    gradient: Floats
    raw_update: Floats
    previous_theta: Floats  # these two are zero at the first step
    previous_gradient: Floats
    activation_energy: Floats  # per layer: the mean over the batch of ‖a‖², plus 1 with a bias
    delta_energy: Floats  # per layer: the sum over the batch of ‖δ‖²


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


def scales_from_python(t: Tracer, settings: Any, seen: Seen) -> list[Scale]:
    """Marks what the engine shows the controller, and takes its answer as settings."""

    def or_zeros(part: str) -> list[Tensor]:
        return [
            getattr(it, part) if it.has_gradient else t.spread(0, it.shape)
            for it in seen.parameters
        ]

    observed = {
        "loss": [seen.loss],
        "curvature": [seen.curvature],
        "instability": [seen.instability],
        "learning_rate": [seen.rate],
        "activation_energy": seen.activation_energy,
        "delta_energy": seen.delta_energy,
    } | {part: or_zeros(part) for part in ("gradient", "raw_update", "previous_gradient")}
    for name, tensors in observed.items():
        t.draft.mark(f"observed.{name}", tensors)
    scales = [t.setting(f"scale.{at}", it.shape) for at, it in enumerate(seen.parameters)]
    t.draft.mark("python_scales", scales)
    return [
        Scale(scale) for scale, it in zip(scales, seen.parameters, strict=True) if it.has_gradient
    ]


PYTHON_LAW = Law(CustomSettings, scales_from_python)
