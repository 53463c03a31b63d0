"""A run in progress: the Python face of the compiled step."""

import math
import time
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt

from fixloop.compiler.record import Floats
from fixloop.controllers.custom import CustomSettings
from fixloop.controllers.dispatch import build_control
from fixloop.controllers.law import Start
from fixloop.engine import inputs
from fixloop.engine.hessian import HESSIAN_FIELDS, check_hessian_size, hessian, hessian_figures
from fixloop.engine.logs import Log, Logbook, open_logbook, read_logbook
from fixloop.engine.loop import Loop
from fixloop.engine.machine import Data, Machine, build_machine
from fixloop.engine.python_driver import PythonDriver
from fixloop.engine.step import COMMIT, DECIDE, INPUT_GRADIENT, LOAD, PREDICT, PROPOSE, drive
from fixloop.engine.tensors import step_tensors
from fixloop.formats.network import COUNTERS, values_of
from fixloop.settings import Settings

MAX_STEPS = 10_000_000_000
# Python sees Ctrl-C only between compiled calls, so they are sized to take about this long.
_CALL_SECONDS = 0.05
_FIRST_CALL_PRODUCTS = 500_000
_PREDICTED_VALUES = 1 << 15
_NO_LOG = open_logbook(0, 0, full=False, every=1)
_STEP = PROPOSE | DECIDE | COMMIT


class _Logging(Settings):
    log: Literal["basic", "full"]
    log_every: int = Field(ge=1, le=MAX_STEPS)
    hessian_every: int = Field(ge=0, le=MAX_STEPS)


class _Advance(Settings):
    steps: int = Field(ge=0, le=MAX_STEPS)
    first_row: NonNegativeInt | None


