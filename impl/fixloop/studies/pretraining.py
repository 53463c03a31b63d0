"""The θ that online learning starts from: drawn or given, then trained in float."""

from collections.abc import Callable, Hashable

import numpy as np

from fixloop.engine.inputs import as_theta
from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.studies.data import Data, Stream, generator
from fixloop.studies.drift import Samples
from fixloop.studies.recipe import Pretraining, Recipe

_HALVINGS = 12
_BRIEF_PRODUCTS = 100_000_000

Tick = Callable[[], None] | None


def pretrained_theta(recipe: Recipe, data: Data, seed: int, tick: Tick = None) -> Floats:
    """The same array for all runs that share data, model, pre-training and seed.

    `tick` is called several times a second, and may raise to end the work.
    """
    return data.shared(pretraining_key(recipe, seed), lambda: _pretrain(recipe, data, seed, tick))


def pretraining_key(recipe: Recipe, seed: int) -> Hashable:
    return recipe.layers, recipe.bias, recipe.loss, recipe.theta, recipe.pretraining, seed


def _pretrain(recipe: Recipe, data: Data, seed: int, tick: Tick) -> Floats:
    settings = recipe.pretraining
    loop = Loop.build(
        layers=recipe.layers, bias=recipe.bias, loss=recipe.loss, batch=settings.batch
    )
    theta = _first_theta(loop, recipe.theta, data, seed)
    if settings.steps:
        rows = data.pretraining
        # A file's rows come in order of time, and a batch of neighbours is a poor sample.
        shuffled = rows[generator(seed, Stream.SHUFFLE).permutation(len(rows))]
        theta = _trained(loop, theta, shuffled, settings, tick)
    theta.flags.writeable = False
    return theta


def _first_theta(loop: Loop, start: tuple[float, ...] | str, data: Data, seed: int) -> Floats:
    if start == "teacher" and data.teacher:
        parts = [(w.ravel(), b) if loop.bias else (w.ravel(),) for w, b in data.teacher.layers]
        return np.concatenate([values for part in parts for values in part])
    if start == "random":
        return starting_theta(loop, generator(seed, Stream.THETA))
    return as_theta(loop, start)


def _trained(loop: Loop, theta: Floats, rows: Samples, settings: Pretraining, tick: Tick) -> Floats:
    """Plain SGD. Without a given rate, halve a guess until training does not blow up."""
    first_error = mean_error(Learner(loop, theta), rows)
    rates = [settings.learning_rate] if settings.learning_rate else _guesses(loop, rows)
    for rate in rates:
        learner = Learner(Loop.build(**{**loop.as_dict(), "learning_rate": rate}), theta, "basic")
        _advance(learner, rows, settings.steps, tick)
        if not learner.stopped and mean_error(learner, rows) <= max(first_error, rows.y.var()):
            return learner.theta
    raise InputError(
        f"pre-training diverged at the rate {rates[-1]:.3g}; lower pretraining.learning_rate, "
        "or scale the data"
    )


def _advance(learner: Learner, rows: Samples, steps: int, tick: Tick) -> None:
    learner.log_every = MAX_STEPS
    while learner.steps_done < steps and not learner.stopped:
        learner.advance(rows.x, rows.y, min(steps - learner.steps_done, brief_steps(learner.loop)))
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


def mean_error(learner: Learner, rows: Samples) -> float:
    """The error of VERDICT-1."""
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.square(learner.predict(rows.x) - rows.y).mean())
