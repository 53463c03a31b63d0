"""The error along the stream of the recommended design, its counterpart and the frozen model."""

import numpy as np

from fixloop.studies.advice.comparison import Comparison
from fixloop.studies.advice.ranking import Case, Design
from fixloop.studies.grouping import caption
from fixloop.studies.plan import Plan
from fixloop.studies.results import Curve
from fixloop.studies.scoring import Scores
from fixloop.studies.trials import Trials

FROZEN = "frozen model"
_POINTS = 80


def error_curve(comparison: Comparison) -> Curve | None:
    """Repeats up to two runs, as a sweep keeps no scores."""
    designs = comparison.designs
    shown = [design for design in (comparison.chosen, comparison.counterpart) if design]
    if (case := _middle_case(shown)) is None:
        return None
    plans = [designs.cell(it.runs[case], it.baseline_rate).plan() for it in shown]
    trials = [Trials(plan).run()[0] for plan in plans]
    lines = {}
    for design, plan, trial in zip(shown, plans, trials, strict=True):
        lines[designs.name(design)] = _points(trial.scores, plan)
    lines[FROZEN] = _points(trials[0].frozen_scores, plans[0])
    first = plans[0]
    unit = first.variance if first.recipe.data.classes else 1
    where = caption([*designs.conditions, "seed"], case)
    return Curve(where, lines, first.target * unit, [it / first.steps for it in first.drift_steps])


def _middle_case(shown: list[Design]) -> Case | None:
    """Where the first design has its median error: neither its luckiest case nor its worst."""
    first = shown[0]
    made = [
        case
        for case in first.runs
        if all(design.runs.get(case, {}).get("verdict") for design in shown)
    ]
    ranked = sorted(made, key=lambda case: first.within([case]).log_error)
    return ranked[len(ranked) // 2] if ranked else None


def _points(scores: Scores, plan: Plan) -> list[list[float]]:
    """The share of the stream gone by, and the error there. A run that stopped ends early."""
    edges, count = scores.edges, len(scores.windows)
    even = np.linspace(0, count, min(_POINTS, count), endpoint=False).astype(int)
    starts = np.union1d(even, edges.searchsorted(plan.drift_steps)).astype(int)
    bounds = edges[[*starts, count]]
    with np.errstate(over="ignore"):
        errors = np.add.reduceat(scores.windows * np.diff(edges), starts) / np.diff(bounds)
        errors /= 1 if plan.recipe.data.classes else plan.variance
    points = np.column_stack([(bounds[:-1] + bounds[1:]) / 2 / plan.steps, errors])
    return list(points[np.isfinite(errors)].tolist())
