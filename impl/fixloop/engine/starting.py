"""Starting parameters, for a run that is given none."""

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats


def starting_theta(loop: Loop, seed: int | np.random.Generator) -> Floats:
    """Glorot-uniform weights and zero biases."""
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r:.60}") from None
    theta = np.zeros(loop.parameter_count)
    for weight, _ in loop.unpack(theta):
        limit = np.sqrt(6 / sum(weight.shape))
        weight[:] = generator.uniform(-limit, limit, weight.shape)
    return theta
