"""VERDICT-9 and VERDICT-10: the figures that come from the score of every step."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import Any, TypeAlias

from fixloop_oracle.drift import Drift

Score: TypeAlias = Callable[[int, int], float]
"""score(s, t) is the error of θ(s) on the batch of step t."""


def end_of(steps: int, drifts: Sequence[Drift]) -> range:
    last = max((drift["step"] + (drift.get("kind") == "spike") for drift in drifts), default=0)
    return range(steps - max(math.ceil((steps - last) / 4), 1), steps)


def shocks_of(steps: int, drifts: Sequence[Drift]) -> list[range]:
    lengths = [(drift["step"], 1 if drift.get("kind") == "spike" else 20) for drift in drifts]
    return [range(first, min(first + length, steps)) for first, length in lengths]


def windows_of(steps: int, batch: int, drifts: Sequence[Drift]) -> list[range]:
    least = max(10, math.ceil(32 / batch), math.ceil(steps / 16384))
    cuts = {0, end_of(steps, drifts).start, steps}
    for shock in shocks_of(steps, drifts):
        cuts |= {shock.start, shock.stop}
    starts = []
    for first, end in pairwise(sorted(cuts)):
        count = max((end - first) // least, 1)
        starts += [first + j * (end - first) // count for j in range(count)]
    return [range(first, end) for first, end in pairwise([*starts, steps])]


def own_error(score: Score, steps: range) -> float:
    """Each batch is scored before it is learnt."""
    return math.fsum(score(step, step) for step in steps) / len(steps)


def error_if_frozen(score: Score, frozen_at: int, steps: range) -> float:
    return math.fsum(score(frozen_at, step) for step in steps) / len(steps)


def figures(
    score: Score, steps: int, batch: int, drifts: Sequence[Drift], goal: float
) -> dict[str, Any]:
    """VERDICT-9."""
    windows, end = windows_of(steps, batch, drifts), end_of(steps, drifts)
    worst = max(windows, key=lambda window: own_error(score, window))
    onset = min((drift["step"] for drift in drifts), default=0)

    def misses(window: range) -> bool:
        return own_error(score, window) >= goal

    stretches = groupby((window for window in windows if window.start >= onset), misses)
    return {
        "stream_error": own_error(score, range(steps)),
        "worst_error": own_error(score, worst),
        "worst_step": worst.start,
        "end_error": own_error(score, end),
        "frozen_stream_error": error_if_frozen(score, 0, range(steps)),
        "frozen_worst_error": max(error_if_frozen(score, 0, window) for window in windows),
        "frozen_end_error": error_if_frozen(score, 0, end),
        "end_windows": sum(window.start in end for window in windows),
        "missed_end_windows": sum(window.start in end and misses(window) for window in windows),
        "missed_last_window": misses(windows[-1]),
        "longest_miss": max([0, *(sum(map(len, it)) for missed, it in stretches if missed)]),
    }


def is_suspect(score: Score, window: range, level: float) -> bool:
    """VERDICT-10."""
    return own_error(score, window) > max(level, 2 * error_if_frozen(score, 0, window))


def learning_did_it(score: Score, window: range, earlier: int) -> bool:
    """VERDICT-10."""
    return own_error(score, window) > 2 * error_if_frozen(score, earlier, window)


def is_shock(window: range, steps: int, drifts: Sequence[Drift]) -> bool:
    return any(window.start in shock for shock in shocks_of(steps, drifts))


def blow_up_step(
    score: Score, steps: int, batch: int, drifts: Sequence[Drift], level: float
) -> int | None:
    """VERDICT-10, for a run that has not diverged. `level` is its 10·variance (see VERDICT-13)."""
    earlier = 0
    for window in windows_of(steps, batch, drifts):
        if not is_suspect(score, window, level):
            earlier = window.start
        elif learning_did_it(score, window, earlier) and not is_shock(window, steps, drifts):
            return window.start
    return None
