"""A run of any datapath on the oracle's exact evaluator, with the ways of the oracle's Learner.

The figures of its log are those that the engine traces onto the program, evaluated exactly.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fixloop.diffing.exact_program import ExactProgram
from fixloop.engine import inputs
from fixloop.engine.figures import limit_names, with_figures
from fixloop.engine.hessian import check_hessian
from fixloop.engine.learner import forward_pass
from fixloop.engine.logs import format_of_log
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.formats.roles import is_format
from fixloop.learners.controllers.custom import CustomSettings
from fixloop.learners.controllers.law import Start
from fixloop.program.program import Program
from fixloop_compare.table import Opened
from fixloop_oracle.arithmetic import BINARY64, Vector
from fixloop_oracle.datapath import batch_rows
from fixloop_oracle.formats import Fixed, parse_format
from fixloop_oracle.loop import Loop as OracleLoop
from fixloop_oracle.program.elements import binary64
from fixloop_oracle.program.evaluation import Evaluation

# Stands for no cast: it holds every binary64 number, with 60 digits more below the least.
_REAL_WORD = "ap_fixed<2300,1026,AP_RND_CONV,AP_SAT>"
_GROUPS = ("theta", "previous_theta", "previous_gradient", "controller", "datapath")


class ProgramLearner:
    """With `real`, no role rounds. A format that the datapath spells out is a part of its math."""

    def __init__(
        self,
        loop: Loop,
        theta: ArrayLike,
        log: str = "full",
        log_every: int = 1,
        hessian_every: int = 0,
        *,
        real: bool = False,
    ) -> None:
        if isinstance(loop.controller, CustomSettings):
            raise InputError("oracle: a controller written in Python runs only on the engine")
        if hessian_every:
            check_hessian(loop, "hessian_every")
            raise InputError("oracle: it has no Hessian for this learner; set hessian_every = 0")
        self._loop, self._real, self._settings = loop, real, loop.controller
        self.log, self.log_every, self.hessian_every = log, log_every, 0
        self.loop = OracleLoop.build(
            layers=loop.layers, bias=loop.bias, batch=loop.batch, learning_rate=1
        )
        """Only the network's sizes."""
        self._program = with_figures(loop.program, log == "full", loop.has_floating_role)
        start = inputs.as_theta(loop, theta).tolist()
        self._run = self._started(start)
        # A controller's defaults come from θ after its cast.
        weights = [weight for weight, _ in loop.unpack(np.array(self.theta, float))]
        self._settings = loop.controller.resolved(Start(loop.rate, weights))
        self._run = self._started(start)
        self.steps_done, self.stopped = 0, False
        self.overflows = {name: [0] * len(loop.precision) for name in self._program.counters}

    def _started(self, theta: list[float]) -> ExactProgram:
        run = self._exact(self._program)
        run.start_from(run.states_in("theta"), theta)
        return run

    def _exact(self, program: Program) -> ExactProgram:
        formats = [
            _REAL_WORD if self._real and not is_format(word.role) else str(format)
            for word, format in zip(program.words, self._loop.formats_for(program), strict=True)
        ]
        settings = self._settings.as_inputs
        settings |= self._loop.numbers | dict(_pressure_limits(formats))
        return ExactProgram(program, formats, settings, self._loop.seed)

    def _group(self, name: str) -> Vector:
        return self._run.read(self._run.states_in(name))

    @property
    def theta(self) -> Vector:
        return self._group("theta")

    @property
    def controller(self) -> dict[str, Any]:
        return self._settings.model_dump(exclude_none=True)

    @property
    def lost_updates(self) -> int:
        return int(self._group("totals")[0])

    @property
    def state(self) -> dict[str, Any]:
        scalars = {"step": self.steps_done, "instability": sum(self._group("instability"))}
        return {group: self._group(group) for group in _GROUPS} | scalars

    @state.setter
    def state(self, given: Mapping[str, Any]) -> None:
        run = self._run
        for group in (*_GROUPS, "instability"):
            run.write(run.states_in(group), np.ravel(given[group]).tolist())
        changes = zip(self.theta, self._group("previous_theta"), strict=False)
        sizes = BINARY64.numbers([new - old for new, old in changes])
        run.write(run.states_in("movement"), [BINARY64.total([it * it for it in sizes])])
        self.steps_done, self.stopped = int(given["step"]), False

    def step(self, x: ArrayLike, y: ArrayLike) -> Opened | None:
        if (found := self._take(*inputs.as_data(self._loop, x, y), 0)) is None:
            return None
        opened: Opened = {"log": self._record(found)}
        for tensor in self._program.tensors:
            values = np.array(found.values[tensor.node], object)
            value = values.reshape(self._program.shape_of(tensor)).tolist()
            if tensor.layer is None:
                opened[tensor.name] = value
            else:
                layers = opened.setdefault(tensor.name, [None] * len(self._loop.precision))
                layers[tensor.layer] = value
        return opened

    def advance(
        self, x: Floats, y: Floats, steps: int, first_row: int | None = None, outputs: Any = None
    ) -> dict[str, list[Any]]:
        batch, log = self._loop.batch, dict[str, list[Any]]()
        x, y = inputs.as_data(self._loop, x, y)
        first_row = self.steps_done * batch if first_row is None else first_row
        for taken in range(steps):
            if (found := self._take(x, y, first_row + taken * batch)) is None:
                break
            if outputs is not None:
                outputs[taken] = found.values[self._program.marks["output"][0]]
            if (self.steps_done - 1) % self.log_every == 0:
                for name, value in self._record(found).items():
                    log.setdefault(name, []).append(value)
        return log

    def outputs_for(self, x: Floats) -> Floats:
        """As the engine's `predict`: a batch at a time, with NaN for one that is void."""
        forward, sources = forward_pass(self._loop.program)
        run, batch = self._exact(forward), self._loop.batch
        for node, source in zip(forward.states, sources, strict=True):
            run.state[node] = self._run.state[self._program.states[source]]
        outputs = np.full((-(-len(x) // batch), batch, self._loop.layers[-1]), np.nan)
        for number, output in enumerate(outputs):
            rows = x[batch_rows(number * batch, batch, len(x))].tolist()
            if found := run.evaluate(rows, rows, self.steps_done + number):
                output[:] = found.values[forward.marks["output"][0]]
                run.state = found.state
        return outputs.reshape(-1, self._loop.layers[-1])[: len(x)]

    def _take(self, x: Floats, y: Floats, first_row: int) -> Evaluation | None:
        if self.stopped:
            return None
        rows = batch_rows(first_row, self._loop.batch, len(x))
        found = self._run.evaluate(x[rows].tolist(), y[rows].tolist(), self.steps_done)
        self.stopped = found is None
        if found:
            self._run.state, self.steps_done = found.state, self.steps_done + 1
            for node, counter, layer in self._program.counted:
                self.overflows[counter][layer] += found.overflows[node]
        return found

    def _record(self, found: Evaluation) -> dict[str, Any]:
        format, counts = format_of_log(self._program), dict.fromkeys(self._program.slots, 0)
        for node, counter, layer in self._program.counted:
            counts[counter, layer] += found.overflows[node]
        recording, table = format.recording((), 0, 1, 1), format.new_table(1)
        recording.write_first_row(
            lambda node: np.array([binary64(it) for it in chain(*found.values[node])]),
            list(counts.values()),
        )
        format.finish(recording.rows, table)
        return {name: _with_nulls(it[0].tolist()) for name, it in format.columns(table).items()}


def _pressure_limits(formats: Sequence[str]) -> Iterator[tuple[str, float]]:
    """LOG-3, as the settings that the figures read."""
    for word, format in enumerate(map(parse_format, formats)):
        rails = (format.lowest, format.highest) if isinstance(format, Fixed) else ()
        limits = [binary64(rail * 19 / 20) for rail in rails] or [0, 0]
        yield from zip(
            limit_names(word), (limits[0] or -math.inf, limits[1] or math.inf), strict=True
        )


def _with_nulls(figure: Any) -> Any:
    if isinstance(figure, list):
        return list(map(_with_nulls, figure))
    return None if math.isnan(figure) else figure
