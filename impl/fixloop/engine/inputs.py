"""Checks on what is handed to the engine. Generated code checks nothing, so all passes here."""

import functools

from numpy.typing import ArrayLike

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats, as_floats, require_finite
from fixloop.formats.casting import ENGINE_INTEGER, ENGINE_WIDTH
from fixloop.formats.precision import Precision
from fixloop.learners.classification import CROSS_ENTROPY, check_probabilities, one_hot


@functools.lru_cache(maxsize=256)
def long_word(precision: Precision) -> str | None:
    """Why the engine cannot be exact in these formats, if it cannot."""
    for layer in range(len(precision)):
        for role, own in precision[layer].items():
            if own.width > ENGINE_WIDTH or abs(own.integer) > ENGINE_INTEGER:
                return (
                    f"the role {role!r} of layer {layer} is {own}, but the engine is exact only "
                    f"for words up to {ENGINE_WIDTH} bits, with I within ±{ENGINE_INTEGER}"
                )
    return None


def check_words(precision: Precision) -> None:
    if cause := long_word(precision):
        raise InputError(f"precision: {cause}; the oracle has no such limit (--engine oracle)")


def as_rows(name: str, values: ArrayLike, columns: int) -> Floats:
    """One row a sample. A single column may come as a flat array."""
    rows = as_floats(name, values)
    if rows.ndim == 1 and columns == 1:
        rows = rows.reshape(-1, 1)
    if rows.ndim != 2 or rows.shape[1] != columns or not len(rows):
        raise InputError(
            f"{name} has shape {rows.shape}, but `layers` asks for at least one row of {columns}"
        )
    require_finite(name, rows)
    return rows


def as_targets(loop: Loop, y: ArrayLike) -> Floats:
    """One row a sample. A classifier's class numbers become one-hot rows."""
    values, outputs = as_floats("y", y), loop.layers[-1]
    if loop.loss != CROSS_ENTROPY:
        return as_rows("y", values, outputs)
    if values.ndim == 1 or values.shape[1:] == (1,):
        return one_hot(as_rows("y", values, 1).ravel(), outputs)
    rows = as_rows("y", values, outputs)
    check_probabilities(rows)
    return rows


def as_data(loop: Loop, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    inputs, targets = as_rows("x", x, loop.layers[0]), as_targets(loop, y)
    if len(inputs) != len(targets):
        raise InputError(f"x has {len(inputs)} rows, but y has {len(targets)}")
    return inputs, targets


def as_outputs(loop: Loop, outputs: Floats, steps: int) -> Floats:
    """A row a step of the array that is to receive each step's ŷ."""
    shape = (steps, loop.batch, loop.layers[-1])
    if outputs.shape != shape or outputs.dtype != float or not outputs.flags.carray:
        raise InputError(f"outputs must be a writable C-contiguous float64 array of shape {shape}")
    return outputs.reshape(steps, shape[1] * shape[2])


def as_theta(loop: Loop, theta: ArrayLike) -> Floats:
    values = as_floats("theta", theta)
    if values.shape != (loop.parameter_count,):
        raise InputError(
            f"theta has shape {values.shape}, but layers {list(loop.layers)} "
            f"{'with' if loop.bias else 'without'} biases need {loop.parameter_count} values, "
            "flat: layer by layer, W in row order and then b"
        )
    require_finite("theta", values)
    return values
