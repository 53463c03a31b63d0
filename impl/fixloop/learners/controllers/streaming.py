"""A throttle that does not take batch noise for curvature (clauses STREAMING-1 and STREAMING-2)."""

from typing import Any

from pydantic import Field

from fixloop.learners.controllers.dead_zone import least_useful_alpha
from fixloop.learners.controllers.law import ControllerSettings, Law, clamped, register
from fixloop.learners.observation import Seen, sum_of_squares
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer


class StreamingSettings(ControllerSettings):
    chi: float = Field(1.8, gt=0)
    polyak: float = Field(0.8, gt=0)


def streaming(t: Tracer, settings: Any, seen: Seen) -> Tensor:
    stiffness = seen.rate * _curvature_estimate(t, seen)
    descent = seen.rate * sum_of_squares(t, (it.gradient for it in seen.learning))
    # A quotient whose denominator is 0 is NaN, which is never the smaller.
    limit = t.smaller(t.smaller(1, settings.chi / stiffness), settings.polyak * seen.loss / descent)
    reach = _reach(t, seen)
    useful, moving = least_useful_alpha(t, seen)
    return t.select((reach > 0) & moving, clamped(t, limit, reach * useful), limit)


def _curvature_estimate(t: Tracer, seen: Seen) -> Tensor:
    inputs, deltas = seen.activation_energy, seen.delta_energy
    weighted, last = t.total(inputs[n] * deltas[n] for n in seen.learning_layers), deltas[-1]
    return t.select(last != 0, seen.loss_factor * weighted / last, 0)


def _reach(t: Tracer, seen: Seen) -> Tensor:
    reach, parameters = register(t, "reach"), seen.learning
    moved = t.total(it != it.previous for it in parameters)
    stalled = 4 * moved <= sum(it.size for it in parameters)
    new = t.select(stalled, t.smaller(reach + 1 / 32, 1), t.larger(reach - 1 / 16, 0))
    return t.assign(reach, t.select(t.step > 0, new, 0))


STREAMING_THROTTLE = Law(StreamingSettings, streaming, "STREAMING-1", assumes_gradient_step=True)
