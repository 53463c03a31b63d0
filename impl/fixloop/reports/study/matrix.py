"""The tables of report.html: the matrix of verdicts, and the flagged runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from fixloop.studies.axes import label
from fixloop.studies.constant_scale import ConstantScale
from fixloop.studies.grouping import (
    caption,
    compared_axis,
    grouped,
    swept,
    value_name,
)
from fixloop.studies.results import Row, StudyRecord
from fixloop.studies.run_group import RunGroup

MOST_CELLS = 400
_MOST_COLUMNS = 6


@dataclass(frozen=True)
class Matrix:
    """A row for each value of the compared axis, and a column for each mix of the others."""

    title: str
    headings: dict[str, list[str]]
    """For each axis that runs across, its value in each column."""
    rows: dict[str, list[RunGroup | None]]


def fits_matrix(results: StudyRecord) -> bool:
    return len(grouped(results.rows, swept(results))) <= MOST_CELLS


def matrices(results: StudyRecord) -> list[Matrix]:
    """The matrix, cut into tables that fit the page; none if only a map could show it."""
    if not fits_matrix(results) and len(swept(results)) > 1:
        return []
    compared = compared_axis(results)
    outer, across = [], [axis for axis in swept(results) if axis != compared]
    while len(across) > 1 and len(grouped(results.rows, across)) > _MOST_COLUMNS:
        outer.append(across.pop(0))
    return [
        matrix
        for key, rows in grouped(results.rows, outer).items()
        for matrix in _tables(caption(outer, key), rows, [compared] if compared else [], across)
    ]


def _tables(title: str, rows: list[Row], down: list[str], across: list[str]) -> Iterator[Matrix]:
    cells = {key: RunGroup(members) for key, members in grouped(rows, down + across).items()}
    all_columns = list(grouped(rows, across))
    for start in range(0, len(all_columns), _MOST_COLUMNS):
        columns = all_columns[start : start + _MOST_COLUMNS]
        headings = {axis: [label(key[at]) for key in columns] for at, axis in enumerate(across)}
        body = {
            value_name(down, row): [cells.get(row + key) for key in columns]
            for row in grouped(rows, down)
        }
        yield Matrix(title, headings, body)


def totals(results: StudyRecord) -> dict[str, RunGroup]:
    """All the runs of each value of the compared axis."""
    compared = compared_axis(results)
    axes = [compared] if compared else []
    groups = grouped(results.rows, axes)
    return {value_name(axes, key): RunGroup(rows) for key, rows in groups.items()}


def constant_runs(rows: list[Row]) -> dict[str, ConstantScale]:
    """The runs whose adaptive controller held one throttled value."""
    return {
        row["name"]: ConstantScale(row["held_alpha"], row["held_share"])
        for row in rows
        if row.get("held_alpha") is not None
    }
