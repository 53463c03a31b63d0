"""The stability map: which runs fall in which cell of two swept axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError, unknown
from fixloop.reports.study.matrix import fits_matrix
from fixloop.studies.grouping import caption, grouped, is_numeric, swept
from fixloop.studies.results import Row, StudyRecord
from fixloop.studies.run_group import RunGroup

MOST_PANELS = 12
_MOST_PAIRS = 6


@dataclass(frozen=True)
class Panel:
    """One map. Cells are evenly spaced whatever their values, and keyed by (row, column)."""

    title: str
    x: str
    y: str
    columns: list[Any]
    rows: list[Any]
    cells: dict[tuple[int, int], RunGroup]

    def grid(self, values: Sequence[Any], empty: Any = np.nan) -> NDArray[np.float64]:
        """Lay out a value for each of `cells`."""
        laid = np.full((len(self.rows), len(self.columns), *np.shape(empty)), empty)
        laid[tuple(np.transpose(list(self.cells)))] = values
        return laid


@dataclass(frozen=True)
class StabilityMap:
    x: str
    y: str
    pooled: list[str]
    """Axes that get no panels of their own: their runs share a cell, as the seeds do."""
    panels: list[Panel]

    @property
    def has_shares(self) -> bool:
        return any(
            len(run_group.rows) > 1 for panel in self.panels for run_group in panel.cells.values()
        )


def mapped_pairs(results: StudyRecord) -> list[tuple[str, str]]:
    """The pairs of axes worth a map: each pair of numeric ones, or else the two longest.

    Three or more axes of mere names are left to the matrix, as long as that can hold them.
    """
    axes = swept(results)
    numeric = [axis for axis in axes if is_numeric(results.axes[axis])]
    longest = sorted(axes, key=lambda axis: (axis not in numeric, -len(results.axes[axis])))
    if len(axes) > 2 and not numeric and fits_matrix(results):
        return []
    return list(combinations(longest[: max(len(numeric), 2)], 2))[:_MOST_PAIRS]


def stability_map(results: StudyRecord, x: str, y: str) -> StabilityMap:
    for axis in (x, y):
        if axis not in results.axes:
            raise InputError(unknown("axis", axis, results.axes))
    if x == y:
        raise InputError(f"a map needs two different axes, not {x!r} twice")
    others = [axis for axis in swept(results) if axis not in (x, y)]
    split = sorted(
        others, key=lambda axis: (is_numeric(results.axes[axis]), len(results.axes[axis]))
    )
    while prod(len(results.axes[axis]) for axis in split) > MOST_PANELS:
        split.pop()
    panels = [
        _panel(results, rows, x, y, caption(split, key))
        for key, rows in grouped(results.rows, split).items()
    ]
    return StabilityMap(x, y, [axis for axis in others if axis not in split], panels)


def _panel(results: StudyRecord, runs: list[Row], x: str, y: str, title: str) -> Panel:
    columns, rows = (_ordered(results.axes[axis]) for axis in (x, y))
    column_of, row_of = ({value: i for i, value in enumerate(each)} for each in (columns, rows))
    cells = {
        (row_of[down], column_of[across]): RunGroup(members)
        for (across, down), members in grouped(runs, (x, y)).items()
    }
    return Panel(title, x, y, columns, rows, cells)


def _ordered(values: list[Any]) -> list[Any]:
    return sorted(values) if is_numeric(values) else values


def limit_segments(panel: Panel) -> list[list[tuple[float, float]]]:
    """The edges between cells whose ηλ lie either side of 2, where plain descent turns unstable."""
    products = [run_group.median_of("eta_lambda") for run_group in panel.cells.values()]
    side = np.sign(panel.grid([np.nan if p is None else (p > 2) - 0.5 for p in products]))
    upright = np.argwhere(side[:, :-1] * side[:, 1:] < 0)
    level = np.argwhere(side[:-1] * side[1:] < 0)
    return [
        *([(c + 0.5, r - 0.5), (c + 0.5, r + 0.5)] for r, c in upright),
        *([(c - 0.5, r + 0.5), (c + 0.5, r + 0.5)] for r, c in level),
    ]
