"""`advance` hands out each step's ŷ, as it was before that step's update."""

import numpy as np
import pytest

from fixloop.diffing.oracle_engine import OracleLearner
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.errors import InputError

X, Y = np.random.default_rng(0).uniform(size=(2, 12, 2))
THETA = np.linspace(-0.5, 0.9, 17)


@pytest.mark.parametrize("engine", [Learner, OracleLearner])
@pytest.mark.parametrize("precision", ["float", "tight"])
def test_outputs_are_the_predictions_before_each_update(engine, precision):
    loop = Loop.build(layers=[2, 3, 2], batch=3, precision=precision, learning_rate=0.5)
    whole, single = engine(loop, THETA, "basic", 100), engine(loop, THETA)
    outputs = np.empty((4, 3, 2))
    whole.advance(X, Y, 1, outputs=outputs[:1])
    whole.advance(X, Y, 3, outputs=outputs[1:])
    for found, batch in zip(outputs, X.reshape(4, 3, 2), strict=True):
        np.testing.assert_array_equal(found, single.predict(batch))
        single.advance(X, Y, 1)


@pytest.mark.parametrize("engine", [Learner, OracleLearner])
def test_rows_of_steps_not_taken_are_left_alone(engine):
    learner = engine(Loop.build(layers=[2, 2], learning_rate=1e60), THETA[:6], "basic")
    outputs = np.full((9, 1, 2), 7.0)
    learner.advance(X, Y, 9, outputs=outputs)
    assert 0 < learner.steps_done < 9
    assert (outputs == 7).all(axis=(1, 2)).tolist() == [k >= learner.steps_done for k in range(9)]


def test_outputs_of_another_shape_are_refused():
    with pytest.raises(InputError, match=r"shape \(3, 1, 2\)"):
        Learner(Loop.build(layers=[2, 2]), THETA[:6]).advance(X, Y, 3, outputs=np.empty((2, 1, 2)))
