"""THROTTLE-1: the dynamic global throttle."""

from collections.abc import Sequence

from fixloop_oracle import formats
from fixloop_oracle.arithmetic import Refusal, Scalar, Vector
from fixloop_oracle.loop import Loop
from fixloop_oracle.observation import Decision, Observation, Settings


def defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    alpha_min = given.get("alpha_min", 0.01)
    if alpha_min != 0 and formats.cast(alpha_min, loop.rate_format) == 0:
        raise Refusal(f"alpha_min {alpha_min} rounds to zero in {loop.rate_format}")
    return {"beta": loop.arithmetic.number(loop.rate), "alpha_min": alpha_min}


def alpha(instability: Scalar, beta: Scalar, alpha_min: float) -> Scalar:
    return min(max(1 / (1 + beta * instability), alpha_min), 1.0)


def decide(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    return Decision(alpha(seen.instability, settings["beta"], settings["alpha_min"]))
