"""COSINE-1 and COSINE-2: how far an update turned away from where it was meant to go."""

from fixloop_oracle.arithmetic import Arithmetic, Scalar, Vector, exact_dot


def cosine(u: Vector, v: Vector, arithmetic: Arithmetic) -> Scalar | None:
    """Exact up to the square root, so it cannot leave [−1, 1]."""
    if not any(u) or not any(v):
        return None
    inner = exact_dot(u, v)
    size = arithmetic.root(inner * inner / (exact_dot(u, u) * exact_dot(v, v)))
    return -size if inner < 0 else size


def update_cosine(change: Vector, gradient: Vector, arithmetic: Arithmetic) -> Scalar | None:
    """COSINE-1: `change` is θ(t+1) − θ(t)."""
    return cosine(change, [-value for value in gradient], arithmetic)


def budget_cosine(raw_update: Vector, update: Vector, arithmetic: Arithmetic) -> Scalar | None:
    """COSINE-2."""
    return cosine(raw_update, update, arithmetic)
