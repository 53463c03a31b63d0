"""Putting the answer, its baselines and its curve at the head of a study's results."""

from dataclasses import replace

from fixloop.studies.advice import tables, wording
from fixloop.studies.advice.baselines import RunCells, affordable_runs
from fixloop.studies.advice.comparison import compare
from fixloop.studies.advice.curve import error_curve
from fixloop.studies.advice.designs import Designs
from fixloop.studies.results import StudyRecord
from fixloop.studies.study import Study

_CURVE_RUNS = 2


def with_advice(results: StudyRecord, study: Study, run: RunCells | None) -> StudyRecord:
    """`results` must hold every run of `study`. Without `run`, no further run is made."""
    designs = Designs(study, results.rows)
    if not designs.candidates:
        return results
    comparison = compare(designs, run)
    reason = (
        "they would take too long, or the formats cannot hold them; sweep learning_rate yourself"
        if run
        else "baselines need the compiled engine, and a report or baselines=True"
    )
    found = (wording.answer(comparison, reason), tables.plain_rates(comparison))
    baselines = [
        row | {"learning_rate": design.baseline_rate}
        for design in comparison.plain
        if design.baseline_rate
        for row in design.runs.values()
    ]
    draws = run and affordable_runs(designs, comparison.chosen) >= _CURVE_RUNS
    return replace(
        results,
        findings=[*filter(None, found), *results.findings],
        baselines=baselines,
        curve=error_curve(comparison) if draws else None,
    )
