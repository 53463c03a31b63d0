"""What a run's scores show, beside those of the frozen model (VERDICT-9 and VERDICT-10)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.storage.digests import digest
from fixloop.studies.plan import Plan
from fixloop.studies.scoring import Chunk, Scores, stretches
from fixloop.studies.step_figures import by_run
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


def stream_figures(plan: Plan, own: Scores, frozen: Scores) -> Iterator[dict[str, Any]]:
    """For each of the runs that `own` scores, these fields of its Evidence."""
    edges, errors = own.edges, own.windows
    missed = errors >= plan.target * plan.variance
    at_end = missed[:, edges[:-1] >= plan.end_step]
    shared = {
        "frozen_stream_error": frozen.mean_from(0),
        "frozen_worst_error": float(frozen.windows.max()),
        "frozen_end_error": frozen.mean_from(plan.end_step),
        "end_windows": at_end.shape[1],
    }
    each = by_run(
        stream_error=own.mean_from(0),
        worst_error=errors.max(axis=1),
        worst_step=edges[errors.argmax(axis=1)],
        end_error=own.mean_from(plan.end_step),
        missed_end_windows=at_end.sum(axis=1),
        missed_last_window=missed[:, -1],
        longest_miss=_longest_stretch(missed & (edges[:-1] >= plan.onset), edges[1:]),
    )
    return (figures | shared for figures in each)


def _longest_stretch(chosen: NDArray[np.bool_], ends: NDArray[np.int64]) -> Any:
    """For each row, the most steps in chosen windows without a break."""
    return (ends - np.maximum.accumulate(np.where(chosen, 0, ends), axis=1)).max(axis=1)


def first_blow_up(
    plan: Plan, own: Scores, frozen: Scores, start_again: Callable[[], Any], chunks: Chunks
) -> int | None:
    """The first step of the first window in which learning itself made the error explode.

    A change in the data can raise the error as far, but then the weights from just before do no
    better. Few runs need those weights, so a second learner retraces the run to find them.
    """
    edges, errors, earlier = own.edges, own.windows, Scores(own.edges, plan.metric)
    level = blow_up_level(plan.variance, bool(plan.recipe.data.classes))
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
