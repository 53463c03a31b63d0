"""Gradient clipping, by norm and by value (clauses CLIP-1 and CLIP-2)."""

from typing import Any

import numpy as np
from pydantic import Field

from fixloop.compiler.jit import kernel
from fixloop.compiler.record import Floats
from fixloop.controllers.law import (
    PER_PARAMETER,
    ControllerSettings,
    Decision,
    Law,
    Observation,
    sum_of_squares,
)


class ClipNormSettings(ControllerSettings):
    max_norm: float = Field(1.0, gt=0)


class ClipValueSettings(ControllerSettings):
    max_value: float = Field(1.0, gt=0)


@kernel
def clip_norm(settings: Any, state: Floats, observation: Observation, scales: Floats) -> Decision:
    norm = np.sqrt(sum_of_squares(observation.gradient))
    return Decision(settings.max_norm / max(norm, settings.max_norm), False)


@kernel
def clip_value(settings: Any, state: Floats, observation: Observation, scales: Floats) -> Decision:
    limit = settings.max_value
    for i in range(len(scales)):
        scales[i] = limit / max(abs(observation.gradient[i]), limit)
    return Decision(PER_PARAMETER, False)


CLIP_NORM = Law(ClipNormSettings, clip_norm)
CLIP_VALUE = Law(ClipValueSettings, clip_value)
