"""MARGIN-1 and MARGIN-2: the margin throttle."""

import math
from collections.abc import Sequence

from fixloop_oracle import terms
from fixloop_oracle.arithmetic import Scalar, Vector, exact
from fixloop_oracle.loop import Loop
from fixloop_oracle.observation import Decision, Observation, Settings


def defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    return {"chi": 1.5, "ema": 0.05, "order": 0, "keep_alive": False}


def start(settings: Settings, loop: Loop) -> list[Scalar]:
    return [loop.arithmetic.number(1), loop.arithmetic.number(0)]


def worst_curvature(seen: Observation) -> Scalar:
    """Ĉ."""
    return max(seen.curvature, seen.instability)


def stable_alpha(chi: float, seen: Observation) -> Scalar:
    stiffness = seen.rate * worst_curvature(seen)
    return chi / stiffness if stiffness else 1.0


def follow_margin(
    settings: Settings, state: Sequence[Scalar], seen: Observation
) -> tuple[Scalar, Scalar]:
    """MARGIN-1: the new α, before its clamp, and the new v."""
    alpha, velocity = state
    if settings["order"] == 0:
        return stable_alpha(settings["chi"], seen), velocity
    margin = settings["chi"] - seen.rate * alpha * worst_curvature(seen)
    if settings["order"] == 1:
        return alpha + 0.1 * margin, velocity
    velocity = 0.8 * velocity + 0.1 * margin
    return alpha + velocity, velocity


def quanta(loop: Loop) -> Vector:
    """MARGIN-2 and ROUNDING-1: the quantum of each parameter that learns."""
    parameters = loop.parameters(loop.casts())
    if loop.choices.weight_rounding["name"] != "plain":
        return [terms.lsb(it.update.format) for it in parameters]
    return [max(terms.lsb(it.word.format), terms.lsb(it.update.format)) for it in parameters]


def useful_alpha(loop: Loop, raw_update: Vector) -> Scalar:
    """MARGIN-2, for a Δ_raw that is not all zero."""
    pairs = zip(quanta(loop), raw_update, strict=True)
    least = min(loop.arithmetic.numbers(quantum / abs(raw) for quantum, raw in pairs if raw))
    lsb = terms.lsb(loop.rate_format)
    if not lsb or math.isinf(least):
        return least
    return loop.arithmetic.number(math.ceil(exact(least) / lsb) * lsb)


def keep_alive(alpha: Scalar, chi: float, seen: Observation) -> tuple[Scalar, bool]:
    """MARGIN-2: the new α, and whether the step is infeasible."""
    if not any(seen.raw_update):
        return alpha, any(seen.gradient)
    useful = useful_alpha(seen.loop, seen.raw_update)
    return max(alpha, min(useful, 1.0)), useful > min(stable_alpha(chi, seen), 1.0)


def decide(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    alpha, velocity = follow_margin(settings, state, seen)
    alpha, infeasible = min(max(alpha, 0.0), 1.0), False
    if settings["keep_alive"]:
        alpha, infeasible = keep_alive(alpha, settings["chi"], seen)
    return Decision(alpha, [alpha, velocity], infeasible)
