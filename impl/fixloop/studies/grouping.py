"""Sorting a study's rows by its axes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from fixloop.studies.axes import label
from fixloop.studies.results import Row, StudyRecord

Key = tuple[Any, ...]
Item = TypeVar("Item")


def swept(results: StudyRecord) -> list[str]:
    """The axes that take more than one value."""
    return [axis for axis, values in results.axes.items() if len(values) > 1]


def is_numeric(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def compared_axis(results: StudyRecord) -> str | None:
    """The axis whose values are set side by side: the variants, or failing those the shortest."""
    axes = swept(results)
    named = [axis for axis in ("variant", "controller", "precision", "datapath") if axis in axes]
    return named[0] if named else min(axes, key=lambda axis: len(results.axes[axis]), default=None)


def grouped(rows: Iterable[Row], axes: Sequence[str]) -> dict[Key, list[Row]]:
    """Group rows by their values on `axes`, in order of first appearance."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(map(row.get, axes))].append(row)
    return dict(groups)


def caption(axes: Sequence[str], key: Key) -> str:
    return ", ".join(f"{axis} {label(value)}" for axis, value in zip(axes, key, strict=True))


def value_name(axes: Sequence[str], key: Key) -> str:
    """A name speaks for itself; a number needs its axis."""
    return key[0] if key and isinstance(key[0], str) else caption(axes, key) or "all runs"


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """All the items, or `most` of them evenly spaced from the first to the last."""
    if len(items) <= most:
        return list(items)
    return [items[place * (len(items) - 1) // (most - 1)] for place in range(most)]
