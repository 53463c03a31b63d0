"""VERDICT-1 to VERDICT-8: the verdict, from a mapping of the figures that VERDICT-1 names."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from fixloop_oracle.arithmetic import Scalar, exact, exact_dot, flatten, transpose
from fixloop_oracle.step import Rows

Evidence: TypeAlias = Mapping[str, Any]

WINDOW_STEPS = 100
THROTTLED_ALPHA = 0.02


def error(outputs: Rows, targets: Rows) -> Fraction:
    """VERDICT-1."""
    found, wanted = (flatten([list(map(exact, row)) for row in m]) for m in (outputs, targets))
    misses = [a - b for a, b in zip(found, wanted, strict=True)]
    return exact_dot(misses, misses) / len(misses)


def variance(targets: Rows) -> Fraction:
    """VERDICT-1: the error of always answering each output's mean."""
    columns = transpose([list(map(exact, row)) for row in targets])
    return error([[sum(column) / len(column) for column in columns]] * len(targets), targets)


def window_length(steps: int, onset: int) -> int:
    """VERDICT-1."""
    return min(WINDOW_STEPS, steps - onset)


def window_figures(log: Mapping[str, Sequence[Scalar]], window: int) -> dict[str, Scalar]:
    """VERDICT-1: the figures that come from the last `window` records of a log of every step."""
    last = {field: values[len(values) - window :] for field, values in log.items()}
    counters = [values for field, values in last.items() if field.startswith("overflow_")]
    return {
        "window": window,
        "overflow_steps": sum(any(map(any, counts)) for counts in zip(*counters, strict=True)),
        "throttled_steps": sum(alpha <= THROTTLED_ALPHA for alpha in last["alpha"]),
        "lost_updates": sum(last["lost_updates"]),
        "active_gradients": sum(last["active_gradients"]),
        "path": sum(last["update_norm"]),
    }


def is_diverged(seen: Evidence) -> bool:
    """VERDICT-2."""
    if seen["stopped"] or not math.isfinite(seen["error"]):
        return True
    return bool(
        seen["error"] > 10 * seen["variance"] and seen["error"] > 2 * seen["error_at_drift"]
    )


def is_recovered(seen: Evidence) -> bool:
    """VERDICT-3."""
    return bool(seen["error"] < seen["target"] * seen["variance"])


def is_railed(seen: Evidence) -> bool:
    """VERDICT-4."""
    return bool(4 * seen["overflow_steps"] >= seen["window"])


def is_frozen(seen: Evidence) -> bool:
    """VERDICT-5."""
    mostly_lost = 10 * seen["lost_updates"] >= 9 * seen["active_gradients"]
    return bool(mostly_lost or 2 * seen["throttled_steps"] >= seen["window"])


def is_oscillating(seen: Evidence) -> bool:
    """VERDICT-6."""
    return bool(10 * seen["distance"] <= seen["path"])


def verdict(seen: Evidence) -> str:
    """The first that applies, and else VERDICT-7."""
    in_order = {
        "diverged": is_diverged,
        "recovered": is_recovered,
        "railed": is_railed,
        "frozen": is_frozen,
        "oscillating": is_oscillating,
    }
    return next((name for name, applies in in_order.items() if applies(seen)), "slow")


def is_mild_drift(seen: Evidence) -> bool:
    """VERDICT-8."""
    raised = max(seen["error_at_drift"], seen["error_after_spike"])
    barely = raised <= 2 * seen["error_before"] or raised < seen["target"] * seen["variance"]
    return bool(barely and not seen["stopped"])


def remarks(seen: Evidence) -> dict[str, bool]:
    """VERDICT-8."""
    binds = seen["batch_accumulator_overflows"] > 0
    return {"mild_drift": is_mild_drift(seen), "batch_accumulator_binds": binds}
