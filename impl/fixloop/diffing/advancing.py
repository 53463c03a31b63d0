"""Takes the engine through a run at full speed, logging only the steps that are sampled."""

from collections.abc import Iterator
from typing import Any

from fixloop.engine.learner import MAX_STEPS
from fixloop.studies.plan import Plan

_PIECE_STEPS = 16


def run_to(engine: Any, plan: Plan, end: int) -> None:
    """Advance without logs, up to step `end` or to a void step."""
    engine.log_every = MAX_STEPS
    for chunk in plan.chunks(engine.steps_done, end):
        engine.advance(chunk.x, chunk.y, chunk.steps, first_row=0)
        if engine.stopped:
            break
    engine.log_every = 1


def logged_rows(engine: Any, plan: Plan, end: int) -> list[dict[str, Any]]:
    """Advance up to step `end` as a study would, and return each step's record."""
    rows = []
    for chunk in plan.chunks(engine.steps_done, end):
        log = engine.advance(chunk.x, chunk.y, chunk.steps, first_row=0)
        rows += [dict(zip(log, row, strict=True)) for row in zip(*log.values(), strict=True)]
        if engine.stopped:
            break
    return rows


def pieces(stretch: range) -> Iterator[range]:
    """Short enough to hold in memory, and to keep a progress bar moving."""
    return (stretch[start : start + _PIECE_STEPS] for start in range(0, len(stretch), _PIECE_STEPS))
