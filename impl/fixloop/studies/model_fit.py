"""Whether a user's trained model suits the first rows of the file, before it learns anything.

Columns in the wrong order or units, and classes in the wrong order, still give a run and a verdict.
"""

import json
from collections import Counter
from typing import NamedTuple

import numpy as np

from fixloop.engine.learner import Learner
from fixloop.formats.arrays import Floats
from fixloop.studies.datapaths import in_plain_float, is_dense_network
from fixloop.studies.labels import Label
from fixloop.studies.loops import NETWORK_KEYS, loop_of
from fixloop.studies.plan import Plan
from fixloop.studies.pretraining import pretraining_key

_LEAST_ROWS, _MOST_ROWS = 30, 1000
_AS_GUESSING = 0.9  # of the error of guessing
_LEAST_GAIN = 0.1  # in accuracy, for another order of the classes to be worth naming
_CHECK_COLUMNS = "check the order and units of data.inputs"


class Fit(NamedTuple):
    rows: int
    error: float
    guessing_error: float
    best_classes: list[Label]
    """The order that suits the model's answers best. Empty if the file has no labels."""
    best_error: float


def model_doubt(plan: Plan, recovered: bool) -> str | None:
    """A sentence without its full stop, if there is reason to doubt the study's settings."""
    recipe = plan.recipe
    is_own = recipe.data.file and isinstance(recipe.theta, tuple) and not recipe.pretraining.steps
    if not is_own or len(plan.data.before) < _LEAST_ROWS:
        return None
    key = "fit", pretraining_key(recipe, plan.loop, 0)
    fit = plan.data.shared(key, lambda: _fit(plan))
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


def _fit(plan: Plan) -> Fit:
    """In float, so that no format is blamed on the columns."""
    rows = plan.data.before[:_MOST_ROWS]
    network = {key: getattr(plan.loop, key) for key in NETWORK_KEYS} | {"batch": plan.loop.batch}
    loop = loop_of(network if is_dense_network(plan.loop) else in_plain_float(plan.loop))
    outputs = Learner(loop, plan.theta, "basic").predict(rows.x)
    with np.errstate(over="ignore", invalid="ignore"):
        error = float(plan.metric.row_errors(outputs, rows.y).mean())
    best = _best_order(outputs, rows.y, plan.data.classes) if plan.data.classes else ([], error)
    return Fit(len(rows), error, plan.metric.baseline(rows.y), *best)


def _best_order(
    outputs: Floats, targets: Floats, classes: tuple[Label, ...]
) -> tuple[list[Label], float]:
    """Pairs outputs with classes, the commonest pair first, and gives that order's error."""
    pairs = Counter(zip(outputs.argmax(1).tolist(), targets.argmax(1).tolist(), strict=True))
    class_of: dict[int, int] = {}
    for (output, truth), _ in pairs.most_common():
        if output not in class_of and truth not in class_of.values():
            class_of[output] = truth
    unpaired = iter(sorted(set(range(len(classes))) - set(class_of.values())))
    order = [class_of[it] if it in class_of else next(unpaired) for it in range(len(classes))]
    right = sum(pairs[pair] for pair in enumerate(order))
    return [classes[it] for it in order], 1 - right / len(outputs)
