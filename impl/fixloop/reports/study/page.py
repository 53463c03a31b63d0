"""report.html: the answer and the other findings, then the matrix, the maps and the overlays."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from fixloop.formats.precision import PRESETS
from fixloop.reports.figures import embed, figure, swatch
from fixloop.reports.pages import load_template, write_page
from fixloop.reports.study import maps, matrix, overlays, stream_table
from fixloop.reports.study.answer_plot import draw_answer
from fixloop.reports.study.stability import StabilityMap, mapped_pairs, stability_map
from fixloop.reports.study.verdict_styles import VERDICT_STYLES
from fixloop.storage.files import to_json
from fixloop.storage.writing import Log, library_versions
from fixloop.studies.results import ANSWER, StudyRecord
from fixloop.studies.run_group import classifies

_PACKAGE = "fixloop.reports.study"


@dataclass(frozen=True)
class _DrawnMap:
    map: StabilityMap
    verdicts: list[Markup]
    shares: list[Markup]


def prepare() -> None:
    """Do now what is slow only the first time: compiling the template and loading the fonts."""
    load_template(_PACKAGE)
    with figure(size=(1, 1), layout=None) as (drawn, _):
        embed(drawn, "", "png")


def write_report(
    results: StudyRecord,
    path: Path,
    curves: Mapping[str, Log] | None = None,
    side_by_side: overlays.Map = map,
) -> None:
    """`curves` may hold the CURVE_FIELDS of some runs, whose logs are then not read."""
    settings = overlays.settings_with_logs(results)
    drawn = overlays.overlays(results, settings, curves or {}, side_by_side)
    study = to_json(results.settings, indent=True).decode()
    classifiers = any(map(classifies, results.rows))
    write_page(
        path,
        _PACKAGE,
        title=results.title,
        results=results,
        answer=next((it for it in results.findings if it.question == ANSWER), None),
        answer_plot=results.curve and draw_answer(results.curve, classifiers),
        styles=VERDICT_STYLES,
        constant_scales=matrix.constant_runs(results.rows),
        failed=[row for row in results.rows if not row.get("verdict")],
        matrices=matrix.matrices(results),
        totals=matrix.totals(results),
        classifiers=classifiers,
        stream_header=stream_table.HEADER,
        streams=stream_table.lines(results),
        maps=[_drawn(stability_map(results, *pair)) for pair in mapped_pairs(results)],
        settings=settings,
        overlays=drawn,
        marks_drift=any(trace.drift_steps for overlay in drawn for trace in overlay.traces),
        presets={name: formats for name, formats in PRESETS.items() if f'"{name}"' in study},
        swatch=swatch,
        study=study,
        versions=library_versions(),
    )


def _drawn(stability: StabilityMap) -> _DrawnMap:
    verdicts, shares = [], []
    for panel in stability.panels:
        where = ", ".join(filter(None, (f"{panel.y} against {panel.x}", panel.title)))
        kind = "svg" if len(panel.cells) <= matrix.MOST_CELLS else "png"  # whichever is smaller
        verdicts.append(embed(maps.draw_verdicts(panel), f"Verdicts by {where}", kind))
        if stability.has_shares:
            shares.append(embed(maps.draw_shares(panel), f"Share recovered by {where}", kind))
    return _DrawnMap(stability, verdicts, shares)
