"""Runs a user's controller between the two compiled halves of each step."""

import copy

import numpy as np

from fixloop.controllers.custom import Controller
from fixloop.controllers.law import PER_PARAMETER, Observation
from fixloop.engine.logs import Logbook
from fixloop.engine.machine import Data, Machine, observe
from fixloop.engine.step import COMMIT, DECIDE, drive


class PythonDriver:
    """Called as `drive` is."""

    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.state = copy.deepcopy(controller.state)  # no run may change another's start

    def __call__(
        self, machine: Machine, data: Data, logbook: Logbook, steps: int, phases: int
    ) -> None:
        status = machine.status[0]
        for _ in range(steps):
            drive(machine, data, logbook, 1, phases & ~(DECIDE | COMMIT))
            if not status.stopped:
                status.alpha = self._decide(machine)
                drive(machine, data, logbook, 1, COMMIT)
            if status.stopped:
                return

    def _decide(self, machine: Machine) -> float:
        # Copies, as a controller may keep them in its state.
        seen = (part.copy() if isinstance(part, np.ndarray) else part for part in observe(machine))
        scale, self.state = self.controller.decide(self.state, Observation._make(seen))
        machine.control.scales[:] = scale
        return float(scale.max()) if scale.ndim == 0 or np.isnan(scale).any() else PER_PARAMETER
