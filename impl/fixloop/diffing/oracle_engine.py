"""The oracle as an engine of fixloop: it takes the engine's Loop, and raises InputError."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

from numpy.typing import ArrayLike

from fixloop.diffing.program_learner import ProgramLearner
from fixloop.engine import inputs
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop_compare.learner import ArrayLearner
from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.controllers import laws
from fixloop_oracle.datapaths.table import datapaths
from fixloop_oracle.loop import Loop as OracleLoop


def is_hand_written(loop: Loop) -> bool:
    """Whether the oracle has this learner as code of its own. Else it evaluates the program."""
    path, design = loop.datapath, datapaths().get(loop.datapath.name)
    return (
        path.is_built_in
        and design is not None
        and path.options.keys() <= design.options.keys()
        and loop.loss in design.losses
        and loop.controller.name in laws()
        and loop.variations.keys() <= signature(OracleLoop.build).parameters.keys()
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
        if is_hand_written(loop):
            super().__init__(loop.as_dict(), theta, *logging, **named)
        else:
            self.exact = ProgramLearner(loop, theta, *logging, **named, real=self.real)
            self.without_layers = [it.name for it in loop.program.tensors if it.layer is None]

    def predict(self, x: ArrayLike) -> Floats:
        if isinstance(self.exact, ProgramLearner):
            return self.exact.outputs_for(inputs.as_rows("x", x, self.loop.layers[0]))
        return super().predict(x)

    advance = _refusals_as_input_errors()(ArrayLearner.advance)
    step = _refusals_as_input_errors()(ArrayLearner.step)


class RealLearner(OracleLearner):
    """Real-valued: no casts, and 60 digits."""

    real = True
