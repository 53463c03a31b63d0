"""The curve under a report's answer."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fixloop.reports.figures import embed, figure
from fixloop.reports.study import curves
from fixloop.reports.study.curves import Array
from fixloop.studies.results import Curve

_MARGINS = {"left": 0.11, "right": 0.96, "top": 0.97, "bottom": 0.15}


def draw_answer(curve: Curve, classifier: bool) -> Markup:
    lines = [curves.drawable(np.reshape(points, (-1, 2))).T for points in curve.lines.values()]
    measure = "accuracy" if classifier else "error, as a share of the variance"
    with figure(size=(6.6, 3.3), layout=None, gridspec_kw=_MARGINS) as (drawn, grid):
        axes = grid[0, 0]
        for index, (places, errors) in enumerate(lines):
            values = 1 - errors if classifier else errors
            curves.draw_curve(axes, places, values, index, zorder=5 - index)
        axes.axhline(1 - curve.goal if classifier else curve.goal, color="black", linewidth=0.7)
        for place in curve.drifts:
            axes.axvline(place, **curves.DRIFT_LINE)
        axes.set(xlabel="share of the stream", ylabel=measure, xlim=(0, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        if classifier:
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        else:
            _frame(axes, np.concatenate([errors for _, errors in lines]), curve.goal)
    return embed(drawn, f"The {measure}, along the stream: {'; '.join(curve.lines)}")


def _frame(axes: Axes, errors: Array, goal: float) -> None:
    """Keep the decades around the goal. Float can fall or climb by hundreds more."""
    shown = np.append(errors[errors > 0], goal)
    curves.log_scale_if_positive(axes, [shown])
    axes.set_ylim(max(shown.min(), goal * 1e-5) / 1.5, min(shown.max(), goal * 1e5) * 1.5)