class Learner:
    """Holds θ and the controller's state between calls. One thread may use it at a time."""

    def __init__(
        self,
        loop: Loop,
        theta: ArrayLike,
        log: str = "full",
        log_every: int = 1,
        hessian_every: int = 0,
    ) -> None:
        logging = _Logging.parse(
            {"log": log, "log_every": log_every, "hessian_every": hessian_every}
        )
        inputs.check_words(loop.precision)
        if logging.hessian_every:
            check_hessian_size(loop, "hessian_every")
        self.loop = loop
        self.log_every, self.hessian_every = logging.log_every, logging.hessian_every
        self._full = logging.log == "full"
        machine = build_machine(loop, loop.batch)
        _load_theta(machine, loop, theta)
        start = Start(loop.rate, machine.network)
        self._settings = settings = loop.controller.resolved(start)
        self._machine = machine._replace(control=build_control(self._settings, start))
        self._status = machine.status
        self._steps_a_call = 1 + _FIRST_CALL_PRODUCTS // (loop.batch * loop.parameter_count + 500)
        self._python = (
            PythonDriver(settings.controller) if isinstance(settings, CustomSettings) else None
        )

    @property
    def theta(self) -> Floats:
        return self._machine.network.theta.copy()

    @property
    def steps_done(self) -> int:
        return int(self._status["step"][0])

    @property
    def stopped(self) -> bool:
        """Whether a non-finite value has ended the run."""
        return bool(self._status["stopped"][0])

    @property
    def overflows(self) -> dict[str, list[int]]:
        """Each counter's total for each layer, over all steps."""
        return dict(zip(COUNTERS, self._machine.overflows.T.tolist(), strict=True))

    @property
    def lost_updates(self) -> int:
        return int(self._status["lost_updates"][0])

    @property
    def controller(self) -> dict[str, Any]:
        """The controller's settings, with every default resolved."""
        return self._settings.model_dump()

    @property
    def state(self) -> dict[str, Any]:
        """All that the next step depends on, besides its batch. A stopped run has no next step."""
        machine = self._machine
        return {
            "step": self.steps_done,
            "theta": self.theta,
            "previous_theta": machine.previous_theta.copy(),
            "previous_gradient": machine.previous_gradient.copy(),
            "instability": float(self._status["instability"][0]),
            "controller": self._python.state if self._python else machine.control.state.copy(),
        }

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        machine = self._machine
        _load_theta(machine, self.loop, state["theta"])
        machine.previous_theta[:] = state["previous_theta"]
        machine.previous_gradient[:] = state["previous_gradient"]
        self._status["step"], self._status["instability"] = state["step"], state["instability"]
        self._status["stopped"], self._status["curvature"] = False, 0
        machine.network.rows["tensors"]["overflows"] = 0
        if self._python:
            self._python.state = state["controller"]
        else:
            machine.control.state[:] = state["controller"]

    def advance(
        self,
        x: ArrayLike,
        y: ArrayLike,
        steps: int,
        first_row: int | None = None,
        outputs: Floats | None = None,
    ) -> Log:
        """Take `steps` more steps, or fewer if the run stops, and return their log.

        `outputs`, of shape (steps, batch, m), receives the ŷ of each step taken, before its update.
        """
        request = _Advance.parse({"steps": steps, "first_row": first_row})
        data = inputs.as_data(self.loop, x, y)
        if outputs is not None:
            flat = inputs.as_outputs(self.loop, outputs, request.steps)
            data = data._replace(outputs=flat, first_step=self.steps_done)
        row = self.steps_done * self.loop.batch if request.first_row is None else request.first_row
        self._status["row"] = row % data.rows
        return self._run(data, request.steps, self.log_every, _STEP)

    def step(self, x: ArrayLike, y: ArrayLike) -> dict[str, Any] | None:
        """Take one step on this batch and return all its tensors, or None if it was void."""
        self._status["row"] = 0
        log = self._run(inputs.as_data(self.loop, x, y), 1, 1, _STEP | INPUT_GRADIENT)
        if self.stopped:
            return None
        entry = {name: column[0].tolist() for name, column in log.items()}
        return {**step_tensors(self._machine.network), "log": entry}

    def predict(self, x: ArrayLike) -> Floats:
        """The network's output for each row of x, with all its casts."""
        rows = inputs.as_rows("x", x, self.loop.layers[0])
        block = min(len(rows), max(1, _PREDICTED_VALUES // sum(self.loop.layers)))
        machine = build_machine(self.loop, block)
        _load_theta(machine, self.loop, self._machine.network.theta)
        data = Data(rows.reshape(-1), rows.reshape(-1), len(rows))
        output = values_of(machine.network, -1, "activation").reshape(block, -1)
        result = np.empty((len(rows), self.loop.layers[-1]))
        for row in range(0, len(rows), block):
            machine.status["row"] = row
            drive(machine, data, _NO_LOG, 1, PREDICT)
            result[row : row + block] = output[: len(rows) - row]
        return result

    def _run(self, data: Data, steps: int, every: int, phases: int) -> Log:
        end = self.steps_done + steps
        entries = len(range(self.steps_done + -self.steps_done % every, end, every))
        logbook = open_logbook(entries, len(self.loop.layers) - 1, self._full, every)
        figures = np.full((entries if self.hessian_every else 0, len(HESSIAN_FIELDS)), np.nan)
        hessian_period = math.lcm(self.hessian_every, every)
        while (done := self.steps_done) < end and not self.stopped:
            until_hessian = -done % hessian_period if hessian_period else steps
            self._call(data, logbook, min(end - done, until_hessian or 1), phases)
            if not until_hessian and not self.stopped:
                figures[logbook.entries[0] - 1] = self._hessian_figures()
        log = read_logbook(logbook, self._full)
        if self.hessian_every:
            log |= dict(zip(HESSIAN_FIELDS, figures[: logbook.entries[0]].T, strict=True))
        return log

    def _call(self, data: Data, logbook: Logbook, most_steps: int, phases: int) -> None:
        steps, started = min(most_steps, self._steps_a_call), time.perf_counter()
        (self._python or drive)(self._machine, data, logbook, steps, phases)
        elapsed = time.perf_counter() - started
        self._steps_a_call = 1 + int(steps * _CALL_SECONDS / (elapsed + 1e-6))

    def _hessian_figures(self) -> tuple[float, ...]:
        """For the step just taken."""
        machine, batch = self._machine, self.loop.batch
        x = values_of(machine.network, 0, "input").reshape(batch, -1)
        y = values_of(machine.network, -1, "target").reshape(batch, -1)
        matrix = hessian(self.loop, machine.previous_theta, x, y)
        return hessian_figures(matrix, machine.rate, self._status["alpha"][0])


def _load_theta(machine: Machine, loop: Loop, theta: ArrayLike) -> None:
    values = inputs.as_theta(loop, theta)
    drive(machine, Data(values, values, 1), _NO_LOG, 0, LOAD)
