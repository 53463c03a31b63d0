"""The house style of plots, and their way into pages and files."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from fixloop.errors import InputError
from fixloop.storage.files import write_file

# Okabe and Ito's palette for colour-blind readers, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ((), (4, 1.5), (1, 1), (5, 1.2, 1, 1.2), (8, 2), (3, 1, 1, 1, 1, 1))
_MARKERS = "osD^vPX*"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' names may hold dollar signs
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "svg.fonttype": "none",
    "svg.hashsalt": "fixloop",  # the same figure gives the same bytes
}


def house_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_STYLE)


class _Figure(Figure):
    """Keeps the house style whenever it is drawn, and shows itself in a notebook."""

    def draw(self, renderer: Any) -> None:
        with house_style():
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return _encoded(self, "png")


@contextmanager
def figure(
    rows: int = 1,
    columns: int = 1,
    size: tuple[float, float] = (6.4, 3.6),
    layout: Any = "constrained",
    **subplots: Any,
) -> Iterator[tuple[Figure, Any]]:
    """Yield a figure, `size` inches large, and its rows × columns axes. Draw within the block."""
    with house_style():
        made = _Figure(figsize=size, layout=layout)
        yield made, made.subplots(rows, columns, squeeze=False, **subplots)


def series(index: int) -> dict[str, Any]:
    """The look of the index-th line of a plot: colour, dashes and marker each tell it apart."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": (0, _DASHES[index % len(_DASHES)]),
        "marker": _MARKERS[index % len(_MARKERS)],
        "markevery": (0.03 * (index % 8), 0.25),
    }


def swatch(index: int) -> Markup:
    """A sample of `series(index)` for a legend in HTML, which wraps where a drawn one cannot."""
    look = series(index)
    marker = MarkerStyle(look["marker"])
    outline: Any = marker.get_path().to_polygons(marker.get_transform())[0]
    return Markup(
        '<svg width="44" height="12" viewBox="-22 -6 44 12" aria-hidden="true">'
        '<path d="M-22 0H22" stroke="{0}" stroke-width="2" stroke-dasharray="{1}"/>'
        '<polygon fill="{0}" points="{2}"/></svg>'
    ).format(
        look["color"],
        " ".join(f"{2 * length:g}" for length in look["linestyle"][1]) or "none",
        " ".join(f"{x:.1f},{y:.1f}" for x, y in outline * (8, -8)),
    )


def log_scale(axes: Axes) -> None:
    """Make the y axis logarithmic. Its own tick labels would need mathtext, which is off."""
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(_Decades(numticks=6))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_locator(NullLocator())


class _Decades(LogLocator):
    """Powers of ten, with steps between them where the axis spans too few."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        self.set_params(subs=(1.0,) if vmax / 30 > vmin else (1.0, 2.0, 5.0))
        return super().tick_values(vmin, vmax)


def embed(drawn: Figure, alt: str, image_format: str = "svg") -> Markup:
    """An <img> that holds the figure, with `alt` for readers who cannot see it."""
    media = {"svg": "svg+xml", "png": "png"}[image_format]
    content = Markup(b64encode(_encoded(drawn, image_format)).decode())
    return Markup('<img alt="{}" src="data:image/{};base64,{}">').format(alt, media, content)


def save(drawn: Figure, path: Path) -> None:
    """Write the figure as PNG, SVG or PDF, by the suffix of `path`."""
    image_format = path.suffix.lower().removeprefix(".")
    if image_format not in ("png", "svg", "pdf"):
        raise InputError(f"{path}: the name of a figure must end in .png, .svg or .pdf")
    write_file(path, _encoded(drawn, image_format))


def _encoded(drawn: Figure, image_format: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"Date": None} if image_format == "svg" else {}
    with house_style(), warnings.catch_warnings():
        if image_format == "svg":  # its text is drawn with the reader's fonts, not with ours
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawn.savefig(buffer, format=image_format, dpi=140, metadata=undated)
    return buffer.getvalue()
