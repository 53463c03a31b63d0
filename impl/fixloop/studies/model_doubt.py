"""Whether a user's trained model suits the first rows of the file, before it learns anything.

Columns in the wrong order or units, and classes in the wrong order, still give a run and a verdict.
"""

import json

from fixloop.studies.plan import Plan

_AS_GUESSING = 0.9  # of the error of guessing
_LEAST_GAIN = 0.1  # in accuracy, for another order of the classes to be worth naming
_CHECK_COLUMNS = "check the order and units of data.inputs"


def model_doubt(plan: Plan, recovered: bool) -> str | None:
    """A sentence without its full stop, if there is reason to doubt the study's settings."""
    recipe, fit = plan.recipe, plan.model_fit
    if fit is None:
        return None
    start = f"On the file's first {fit.rows:,} rows the model has {_figure(plan, fit.error)}"
    if fit.best_classes and fit.best_error < min(fit.error / 2, fit.error - _LEAST_GAIN):
        order = json.dumps(fit.best_classes, ensure_ascii=False)
        return f"{start}, but {_figure(plan, fit.best_error)} with data.classes = {order}"
    if fit.error >= _AS_GUESSING * fit.guessing_error > 0:
        return f"{start}, which is little or no better than guessing; {_CHECK_COLUMNS}"
    if not recovered and fit.error >= plan.target * plan.variance:
        goal = "accuracy_target" if recipe.data.classes else "error_target"
        return (
            f"{start}, so it misses the goal before it learns; if you expected better, "
            f"{_CHECK_COLUMNS}, and otherwise set {goal} to what you need"
        )
    return None


def _figure(plan: Plan, error: float) -> str:
    if plan.recipe.data.classes:
        return f"{max(1 - error, 0):.1%} accuracy"
    return f"an error of {error / plan.variance:.3g}"
