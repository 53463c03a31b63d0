"""What a person sees of a run, all made from the fields of its run.json."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fixloop.feedback.criteria import NORM_RATIOS
from fixloop.feedback.fits import OVERSHOOT
from fixloop.reports.figures import embed, figure, log_scale, save, series
from fixloop.reports.pages import REPORT, as_figure, write_page
from fixloop.reports.tables import Table

Record = Mapping[str, Any]

METHOD_NAMES = {"v6": "V6", "ridge": "Ridge", "context_probes": "Context probes"}
_EDGE_FIGURES = {"eigenvalue": "whitened eigenvalue", "ridge": "chosen ridge"}
_CONDITIONS = {"finite": "audits finite", "forward_unchanged": "forward state unchanged"}


def title(run: Record) -> str:
    origin = "reconstructed" if run["method"] == "v6" else "fixloop's own method, not V6"
    named = f"{METHOD_NAMES[run['method']]} ({origin}), {run['batchnorm']} BatchNorm"
    return f"{'Demo, no gate result: ' if run['demo'] else ''}{named}, seed {run['seed']}"


def outcome(run: Record) -> str:
    if run["demo"]:
        return "No gate result: this demonstration ran a small network on generated images."
    if run["passed"]:
        return "Capture gate passed: all five criteria are met."
    faults = [f"{one['name']} not met" for one in run["criteria"] if not one["met"]]
    faults += [] if run["finite"] else ["an audit is not finite"]
    faults += [] if run["forward_unchanged"] else ["the forward state changed"]
    return f"Capture gate FAILED: {'; '.join(faults)}."


def criteria_table(run: Record) -> Table:
    """The numbered criteria, then the two conditions that every run must also meet."""
    rows = [
        [number, one["name"], one["measured"], one["required"], _yes_no(one["met"])]
        for number, one in enumerate(run["criteria"], 1)
    ]
    for key, name in _CONDITIONS.items():
        rows.append(["", name, _yes_no(run[key]), "yes", _yes_no(run[key])])
    return Table("Criteria", ["", "criterion", "measured", "required", "met"], rows)


def layer_table(run: Record) -> Table:
    key, final = _edge_figure(run), run["final"]
    edges = [(f"edge {edge['edge']}", edge[key]) for edge in run["edges"]] + [("readout", None)]
    columns = zip(
        edges, run["fixed"]["cosines"], final["cosines"], final["norm_ratios"], strict=True
    )
    rows = [
        [field, name, f"{fixed:.3f}", f"{cosine:.3f}", as_figure(ratio), as_figure(value)]
        for field, ((name, value), fixed, cosine, ratio) in enumerate(columns)
    ]
    header = ["field", "taught by", "fixed HFA cosine", "cosine", "norm ratio", _EDGE_FIGURES[key]]
    return Table("By field", header, rows)


def layer_plot(run: Record) -> Figure:
    key, method = _edge_figure(run), METHOD_NAMES[run["method"]]
    with figure(3, 1, size=(7.2, 7.2), sharex=True) as (drawn, axes):
        cosines, ratios, edges = axes[:, 0]
        drawn.suptitle(title(run), fontsize=10)
        for index, (label, audit) in enumerate(
            [(method, run["final"]), ("fixed HFA", run["fixed"])]
        ):
            cosines.plot(audit["cosines"], label=label, **marked(index))
            ratios.plot(audit["norm_ratios"], **marked(index))
        label_cosines(cosines, len(run["final"]["cosines"]))
        ratios.axhspan(*NORM_RATIOS, color="0.92", zorder=0, label="allowed")
        ratios.set(ylabel="feedback norm / forward norm")
        edges.plot([edge[key] for edge in run["edges"]], **marked(0))
        edges.set(ylabel=_EDGE_FIGURES[key], xlabel="field (0 is nearest the input)")
        if key == "eigenvalue":
            edges.axhline(OVERSHOOT, color="0.3", linestyle=":", label=f"V6's limit, {OVERSHOOT}")
            edges.legend()
        for panel in (ratios, edges):
            log_scale(panel)
        cosines.legend(loc="upper center")
        ratios.legend()
    return drawn


def marked(index: int) -> dict[str, Any]:
    """A line with a marker at every field."""
    return {**series(index), "markevery": 1}


def label_cosines(panel: Axes, fields: int) -> None:
    panel.axvspan(-0.5, fields // 3 - 0.5, color="0.92", zorder=0)
    panel.text(-0.3, 0.97, "early third", va="top", transform=panel.get_xaxis_transform())
    panel.set(ylabel="cosine with −∂L/∂h", xticks=range(fields), xlim=(-0.5, fields - 0.5))


def write_report(folder: Path, run: Record) -> None:
    """Write the page, with its plot beside it."""
    plot = layer_plot(run)
    save(plot, folder / "layers.png")
    write_page(
        folder / REPORT,
        "fixloop.feedback",
        title=title(run),
        run=run,
        outcome=outcome(run),
        criteria=criteria_table(run),
        layers=layer_table(run),
        plot=embed(
            plot, "Cosine, norm ratio and the fit's own figure at each field, as tabled below"
        ),
    )


def _edge_figure(run: Record) -> str:
    return next(key for key in _EDGE_FIGURES if key in run["edges"][0])


def _yes_no(holds: bool) -> str:
    return "yes" if holds else "NO"
