"""One run's log as a page of panels, a panel for each family of fields."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil
from textwrap import fill
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fixloop.ablation.report import curves
from fixloop.ablation.report.curves import Array
from fixloop.ablation.run import Run
from fixloop.errors import InputError
from fixloop.reporting.figures import figure, series

_COLUMNS = 3
_BINS = 1000
_TENSORS = (
    *("input", "target", "accumulator", "activation", "delta"),
    *("batch_accumulator", "gradient", "update", "weight", "bias"),
)
_SPREAD = ("max", "p95", "p50", "p05", "min")


@dataclass(frozen=True)
class Family:
    title: str
    unit: str
    fields: tuple[str, ...]
    scale: Literal["linear", "log"] = "linear"
    layers: Literal["lines", "panels", "sum", "max"] = "lines"
    """What becomes of a field's layers: a line each, a panel each, or one line for all."""
    threshold: float | None = None


def _named(pattern: str, parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(pattern.format(part) for part in parts)


FAMILIES = (
    Family("Loss and output error", "value", ("loss", "output_error"), "log"),
    Family("Curvature proxy C and its average S", "value", ("curvature", "instability"), "log"),
    Family("Throttle α", "scale", ("alpha", "alpha_least", "alpha_greatest", "infeasible")),
    Family("Weight norms", "norm", ("weight_norm", "layer_weight_norm"), "log"),
    Family("Gradient norms", "norm", ("gradient_norm", "layer_gradient_norm"), "log"),
    Family("Update norms", "norm", ("update_norm", "layer_update_norm"), "log"),
    Family("Update direction", "cosine", ("cosine", "budget_cosine")),
    Family("Product gain", "gain", ("gain",), "log"),
    Family(
        "Lost updates", "parameters", ("lost_updates", "active_gradients", "layer_lost_updates")
    ),
    Family("Overflows, all layers", "casts", _named("overflow_{}", _TENSORS), layers="sum"),
    Family("Rail pressure, worst layer", "share", _named("rail_{}", _TENSORS), layers="max"),
    Family("Hessian", "eigenvalue", ("lambda_max", "hessian_norm")),
    Family(
        "Stable below 1",
        "spectral radius",
        ("spectral_radius", "throttled_radius"),
        "log",
        threshold=1,
    ),
    Family("Activations", "value", _named("activation_{}", _SPREAD), layers="panels"),
    Family("Gradients", "value", _named("gradient_{}", _SPREAD), layers="panels"),
)


@dataclass(frozen=True)
class _Panel:
    family: Family
    title: str
    lines: dict[str, Array]


def plot_run(run: Run) -> Figure:
    if not len(run.log.get("step", ())):
        raise InputError(f"the run {run.name!r} has no logged steps to plot")
    panels = [panel for family in FAMILIES for panel in _panels(family, run.log) if panel.lines]
    rows = ceil(len(panels) / _COLUMNS)
    height = 2.9 * rows + 0.9
    with figure(rows, _COLUMNS, (13, height), layout=None, gridspec_kw=_margins(height)) as made:
        drawn, grid = made
        for axes, panel in zip(grid.flat, panels, strict=False):
            _draw(axes, panel, run)
        for axes in grid.flat[len(panels) :]:
            axes.remove()
        _add_heading(drawn, run)
    return drawn


def _margins(height: float) -> dict[str, float]:
    """Fixed margins: automatic layout would take as long again as all the drawing."""
    vertical = {"top": 1 - 1.0 / height, "bottom": 0.85 / height, "hspace": 0.8}
    return {"left": 0.06, "right": 0.985, "wspace": 0.24, **vertical}


def _panels(family: Family, log: Mapping[str, Array]) -> Iterator[_Panel]:
    logged = {name: curves.drawable(log[name]) for name in family.fields if name in log}
    if family.layers != "panels":
        yield _Panel(family, family.title, dict(_lines(family, logged)))
        return
    for layer in range(max((values.shape[1] for values in logged.values()), default=0)):
        lines = {name.rpartition("_")[2]: values[:, layer] for name, values in logged.items()}
        yield _Panel(family, f"{family.title}, layer {layer}", lines)


def _lines(family: Family, logged: dict[str, Array]) -> Iterator[tuple[str, Array]]:
    for name, values in logged.items():
        if values.ndim == 1:
            yield name, values
        elif family.layers == "lines":
            yield from ((f"layer {layer}", column) for layer, column in enumerate(values.T))
        else:
            yield name.partition("_")[2], getattr(values, family.layers)(axis=1)


def _draw(axes: Axes, panel: _Panel, run: Run) -> None:
    family, steps = panel.family, run.log["step"]
    is_by_tensor = family.layers in ("sum", "max")
    for index, (label, values) in enumerate(panel.lines.items()):
        if np.any(values) or not is_by_tensor:
            axes.plot(*_points(steps, values, family), label=label, **_look(index, values))
    if family.scale == "log":
        curves.log_scale_if_positive(axes, panel.lines.values())
    if axes.lines:
        axes.legend(
            loc="upper left",
            bbox_to_anchor=(0, -0.25),
            ncols=3,
            fontsize=8,
            borderaxespad=0,
            columnspacing=1,
        )
    else:
        curves.say_in_place(axes, "none in any tensor")
    if family.threshold is not None:
        axes.axhline(family.threshold, color="black", linewidth=0.8)
    curves.mark_drifts(axes, run.drift_steps)
    axes.set(xlabel="step", ylabel=family.unit, xlim=(0, max(run.steps, 1)))
    axes.set_title(panel.title, y=1)


def _points(steps: Array, values: Array, family: Family) -> tuple[Array, Array]:
    if family.fields[0] in ("lambda_max", "spectral_radius"):  # null between their own steps
        steps, values = steps[~np.isnan(values)], values[~np.isnan(values)]
    return curves.envelope(steps, values, _BINS)


def _look(index: int, values: Array) -> dict[str, Any]:
    """A value with no neighbour makes no line, so where such values matter each gets a marker."""
    look = series(index) | {"linewidth": 1.0}
    return look | {"markevery": None} if np.count_nonzero(~np.isnan(values)) <= 20 else look


def _add_heading(drawn: Figure, run: Run) -> None:
    height = drawn.get_figheight()
    ending = run.verdict or ("stopped on a non-finite value" if run.stopped else None)
    heading = ": ".join(filter(None, (run.name, ending)))
    drawn.suptitle(heading, x=0.06, y=1 - 0.12 / height, ha="left", fontsize=13)
    if run.evidence:
        drawn.text(0.06, 1 - 0.38 / height, fill(run.evidence, 170), va="top")
    if run.drift_steps:
        drawn.legend([Line2D([], [], **curves.DRIFT_LINE)], ["drift"], loc="upper right")
