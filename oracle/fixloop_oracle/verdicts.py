"""The verdict, from a mapping of the figures that VERDICT-1, VERDICT-9 and VERDICT-10 name."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, TypeAlias

from fixloop_oracle.arithmetic import Scalar, exact, exact_dot, flatten, transpose
from fixloop_oracle.datapaths.parts import Rows

Evidence: TypeAlias = Mapping[str, Any]

TAIL_STEPS = 100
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


def class_of(row: Sequence[Scalar]) -> int:
    """VERDICT-13: the first of the greatest."""
    return max(range(len(row)), key=lambda output: exact(row[output]))


def class_error(outputs: Rows, targets: Rows) -> Fraction:
    """VERDICT-13, for finite outputs."""
    pairs = zip(outputs, targets, strict=True)
    return Fraction(
        sum(class_of(found) != class_of(wanted) for found, wanted in pairs), len(targets)
    )


def class_variance(targets: Rows) -> Fraction:
    """VERDICT-13."""
    commonest = max(Counter(map(class_of, targets)).values())
    return 1 - Fraction(commonest, len(targets))


def blow_up_level(seen: Evidence) -> float:
    """VERDICT-2, VERDICT-10 and VERDICT-13."""
    return 0.5 if seen.get("classifies") else float(10 * seen["variance"])


def file_variance(probe: Rows, taken: Rows) -> Fraction:
    """VERDICT-1, from the targets of the probe and of all the rows that the steps take."""
    size, over = divmod(len(taken), 4)
    edges = [part * size + min(part, over) for part in range(5)]
    parts = [taken[first:end] for first, end in pairwise(edges)]
    floor = sorted(variance(part) if len(part) else Fraction(0) for part in parts)[1]
    return max(variance(probe), floor) or variance(taken)


def tail_length(steps: int, onset: int) -> int:
    """VERDICT-1."""
    return min(TAIL_STEPS, steps - onset)


def tail_figures(log: Mapping[str, Sequence[Scalar]], tail: int) -> dict[str, Scalar]:
    """VERDICT-1: the figures that come from the last `tail` records of a log of every step."""
    last = {field: values[len(values) - tail :] for field, values in log.items()}
    counters = [values for field, values in last.items() if field.startswith("overflow_")]
    return {
        "tail": tail,
        "overflow_steps": sum(any(map(any, counts)) for counts in zip(*counters, strict=True)),
        "throttled_steps": sum(alpha <= THROTTLED_ALPHA for alpha in last["alpha"]),
        "lost_updates": sum(last["lost_updates"]),
        "active_gradients": sum(last["active_gradients"]),
        "path": sum(last["update_norm"]),
    }


def final_error(seen: Evidence) -> float:
    """VERDICT-1."""
    held_out = seen["held_out_error"]
    if held_out is not None and (math.isnan(held_out) or held_out > seen["end_error"]):
        return float(held_out)
    return float(seen["end_error"])


def is_diverged(seen: Evidence) -> bool:
    """VERDICT-2."""
    if seen["stopped"] or not math.isfinite(final_error(seen)):
        return True
    limits = blow_up_level(seen), 2 * seen["error_at_drift"], 2 * seen["frozen_end_error"]
    return all(final_error(seen) > limit for limit in limits)


def is_unstable(seen: Evidence) -> bool:
    """VERDICT-11."""
    return seen["blow_up_step"] is not None


def tracks(seen: Evidence) -> bool:
    """VERDICT-3."""
    return bool(
        seen["held_out_error"] is None
        and 4 * seen["missed_end_windows"] <= seen["end_windows"]
        and not seen["missed_last_window"]
        and 2 * seen["end_error"] < seen["frozen_end_error"]
    )


def is_recovered(seen: Evidence) -> bool:
    """VERDICT-3."""
    return bool(final_error(seen) < seen["target"] * seen["variance"] or tracks(seen))


def is_worse(seen: Evidence) -> bool:
    """VERDICT-8 and VERDICT-12."""
    frozen, goal = seen["frozen_end_error"], seen["target"] * seen["variance"]
    trifle = goal / 10 if seen.get("classifies") else goal / 100
    return bool(seen["end_error"] > frozen + max(frozen / 10, trifle))


def is_railed(seen: Evidence) -> bool:
    """VERDICT-4."""
    return bool(4 * seen["overflow_steps"] >= seen["tail"])


def is_frozen(seen: Evidence) -> bool:
    """VERDICT-5."""
    mostly_lost = 10 * seen["lost_updates"] >= 9 * seen["active_gradients"]
    return bool(mostly_lost or 2 * seen["throttled_steps"] >= seen["tail"])


def is_oscillating(seen: Evidence) -> bool:
    """VERDICT-6."""
    return bool(10 * seen["distance"] <= seen["path"])


def verdict(seen: Evidence) -> str:
    """The first that applies, and else VERDICT-7."""
    in_order = {
        "diverged": is_diverged,
        "unstable": is_unstable,
        "recovered": is_recovered,
        "railed": is_railed,
        "frozen": is_frozen,
        "worse": is_worse,
        "oscillating": is_oscillating,
    }
    return next((name for name, applies in in_order.items() if applies(seen)), "slow")


def is_mild_drift(seen: Evidence) -> bool:
    """VERDICT-8."""
    raised = max(seen["error_at_drift"], seen["error_after_spike"])
    if seen["held_out_error"] is None:
        raised = max(raised, seen["frozen_stream_error"])
    barely = raised <= 2 * seen["error_before"] or raised < seen["target"] * seen["variance"]
    return bool(barely and not seen["stopped"])


def remarks(seen: Evidence) -> dict[str, int | None]:
    """VERDICT-8."""
    moved = abs(seen["cast_rate"] - seen["learning_rate"])
    came_back = is_recovered(seen) and not is_diverged(seen)
    return {
        "mild_drift": is_mild_drift(seen),
        "batch_accumulator_binds": seen["batch_accumulator_overflows"] > 0,
        "worse_than_frozen": is_worse(seen),
        "rate_moved": moved > 0.05 * seen["learning_rate"],
        "recovery_steps": seen["longest_miss"] if came_back else None,
    }
