"""`Run.plot()`: one run's log as a sheet of panels."""

from math import ceil
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fixloop.errors import InputError
from fixloop.reports.figures import figure
from fixloop.reports.study import curves
from fixloop.reports.study.curves import Array
from fixloop.reports.study.families import Panel, panels
from fixloop.studies.run import RunRecord

_COLUMNS = 3
_LINE_BINS = 1000
_STRIP_BINS = 150
_MOST_STRIPS = 12


def plot_run(run: RunRecord) -> Figure:
    if not len(run.log.get("step", ())):
        raise InputError(f"the run {run.name!r} has no logged steps to plot")
    found = list(panels(run.log))
    rows = ceil(len(found) / _COLUMNS)
    height = 3 * rows + 0.9
    with figure(rows, _COLUMNS, (13, height), layout=None, gridspec_kw=_margins(height)) as made:
        drawn, grid = made
        for axes, panel in zip(grid.flat, found, strict=False):
            _draw(axes, panel, run)
        for axes in grid.flat[len(found) :]:
            axes.remove()
        _add_heading(drawn, run)
    return drawn


def _margins(height: float) -> dict[str, float]:
    """Fixed margins: automatic layout would take as long again as all the drawing."""
    vertical = {"top": 1 - 1.05 / height, "bottom": 0.95 / height, "hspace": 0.75}
    return {"left": 0.09, "right": 0.985, "wspace": 0.36, **vertical}


def _draw(axes: Axes, panel: Panel, run: RunRecord) -> None:
    steps = run.log["step"]
    if not panel.lines:
        axes.text(0.5, 0.6, "none in any tensor", transform=axes.transAxes, ha="center")
        axes.set(yticks=[], ylabel=panel.family.unit)
    elif panel.family.form == "strips":
        _draw_strips(axes, panel, steps)
    else:
        _draw_lines(axes, panel, steps)
    curves.mark_drifts(axes, run.drift_steps)
    axes.set(xlabel="step", xlim=(0, max(run.steps, *run.drift_steps, 1)))
    axes.set_title(panel.title, y=1)


def _draw_lines(axes: Axes, panel: Panel, steps: Array) -> None:
    for index, (label, values) in enumerate(panel.lines.items()):
        kept = ~np.isnan(values) if panel.family.sparse else slice(None)
        points = curves.envelope(steps[kept], values[kept], _LINE_BINS)
        curves.draw_curve(axes, *points, index, label=label, linewidth=1.0)
    is_log = panel.family.form == "log lines" and curves.log_scale_if_positive(
        axes, panel.lines.values()
    )
    hides_zeros = is_log and any((values[1:] == 0).any() for values in panel.lines.values())
    axes.set_ylabel(panel.family.unit + (" (0 is off the scale)" if hides_zeros else ""))
    spacing = {"borderaxespad": 0, "columnspacing": 1, "handlelength": 2.6}
    axes.legend(loc="upper left", bbox_to_anchor=(-0.1, -0.25), ncols=3, fontsize=8, **spacing)


def _draw_strips(axes: Axes, panel: Panel, steps: Array) -> None:
    """Shade a strip for each tensor and layer by its greatest value in each bin of steps."""
    worst = sorted(panel.lines, key=lambda name: -panel.lines[name].sum())[:_MOST_STRIPS]
    names = [name for name in panel.lines if name in worst]
    starts = curves.bin_starts(len(steps), _STRIP_BINS)
    peaks = np.array([np.maximum.reduceat(panel.lines[name], starts) for name in names])
    edges = np.append(steps[starts], steps[-1] + 1), np.arange(len(names) + 1) - 0.5
    # Zero stays white, so that a single overflow shows beside thousands.
    mesh = axes.pcolormesh(*edges, np.ma.masked_equal(peaks, 0), cmap="cividis_r", vmin=0)
    axes.set_yticks(
        range(len(names)), [name.replace("batch_", "batch ") for name in names], size=7.5
    )
    axes.invert_yaxis()
    axes.grid(False)
    which = f", worst {len(names)} of {len(panel.lines)}" if len(names) < len(panel.lines) else ""
    key = axes.figure.colorbar(mesh, axes.inset_axes((0, -0.33, 1, 0.04)), location="bottom")
    key.set_label(f"{panel.family.unit}, by tensor and layer{which}", size=8, labelpad=1)
    key.ax.tick_params(labelsize=8, pad=1)


def _add_heading(drawn: Figure, run: RunRecord) -> None:
    height = drawn.get_figheight()
    ending = run.verdict or ("stopped on a non-finite value" if run.stopped else None)
    heading = ": ".join(filter(None, (run.name, ending)))
    drawn.suptitle(heading, x=0.09, y=1 - 0.12 / height, ha="left", fontsize=13)
    if run.evidence:
        drawn.text(0.09, 1 - 0.38 / height, fill(run.evidence, 170), va="top")
    if run.drift_steps:
        drawn.legend([Line2D([], [], **curves.DRIFT_LINE)], ["drift"], loc="upper right")
