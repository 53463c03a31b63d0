"""The tables of report.html: the matrix of verdicts, and the flagged runs."""

from dataclasses import dataclass

from fixloop.ablation.report.grouping import caption, compared_axis, grouped, label, swept
from fixloop.ablation.report.verdicts import Tally
from fixloop.ablation.results import Results, Row
from fixloop.reporting.held import Held

MOST_CELLS = 400


@dataclass(frozen=True)
class Matrix:
    """A row for each value of the compared axis, and a column for each mix of the others."""

    corner: str
    columns: list[list[str]]
    rows: dict[str, list[Tally | None]]


def matrices(results: Results) -> list[Matrix]:
    """The matrix, cut into tables that fit the page. None if a map must stand in for it."""
    compared = compared_axis(results)
    down = [compared] if compared else []
    across = [axis for axis in swept(results) if axis != compared]
    columns = list(grouped(results.rows, across))
    cells = grouped(results.rows, down + across)
    if len(cells) > MOST_CELLS:
        return []
    return [
        Matrix(
            corner=compared or "",
            columns=[[f"{a} {label(v)}" for a, v in zip(across, key, strict=True)] for key in some],
            rows={
                ", ".join(map(label, row)) or "all runs": [
                    Tally(cells[row + key]) if row + key in cells else None for key in some
                ]
                for row in grouped(results.rows, down)
            },
        )
        for some in (columns[start : start + 8] for start in range(0, len(columns), 8))
    ]


def totals(results: Results) -> dict[str, Tally]:
    """All the runs of each value of the compared axis."""
    compared = compared_axis(results)
    axes = [compared] if compared else []
    groups = grouped(results.rows, axes)
    return {caption(axes, key) or "all runs": Tally(rows) for key, rows in groups.items()}


def held_runs(rows: list[Row]) -> dict[str, Held]:
    """The runs whose adaptive controller held one throttled value."""
    return {
        row["name"]: Held(row["held_alpha"], row["held_share"])
        for row in rows
        if row.get("held_alpha") is not None
    }
