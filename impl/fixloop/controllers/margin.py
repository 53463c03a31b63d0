"""The later ENABOL laws, which aim η·α·Ĉ at a margin (clauses MARGIN-1 and MARGIN-2)."""

from typing import Any

import numpy as np
from pydantic import Field

from fixloop.compiler.jit import kernel
from fixloop.compiler.record import Floats
from fixloop.controllers.dead_zone import least_useful_alpha
from fixloop.controllers.law import (
    ControllerSettings,
    Decision,
    Law,
    Observation,
    Start,
)


class MarginSettings(ControllerSettings):
    ema: float = Field(0.05, gt=0, le=1)
    chi: float = Field(1.5, gt=0)
    order: int = Field(0, ge=0, le=2)
    keep_alive: bool = False

    def first_state(self, start: Start) -> Floats:
        return np.array([1.0, 0.0])


@kernel
def margin(settings: Any, state: Floats, observation: Observation, scales: Floats) -> Decision:
    alpha, velocity = state[0], state[1]
    rate, curvature = observation.learning_rate, max(observation.curvature, observation.instability)
    stable = settings.chi / (rate * curvature) if rate * curvature else 1.0
    slack = settings.chi - rate * alpha * curvature
    if settings.order == 0:
        alpha = stable
    elif settings.order == 1:
        alpha += 0.1 * slack
    else:
        velocity = 0.8 * velocity + 0.1 * slack
        alpha += velocity
    alpha = min(max(alpha, 0.0), 1.0)
    infeasible = False
    if settings.keep_alive and observation.raw_update.any():
        useful = least_useful_alpha(observation.network)
        alpha, infeasible = max(alpha, min(useful, 1.0)), useful > min(stable, 1.0)
    elif settings.keep_alive:
        infeasible = bool(observation.gradient.any())
    state[0], state[1] = alpha, velocity
    return Decision(alpha, infeasible)


MARGIN_THROTTLE = Law(MarginSettings, margin)
