"""CURVATURE-1 and CURVATURE-2: the proxy C and its moving average S."""

from fixloop_oracle.arithmetic import Arithmetic, Scalar, Vector

DEFAULTS = {"ema": 0.1, "epsilon": 0.001}


def distance(now: Vector, before: Vector, arithmetic: Arithmetic) -> Scalar:
    return arithmetic.norm(arithmetic.differences(now, before))


def proxy(gradient_change: Scalar, theta_change: Scalar, epsilon: float) -> Scalar:
    """CURVATURE-1, after the first step."""
    return gradient_change / (theta_change + epsilon)


def instability(previous: Scalar, curvature: Scalar, ema: float) -> Scalar:
    """CURVATURE-2, after the first step."""
    return previous + ema * (curvature - previous)
