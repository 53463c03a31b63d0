"""The table of report.html that sets each setting's errors beside the frozen model's."""

from collections.abc import Sequence
from statistics import median

from fixloop.studies.grouping import grouped, swept, value_name
from fixloop.studies.results import Row, StudyRecord
from fixloop.studies.run_group import RunGroup

HEADER = ("setting", "whole stream", "worst window", "end", "steps to recover")
_MOST_LINES = 100


def lines(results: StudyRecord) -> list[list[str]] | None:
    """None for results of format version 1, which did not score the stream."""
    if not any("end_error" in row for row in results.rows):
        return None
    axes = swept(results)
    groups = grouped((row for row in results.rows if row["verdict"]), axes)
    if len(groups) > _MOST_LINES:
        return []
    return [[_name(axes, key), *_figures(rows)] for key, rows in groups.items()]


def _name(axes: Sequence[str], key: Sequence[object]) -> str:
    words = (value_name([axis], (value,)) for axis, value in zip(axes, key, strict=True))
    return ", ".join(words) or "all runs"


def _figures(rows: Sequence[Row]) -> list[str]:
    group = RunGroup(rows)
    errors = [
        f"{group.median_text(column)} ({group.median_text(f'frozen_{column}')})"
        for column in ("stream_error", "worst_error", "end_error")
    ]
    steps = [row["recovery_steps"] for row in rows if row["recovery_steps"] is not None]
    return [*errors, f"{median(steps):,.0f}" if steps else "–"]
