import numpy as np
import pytest

import fixloop


@pytest.fixture
def draws():
    return np.random.default_rng(0)


@pytest.fixture
def untrained():
    """A run of no steps, whose `predict` is the model's own forward pass."""

    def run(model, inputs, outputs, **settings):
        x, y = np.zeros((1, inputs)), np.eye(1, outputs)
        return fixloop.train(x, y, model=model, steps=0, **settings)

    return run
