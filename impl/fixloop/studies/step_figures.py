"""What the steps of a short stretch show, for several runs at once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fixloop.formats.arrays import Floats
from fixloop.studies.stepping import FIGURES
from fixloop.studies.verdicts import THROTTLED_ALPHA

ALPHA, _COSINE, _LOST, _ACTIVE, _MOVE = range(len(FIGURES))


class WatchedSteps:
    """A row for each run and step. A step that was never taken has no α or cosine, and zeros."""

    def __init__(self, steps: range, runs: int, counters: Sequence[str]) -> None:
        self.steps, self._counters = steps, counters
        self._rows = np.zeros((runs, len(steps), len(FIGURES) + len(counters)))
        self._rows[..., ALPHA : _COSINE + 1] = np.nan

    def add(self, run: int, first_step: int, rows: Floats) -> None:
        start = first_step - self.steps.start
        self._rows[run, start : start + len(rows)] = rows

    def tail_figures(self, names_gradients: bool) -> Iterator[dict[str, Any]]:
        """The fields of Evidence that tell of the last steps."""
        alphas, _, lost, active, moves = np.moveaxis(self._rows[..., : len(FIGURES)], 2, 0)
        if not names_gradients:
            active = ~np.isnan(alphas)
            lost = active & (moves == 0)
        counts = self._rows[..., len(FIGURES) :]
        with np.errstate(over="ignore"):
            path = moves.cumsum(axis=1)[:, -1]
        return by_run(
            overflow_steps=counts.any(axis=2).sum(axis=1),
            overflows=map(self._by_counter, counts.sum(axis=1).astype(int).tolist()),
            throttled_steps=(alphas <= THROTTLED_ALPHA).sum(axis=1),
            lost_updates=lost.sum(axis=1).astype(int),
            active_gradients=active.sum(axis=1).astype(int),
            path=path,
        )

    def summary_columns(self) -> Iterator[dict[str, Any]]:
        """The columns of the summary that tell of the first steps from the onset of drift."""
        alphas, cosines = (np.sort(self._rows[..., it]) for it in (ALPHA, _COSINE))
        return by_run(
            alpha_median=_or_none(_medians(alphas)),
            cosine_median=_or_none(_medians(cosines)),
            cosine_least=_or_none(cosines[:, 0]),
        )

    def _by_counter(self, counts: list[int]) -> dict[str, int]:
        totals = dict.fromkeys(self._counters, 0)
        for counter, count in zip(self._counters, counts, strict=True):
            totals[counter] += count
        return totals


def by_run(**columns: Any) -> Iterator[dict[str, Any]]:
    """From an array or other column for each name, a dict of plain numbers for each run."""
    plain = (it.tolist() if isinstance(it, np.ndarray) else it for it in columns.values())
    return (dict(zip(columns, row, strict=True)) for row in zip(*plain, strict=True))


def _medians(rows: Floats) -> Floats:
    """Each row is sorted, with NaN last, and NaN is left out."""
    runs, known = np.arange(len(rows)), (~np.isnan(rows)).sum(axis=1)
    medians: Floats = (rows[runs, (known - 1) // 2] + rows[runs, known // 2]) / 2
    return medians


def _or_none(values: Floats) -> Any:
    return np.where(np.isnan(values), np.array(None), values)
