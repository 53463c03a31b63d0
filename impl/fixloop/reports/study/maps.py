"""Drawing a panel of the stability map: by verdict, and by the share of seeds that recover."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from fixloop.reports.figures import figure
from fixloop.reports.study.stability import Panel, limit_segments
from fixloop.reports.study.verdict_styles import VERDICT_STYLES
from fixloop.studies.axes import label
from fixloop.studies.grouping import is_numeric, spread
from fixloop.studies.run_group import Share

_MOST_TICKS = 6
_MOST_SHARES = 6
_PLOT_POINTS = 220
_SHARE_COLOURS = colormaps["cividis"].reversed()  # even in lightness, so it reads in grey too
_LIMIT: dict[str, Any] = {"color": "black", "linewidth": 1.8}


def draw_verdicts(panel: Panel) -> Figure:
    verdicts = [run_group.verdict for run_group in panel.cells.values()]
    colours = {verdict: to_rgb(style.colour) for verdict, style in VERDICT_STYLES.items()}
    with _map(panel, [colours[verdict] for verdict in verdicts]) as (drawn, axes, key):
        size = min(7, 0.52 * _PLOT_POINTS / max(len(panel.rows), len(panel.columns)))
        places = np.array(list(panel.cells))
        for verdict in (verdict for verdict in VERDICT_STYLES if verdict in verdicts):
            rows, columns = places[np.equal(verdicts, verdict)].T
            marks: dict[str, Any] = {
                "marker": VERDICT_STYLES[verdict].marker,
                "ls": "",
                "color": "#333333",
            }
            if verdict != "recovered":  # left blank, so that failures stand out without colour
                axes.plot(columns, rows, markersize=size, markeredgewidth=size / 5, **marks)
            mark = Line2D([], [], visible=verdict != "recovered", **marks)
            key[verdict] = (Patch(color=colours[verdict]), mark)
    return drawn


def draw_shares(panel: Panel) -> Figure:
    shares = [run_group.recovered for run_group in panel.cells.values()]
    colours = _SHARE_COLOURS([share.hits / share.total for share in shares])[:, :3]
    with _map(panel, colours) as (drawn, axes, key):
        for share in _keyed_shares(shares):
            key[str(share)] = Patch(color=_SHARE_COLOURS(share.hits / share.total))
        if len(panel.columns) <= 8 and len(panel.rows) <= 12:
            for (row, column), share in zip(panel.cells, shares, strict=True):
                ink = "white" if 2 * share.hits > share.total else "black"
                text = f"{share.hits}/{share.total}"
                axes.text(column, row, text, color=ink, ha="center", va="center", fontsize=7)
    return drawn


def _keyed_shares(shares: list[Share]) -> list[Share]:
    """The shares that occur, or an even spread of them."""
    distinct = sorted(set(shares), key=lambda share: (-share.hits / share.total, share.total))
    return spread(distinct, _MOST_SHARES)


@contextmanager
def _map(panel: Panel, colours: Any) -> Iterator[tuple[Figure, Axes, dict[str, Any]]]:
    """Yield a map with its cells coloured, and a legend for the block to fill."""
    names = not (is_numeric(panel.columns) and is_numeric(panel.rows))
    # Automatic layout doubles the cost, so only names, which can be long, get it.
    margins = None if names else {"left": 0.17, "right": 0.96, "top": 0.89, "bottom": 0.27}
    layout = "constrained" if names else None
    with figure(size=(4.3, 4.7), layout=layout, gridspec_kw=margins) as (drawn, grid):
        axes, key = grid[0, 0], dict[str, Any]()
        origin = "lower" if is_numeric(panel.rows) else "upper"
        image = panel.grid(colours, empty=(1.0, 1.0, 1.0))
        axes.imshow(image, origin=origin, aspect="auto", interpolation="nearest")
        _label(axes, panel)
        yield drawn, axes, key
        if segments := limit_segments(panel):
            halo = [withStroke(linewidth=3.4, foreground="white")]
            axes.add_collection(LineCollection(segments, path_effects=halo, zorder=3, **_LIMIT))
            axes.add_collection(LineCollection(segments, capstyle="projecting", zorder=4, **_LIMIT))
            key["ηλ = 2"] = Line2D([], [], **_LIMIT)
        place: Any = "outside lower center" if names else "lower center"
        drawn.legend(
            key.values(), key, loc=place, ncols=3, handlelength=1.4, columnspacing=0.9, fontsize=8.5
        )


def _label(axes: Axes, panel: Panel) -> None:
    axes.grid(False)
    axes.set(xlabel=panel.x, ylabel=panel.y)
    axes.set_title(fill(panel.title, 44), y=1, fontsize=9)
    slanted: dict[str, Any] = {} if is_numeric(panel.columns) else {"rotation": 30, "ha": "right"}
    axes.set_xticks(*_ticks(panel.columns), **slanted)
    axes.set_yticks(*_ticks(panel.rows))


def _ticks(values: list[Any]) -> tuple[list[int], list[str]]:
    most = _MOST_TICKS if is_numeric(values) else 24
    stride = max(ceil((len(values) - 1) / (most - 1)), 1)
    places = list(range(0, len(values), stride))
    return places, [_wrapped(label(values[place], digits=3)) for place in places]


def _wrapped(name: str) -> str:
    """Names such as dynamic_global_throttle break best after an underscore."""
    return fill(name.replace("_", "_ "), 20, max_lines=4).replace("_ ", "_")
