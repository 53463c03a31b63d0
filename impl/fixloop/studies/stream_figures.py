"""What a run's scores show, beside those of the frozen model (VERDICT-9 and VERDICT-10)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fixloop.storage.digests import digest
from fixloop.studies.plan import Plan
from fixloop.studies.scoring import Chunk, Scores, stretches
from fixloop.studies.verdicts import BLOW_UP_FACTOR, blow_up_level

Chunks = Callable[[int, int], Iterator[Chunk]]
"""Gives the data from a first step up to an end."""

_LEARNING_ONLY = ("learning_rate", "rate", "controller", "program")


def frozen_scores(plan: Plan, engine: object, start: Callable[[], Any], chunks: Chunks) -> Scores:
    """The scores of a learner that has taken no step. Runs that predict alike share them."""
    loop = plan.loop
    model = tuple(it for key, it in vars(loop).items() if key not in _LEARNING_ONLY)
    model += (None if loop.datapath.is_built_in else loop.program,)
    key = (engine, model, digest(plan.theta), tuple(plan.drifting.drifts), plan.steps)
    return plan.data.shared(
        key,
        lambda: Scores(plan.window_edges, plan.metric).add_frozen(start(), chunks(0, plan.steps)),
    )


def stream_figures(plan: Plan, own: Scores, frozen: Scores) -> dict[str, Any]:
    edges, errors = own.edges, own.windows
    missed = errors >= plan.target * plan.variance
    at_end = missed[edges[:-1] >= plan.end_step]
    misses = edges[stretches(missed & (edges[:-1] >= plan.onset))]
    return {
        "stream_error": own.mean_from(0),
        "worst_error": float(errors.max()),
        "worst_step": int(edges[errors.argmax()]),
        "end_error": own.mean_from(plan.end_step),
        "frozen_stream_error": frozen.mean_from(0),
        "frozen_worst_error": float(frozen.windows.max()),
        "frozen_end_error": frozen.mean_from(plan.end_step),
        "end_windows": len(at_end),
        "missed_end_windows": int(np.count_nonzero(at_end)),
        "missed_last_window": bool(missed[-1]),
        "longest_miss": max((end - first for first, end in misses.tolist()), default=0),
    }


def first_blow_up(
    plan: Plan, own: Scores, frozen: Scores, start_again: Callable[[], Any], chunks: Chunks
) -> int | None:
    """The first step of the first window in which learning itself made the error explode.

    A change in the data can raise the error as far, but then the weights from just before do no
    better. Few runs need those weights, so a second learner retraces the run to find them.
    """
    edges, errors, earlier = own.edges, own.windows, Scores(own.edges, plan.metric)
    level = blow_up_level(plan.variance, bool(plan.recipe.data.classes))
    if errors.max() <= level:
        return None
    limits = np.maximum(level, BLOW_UP_FACTOR * frozen.windows)
    shocks = [step for drift in plan.recipe.drift for step in drift.shock]
    learner = None
    for first, end in stretches(errors > limits).tolist():
        counts = ~np.isin(edges[first:end], shocks)
        if not counts.any():
            continue
        learner = learner or start_again()
        for chunk in chunks(learner.steps_done, int(edges[max(first - 1, 0)])):
            learner.advance(chunk.x, chunk.y, chunk.steps, 0)
        earlier.add_frozen(learner, chunks(int(edges[first]), int(edges[end])))
        blown = counts & (errors[first:end] > BLOW_UP_FACTOR * earlier.windows[first:end])
        if blown.any():
            return int(edges[first + blown.argmax()])
    return None
