"""A file is one recording. Its stream is cut into stretches, and the search sees every other."""

from dataclasses import dataclass
from itertools import pairwise

from fixloop.errors import InputError
from fixloop.sizing.cases import Excerpt
from fixloop.sizing.judging import Attempt

_STEPS, _ROWS = 25, 64
_FEWEST, _MOST = 8, 240
_LEAST_ROWS = 8
_LEAST_HEADROOM = 0.05


@dataclass(frozen=True)
class Stretches:
    searched: list[Excerpt]
    spliced: Excerpt
    """All of `searched`, as one run."""
    unseen: list[Excerpt]


def cut(in_float: list[Attempt]) -> Stretches:
    """Cut the stream of one setting, given its whole runs in float."""
    case, evidence = in_float[0].case, in_float[0].evidence
    assert evidence  # float is never refused
    rows = len(case.plan().data.stream)
    loop, steps = case.start.outline()
    headroom = max(1 - max(attempt.strain for attempt in in_float), _LEAST_HEADROOM)

    def excerpt(name: str, parts: list[range], steps: int) -> Excerpt:
        return Excerpt(name, tuple(parts), steps, headroom, evidence.target * evidence.variance)

    def single(part: range) -> Excerpt:
        own = steps if loop.batch >= rows else min(max(len(part) // loop.batch, _STEPS), steps)
        return excerpt(f"stream rows {part.start + 1} to {part.stop}", [part], own)

    if rows < _FEWEST * _LEAST_ROWS:
        raise InputError(
            f"{case.start.cell.recipe.data.file}: has {rows} rows to learn online, too few to "
            f"keep some for confirmation; size needs {_FEWEST * _LEAST_ROWS}"
        )
    parts = _parts(rows, loop.batch)
    spliced = excerpt("the searched stretches", parts[::2], max(steps // 2, 1))
    return Stretches(list(map(single, parts[::2])), spliced, list(map(single, parts[1::2])))


def _parts(rows: int, batch: int) -> list[range]:
    count = min(max(rows // max(_STEPS * batch, _ROWS), _FEWEST), _MOST)
    return [range(*ends) for ends in pairwise(rows * n // count for n in range(count + 1))]
