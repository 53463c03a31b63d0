"""The later ENABOL laws, which aim η·α·Ĉ at a margin (clauses MARGIN-1 and MARGIN-2)."""

from functools import reduce
from typing import Any

from pydantic import Field

from fixloop.learners.controllers.dead_zone import least_useful_alpha
from fixloop.learners.controllers.law import ControllerSettings, Law, clamped, register
from fixloop.learners.observation import Seen
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer


class MarginSettings(ControllerSettings):
    ema: float = Field(0.05, gt=0, le=1)
    chi: float = Field(1.5, gt=0)
    order: int = Field(0, ge=0, le=2)
    keep_alive: bool = False


def margin(t: Tracer, settings: Any, seen: Seen) -> Tensor:
    last_alpha, velocity = register(t, "alpha", start=1), register(t, "velocity")
    curvature = t.larger(seen.curvature, seen.instability)
    stiffness = seen.rate * curvature
    stable = t.select(stiffness != 0, settings.chi / stiffness, 1)
    slack = settings.chi - seen.rate * last_alpha * curvature
    if settings.order == 0:
        alpha = stable
    elif settings.order == 1:
        alpha = last_alpha + 0.1 * slack
    else:
        alpha = last_alpha + t.assign(velocity, 0.8 * velocity + 0.1 * slack)
    alpha = clamped(t, alpha, 0)
    return t.assign(
        last_alpha, _kept_alive(t, seen, alpha, stable) if settings.keep_alive else alpha
    )


def _kept_alive(t: Tracer, seen: Seen, alpha: Tensor, stable: Tensor) -> Tensor:
    useful, moving = least_useful_alpha(t, seen)
    pushed = reduce(Tensor.__or__, (t.maximum(abs(it.gradient)) > 0 for it in seen.learning))
    t.draft.mark("infeasible", [t.select(moving, useful > t.smaller(stable, 1), pushed)])
    return t.select(moving, t.larger(alpha, t.smaller(useful, 1)), alpha)


MARGIN_THROTTLE = Law(MarginSettings, margin, "MARGIN-1", assumes_gradient_step=True)
