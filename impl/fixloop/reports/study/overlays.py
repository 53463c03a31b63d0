"""The variants of one setting, overlaid on shared axes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fixloop.reports.figures import embed, figure, house_style
from fixloop.reports.study import curves
from fixloop.reports.study.curves import Array
from fixloop.storage.writing import Log
from fixloop.studies.grouping import (
    caption,
    compared_axis,
    grouped,
    spread,
    swept,
    value_name,
)
from fixloop.studies.results import Row, StudyRecord
from fixloop.studies.run_group import verdict_of
from fixloop.studies.store import CURVE_FIELDS, some_fields

MOST_SETTINGS = 12
MOST_VARIANTS = 12
_BINS = 160
_FEWEST_SHARED = 4  # fewer settings are drawn sooner than workers start
_FIELDS = {"loss": "loss", "alpha": "throttle α", "cosine": "update cosine"}
_MARGINS = {"left": 0.175, "right": 0.96, "top": 0.97, "bottom": 0.16}

Map = Callable[[Any, list[Any]], Iterable[Any]]
"""Works as `map` does, perhaps in other processes."""


@dataclass(frozen=True)
class Trace:
    """What is kept of a run for drawing: a few hundred numbers, however long its log."""

    index: int
    label: str
    verdict: str
    steps: int
    stopped: bool
    drift_steps: tuple[int, ...]
    bin_width: int
    lines: dict[str, tuple[Array, Array]]


@dataclass(frozen=True)
class Overlay:
    title: str
    traces: list[Trace]
    panels: list[Markup]


@dataclass(frozen=True)
class Variant:
    index: int
    """Chooses the look, which is the same in every overlay."""
    label: str
    row: Row


def settings_with_logs(results: StudyRecord) -> dict[str, list[Variant]]:
    """For each mix of the other axes, the kept runs of its first seed."""
    others = [axis for axis in swept(results) if axis != compared_axis(results)]
    kept = [row for row in results.rows if row["name"] in results.runs]
    groups = grouped(kept, [*others, "seed"])
    found = {}
    for key, rows in grouped(kept, others).items():
        seed = rows[0].get("seed")
        title = ", ".join(filter(None, (caption(others, key), f"seed {seed}")))
        in_float = tuple("float" if axis == "precision" else rows[0][axis] for axis in others)
        reference = groups.get((*in_float, seed), [])[:1] if in_float != key else []
        found[title] = _variants(results, groups[*key, seed], reference)
    return found


def _variants(results: StudyRecord, rows: list[Row], reference: list[Row]) -> list[Variant]:
    """The rows, and last the same setting in float under the first variant, if that was run."""
    compared = compared_axis(results)
    if compared is None:
        return [Variant(index, row["name"], row) for index, row in enumerate(rows)]
    values = results.axes[compared]
    names = {value: value_name([compared], (value,)) for value in values}
    return [
        *(Variant(values.index(row[compared]), names[row[compared]], row) for row in rows),
        *(
            Variant(len(values), f"float reference, {names[row[compared]]}", row)
            for row in reference
        ),
    ]


def overlays(
    results: StudyRecord,
    settings: dict[str, list[Variant]],
    known: Mapping[str, Log],
    side_by_side: Map = map,
) -> list[Overlay]:
    """Draw the settings, or an even spread of them if they are too many."""
    traces = {
        title: found
        for title in spread(list(settings), MOST_SETTINGS)
        if (found := list(_traces(results, spread(settings[title], MOST_VARIANTS), known)))
    }
    each = side_by_side if len(traces) >= _FEWEST_SHARED else map
    by_field = each(partial(_panels, traces), list(_FIELDS) if traces else [])
    return [
        Overlay(title, traces[title], its) for title, *its in zip(traces, *by_field, strict=True)
    ]


def _panels(traces: dict[str, list[Trace]], field: str) -> list[Markup]:
    panel = _Panel(field)
    return [panel.draw(its, title) for title, its in traces.items()]


def _traces(
    results: StudyRecord, variants: list[Variant], known: Mapping[str, Log]
) -> Iterator[Trace]:
    runs = [results.runs[variant.row["name"]] for variant in variants]
    width = max(ceil(max(run.steps for run in runs) / _BINS), 1)
    width += width % 2 if width > 1 else 0  # else a run that flips each step would alias
    for variant, run in zip(variants, runs, strict=True):
        log = known.get(variant.row["name"]) or some_fields(run, CURVE_FIELDS)
        if len(log.get("step", ())):
            lines = {
                field: curves.binned_means(
                    log["step"], curves.drawable(log[field]), width, run.drift_steps
                )
                for field in _FIELDS
            }
            course = run.steps, run.stopped, run.drift_steps
            yield Trace(
                variant.index, variant.label, verdict_of(variant.row), *course, width, lines
            )


class _Panel:
    """The plot of one field. All overlays share its axes, which take as long to make as to draw."""

    def __init__(self, field: str) -> None:
        self._field = field
        with figure(size=(4.2, 2.9), layout=None, gridspec_kw=_MARGINS) as (self._figure, grid):
            self._axes = grid[0, 0]
            self._axes.set(xlabel="step", ylabel=_FIELDS[field])
            self._axes.locator_params(nbins=5)
            # Matplotlib would lay out all ticks once more to place the labels.
            self._axes.xaxis.set_label_coords(0.5, -0.125)
            self._axes.yaxis.set_label_coords(-0.175, 0.5)

    def draw(self, traces: list[Trace], title: str) -> Markup:
        axes, field = self._axes, self._field
        with house_style():
            for line in list(axes.lines):
                line.remove()
            axes.set_xlim(0, max(it.steps for it in traces))
            _frame(axes, traces, field)
            for trace in traces:
                curves.draw_curve(axes, *trace.lines[field], trace.index)
            curves.mark_drifts(axes, {step for trace in traces for step in trace.drift_steps})
        return embed(self._figure, f"{_FIELDS[field]} against step, {title}")


def _frame(axes: Axes, traces: list[Trace], field: str) -> None:
    values = [trace.lines[field][1] for trace in traces]
    if field == "alpha":
        axes.set_ylim(-0.03, 1.05)
    elif field == "cosine":
        least = np.nanmin(np.concatenate([*values, [0.9]]))
        axes.set_ylim(least - 0.04 * (1 - least), 1 + 0.04 * (1 - least))
    elif curves.log_scale_if_positive(axes, values):
        axes.set_ylim(*_loss_limits(traces))
    else:  # every loss is 0
        axes.set(yscale="linear", ylim=(-0.05, 0.05))


def _loss_limits(traces: list[Trace]) -> tuple[float, float]:
    """Keep the decades in which the variants differ. Float can fall or climb by hundreds more."""
    losses = np.concatenate([trace.lines["loss"][1] for trace in traces])
    losses = losses[losses > 0]
    peaks = [trace.lines["loss"][1].max() for trace in traces]
    mildest = min(peak for peak in peaks if peak > 0)
    return max(losses.min(), mildest * 1e-10) / 2, min(losses.max(), mildest * 1e5) * 2
