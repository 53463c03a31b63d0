"""CLIP-1 and CLIP-2: gradient clipping, as scales."""

from collections.abc import Sequence

from fixloop_oracle.arithmetic import Scalar, Vector
from fixloop_oracle.loop import Loop
from fixloop_oracle.observation import Decision, Observation, Settings


def norm_defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    return {"max_norm": 1.0}


def value_defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    return {"max_value": 1.0}


def clip_scale(limit: float, size: Scalar) -> Scalar:
    return min(1.0, limit / size) if size else 1.0


def by_norm(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    """CLIP-1."""
    arithmetic = seen.loop.arithmetic
    norm = arithmetic.norm(arithmetic.numbers(seen.gradient))
    return Decision(clip_scale(settings["max_norm"], norm))


def by_value(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    """CLIP-2."""
    gradient = seen.loop.arithmetic.numbers(seen.gradient)
    return Decision([clip_scale(settings["max_value"], abs(value)) for value in gradient])
