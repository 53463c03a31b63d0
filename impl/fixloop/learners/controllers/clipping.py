"""Gradient clipping, by norm and by value (clauses CLIP-1 and CLIP-2)."""

from typing import Any

from pydantic import Field

from fixloop.learners.controllers.law import ControllerSettings, Law, Scale
from fixloop.learners.observation import Seen, sum_of_squares
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer


class ClipNormSettings(ControllerSettings):
    max_norm: float = Field(1.0, gt=0)


class ClipValueSettings(ControllerSettings):
    max_value: float = Field(1.0, gt=0)


def clip_norm(t: Tracer, settings: Any, seen: Seen) -> Tensor:
    norm = t.root(sum_of_squares(t, (it.gradient for it in seen.learning)))
    return _down_to(t, settings.max_norm, norm)


def clip_value(t: Tracer, settings: Any, seen: Seen) -> list[Scale]:
    return [Scale(_down_to(t, settings.max_value, abs(it.gradient))) for it in seen.learning]


def _down_to(t: Tracer, limit: Tensor, size: Tensor) -> Tensor:
    return limit / t.larger(size, limit)


CLIP_NORM = Law(ClipNormSettings, clip_norm, "CLIP-1")
CLIP_VALUE = Law(ClipValueSettings, clip_value, "CLIP-2")
