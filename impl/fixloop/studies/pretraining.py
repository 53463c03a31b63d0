"""The θ that online learning starts from: drawn or given, then trained in float."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from fixloop.engine.inputs import as_theta
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.studies.data import Data, Stream, generator
from fixloop.studies.datapaths import in_plain_float, is_dense_network
from fixloop.studies.drift import Samples
from fixloop.studies.loops import NETWORK_KEYS, loop_of
from fixloop.studies.metrics import Metric
from fixloop.studies.recipe import Recipe

_HALVINGS = 12
_BRIEF_PRODUCTS = 100_000_000
_STACKED_OUTPUTS = 1 << 15

Tick = Callable[[], None] | None


def pretrained_theta(
    recipe: Recipe, loop: Loop, data: Data, seed: int, tick: Tick = None
) -> Floats:
    """The same array for all runs that share data, network, pre-training and seed.

    `tick` is called several times a second, and may raise to end the work.
    """
    key = pretraining_key(recipe, loop, seed)
    return data.shared(key, lambda: _pretrain(recipe, loop, data, seed, tick))


def pretraining_key(recipe: Recipe, loop: Loop, seed: int) -> Hashable:
    network = tuple(getattr(recipe, key) for key in NETWORK_KEYS)
    own_step = None if is_dense_network(loop) else loop.program
    return network, own_step, recipe.theta, recipe.pretraining, seed


def _trainer(recipe: Recipe, loop: Loop) -> tuple[dict[str, Any], int]:
    """The settings and the steps of pre-training."""
    batch, steps = recipe.pretraining.batch, recipe.pretraining.steps
    if is_dense_network(loop):
        return {key: getattr(recipe, key) for key in NETWORK_KEYS} | {"batch": batch}, steps
    return in_plain_float(loop), max(steps, steps * batch // loop.batch)


def _pretrain(recipe: Recipe, loop: Loop, data: Data, seed: int, tick: Tick) -> Floats:
    theta = _first_theta(loop, recipe.theta, data, seed)
    if recipe.pretraining.steps:
        rows = data.pretraining
        # A file's rows come in order of time, and a batch of neighbours is a poor sample.
        shuffled = rows[generator(seed, Stream.SHUFFLE).permutation(len(rows))]
        theta = _trained(recipe, loop, theta, shuffled, tick)
    theta.flags.writeable = False
    return theta


def _first_theta(loop: Loop, start: tuple[float, ...] | str, data: Data, seed: int) -> Floats:
    if start == "teacher" and data.teacher:
        parts = [(w.ravel(), b) if loop.bias else (w.ravel(),) for w, b in data.teacher.layers]
        return np.concatenate([values for part in parts for values in part])
    if start == "random":
        return starting_theta(loop, generator(seed, Stream.THETA))
    return as_theta(loop, start)


def _trained(recipe: Recipe, loop: Loop, theta: Floats, rows: Samples, tick: Tick) -> Floats:
    """Plain SGD. Without a given rate, halve a guess until training does not blow up."""
    (keys, steps), given_rate = _trainer(recipe, loop), recipe.pretraining.learning_rate
    metric = recipe.data.metric
    (first_error,) = mean_errors([Learner(loop_of(keys), theta, figures=False)], rows, metric)
    allowed = max(first_error, metric.baseline(rows.y) if recipe.data.classes else rows.y.var())
    rates = [given_rate] if given_rate else _guesses(loop_of(keys), rows)
    for rate in rates:
        learner = Learner(loop_of(keys | {"learning_rate": rate}), theta, figures=False)
        _advance(learner, rows, steps, tick)
        if not learner.stopped and mean_errors([learner], rows, metric)[0] <= allowed:
            return learner.theta
    raise InputError(
        f"pre-training diverged at the rate {rates[-1]:.3g}; lower pretraining.learning_rate, "
        "or scale the data"
    )


def _advance(learner: Learner, rows: Samples, steps: int, tick: Tick) -> None:
    while learner.steps_done < steps and not learner.stopped:
        some = min(steps - learner.steps_done, brief_steps(learner.loop))
        learner.take(learner.work(rows.x, rows.y, some, None), (), 0)
        if tick:
            tick()


def brief_steps(loop: Loop) -> int:
    """The steps that the engine takes in roughly a tenth of a second."""
    return max(1, _BRIEF_PRODUCTS // ((loop.batch + 8) * (loop.parameter_count + 64)))


def _guesses(loop: Loop, rows: Samples) -> list[float]:
    """Powers of two, from one that is safely stable for a single layer."""
    with np.errstate(over="ignore"):
        curvature = min(loop.loss_factor * (np.square(rows.x).sum(axis=1).mean() + 1), 1e300)
    first = int(np.ceil(np.log2(2 * curvature)))
    return [2.0**-exponent for exponent in range(first, first + _HALVINGS)]


def mean_errors(learners: Sequence[Any], rows: Samples, metric: Metric) -> list[float]:
    """The error of VERDICT-1, for each of some learners of one program in the same formats."""
    errors, most = list[float](), max(_STACKED_OUTPUTS // rows.y.size, 1)
    for start in range(0, len(learners), most):
        first, *others = learners[start : start + most]
        outputs = first.predict_beside(others, rows.x) if others else first.predict(rows.x)[None]
        with np.errstate(over="ignore", invalid="ignore"):
            errors += (metric.row_errors(outputs, rows.y).sum(axis=1) / len(rows)).tolist()
    return errors
