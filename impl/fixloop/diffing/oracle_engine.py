"""The oracle as an engine of fixloop: it takes the engine's Loop, and raises InputError."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import ArrayLike

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop_compare.learner import ArrayLearner
from fixloop_compare.table import StepTable, default_table
from fixloop_oracle.arithmetic import Refusal


def table_of(loop: Loop) -> StepTable:
    """The table of the loop's step. The entries of its tensors hold the loop's own formats."""
    return default_table(
        [loop.precision[n] for n in range(len(loop.precision))], loop.controller.name
    )


@contextmanager
def _refusals_as_input_errors() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise InputError(f"oracle: {refusal}") from None


class OracleLearner(ArrayLearner):
    """Bit-exact at any word length."""

    @_refusals_as_input_errors()
    def __init__(self, loop: Loop, theta: ArrayLike, *logging: Any, **named: Any) -> None:
        self.loop = loop
        super().__init__(loop.as_dict(), theta, *logging, **named)

    advance = _refusals_as_input_errors()(ArrayLearner.advance)
    step = _refusals_as_input_errors()(ArrayLearner.step)


class RealLearner(OracleLearner):
    """Real-valued: no casts, and 60 digits."""

    real = True
