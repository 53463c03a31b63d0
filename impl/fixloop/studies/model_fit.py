"""How a user's trained model does on the first rows of the file, before it learns anything."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.formats.arrays import Floats
from fixloop.studies.data import Data
from fixloop.studies.datapaths import in_plain_float, is_dense_network
from fixloop.studies.labels import Label
from fixloop.studies.loops import NETWORK_KEYS, loop_of
from fixloop.studies.pretraining import pretraining_key
from fixloop.studies.recipe import Recipe

_LEAST_ROWS, _MOST_ROWS = 30, 1000


class Fit(NamedTuple):
    rows: int
    error: float
    guessing_error: float
    best_classes: list[Label]
    """The order that suits the model's answers best. Empty if the file has no labels."""
    best_error: float


def fit_of(recipe: Recipe, loop: Loop, data: Data) -> Fit | None:
    """None unless the study has such a model, and enough rows to tell."""
    is_own = recipe.data.file and isinstance(recipe.theta, tuple) and not recipe.pretraining.steps
    if not is_own or len(data.before) < _LEAST_ROWS:
        return None
    return data.shared(("fit", pretraining_key(recipe, loop, 0)), lambda: _fit(recipe, loop, data))


def _fit(recipe: Recipe, loop: Loop, data: Data) -> Fit:
    """In float, so that no format is blamed on the columns."""
    rows, metric = data.before[:_MOST_ROWS], recipe.data.metric
    network = {key: getattr(loop, key) for key in NETWORK_KEYS} | {"batch": loop.batch}
    in_float = loop_of(network if is_dense_network(loop) else in_plain_float(loop))
    outputs = Learner(in_float, recipe.theta, "basic").predict(rows.x)
    with np.errstate(over="ignore", invalid="ignore"):
        error = float(metric.row_errors(outputs, rows.y).mean())
    best = _best_order(outputs, rows.y, data.classes) if data.classes else ([], error)
    return Fit(len(rows), error, metric.baseline(rows.y), *best)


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
