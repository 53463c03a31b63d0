"""A throttle that does not take batch noise for curvature (clauses STREAMING-1 and STREAMING-2)."""

from typing import Any

import numpy as np
from pydantic import Field

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.record import Floats
from fixloop.controllers.dead_zone import least_useful_alpha
from fixloop.controllers.law import (
    ControllerSettings,
    Decision,
    Law,
    Observation,
    Start,
    sum_of_squares,
)


class StreamingSettings(ControllerSettings):
    chi: float = Field(1.8, gt=0)
    polyak: float = Field(0.8, gt=0)

    def first_state(self, start: Start) -> Floats:
        return np.zeros(1)


@kernel
def streaming(settings: Any, state: Floats, observation: Observation, scales: Floats) -> Decision:
    alpha = 1.0
    stiffness = observation.learning_rate * _curvature_estimate(observation)
    if stiffness:
        alpha = min(alpha, settings.chi / stiffness)
    descent = observation.learning_rate * sum_of_squares(observation.gradient)
    if descent:
        alpha = min(alpha, settings.polyak * observation.loss / descent)
    reach = state[0] = _next_reach(state[0], observation) if observation.step else 0.0
    if reach and observation.raw_update.any():
        alpha = min(max(alpha, reach * least_useful_alpha(observation.network)), 1.0)
    return Decision(alpha, False)


@inline
def _curvature_estimate(observation: Observation) -> float:
    weighted = last = 0.0
    for layer, last in enumerate(observation.delta_energy):
        weighted += observation.activation_energy[layer] * last
    return observation.loss_factor * weighted / last if last else 0.0


@inline
def _next_reach(reach: float, observation: Observation) -> float:
    moved = 0
    for i in range(len(observation.theta)):
        moved += observation.theta[i] != observation.previous_theta[i]
    stalled = 4 * moved <= len(observation.theta)
    return min(reach + 1 / 32, 1.0) if stalled else max(reach - 1 / 16, 0.0)


STREAMING_THROTTLE = Law(StreamingSettings, streaming, reads_energy=True)
