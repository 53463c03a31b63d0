"""Runs a user's controller between the two halves of each step.

The step is first taken with every scale at zero, only to see it as far as Δ_raw, and is undone.
"""

import copy
from typing import Any

import numpy as np

from fixloop.engine.executor import Executor
from fixloop.engine.loop import Loop
from fixloop.engine.states import States
from fixloop.engine.work import Recording, Work, size_of
from fixloop.learners.controllers.custom import Controller, Observation

_OBSERVED = "observed."


class PythonController:
    def __init__(
        self, controller: Controller, loop: Loop, executor: Executor, states: States
    ) -> None:
        self._controller, self._loop, self._executor, self._states = (
            controller,
            loop,
            executor,
            states,
        )
        self.state = copy.deepcopy(controller.state)  # no run may change another's start
        program, nodes, width = executor.program, list[int](), 0
        self._fields = {}
        for key, marked in program.marks.items():
            if key.startswith(_OBSERVED):
                size = sum(size_of(program, node) for node in marked)
                self._fields[key.removeprefix(_OBSERVED)] = slice(width, width := width + size)
                nodes += marked
        self._recording = Recording(tuple(nodes), 1, np.zeros((1, width + len(program.slots))))
        scales = [
            program.settings[f"scale.{n}"] for n in range(len(program.marks["python_scales"]))
        ]
        self._scales = states.places(scales)

    def run(self, work: Work) -> int:
        """As `Executor.run`."""
        steps = work.steps
        for taken in range(steps):
            observation = self._observe(work)
            if observation is None:
                return taken
            scale, state = self._controller.decide(self.state, observation)
            self._executor.stored[self._scales] = scale
            if not self._executor.run(work._replace(steps=1)):
                return taken
            self.state, work = state, work.after(1, self._loop.batch)
        return steps

    def _observe(self, work: Work) -> Observation | None:
        executor = self._executor
        executor.stored[self._scales] = 0
        stored, overflows = executor.stored.copy(), executor.overflows.copy()
        taken = executor.run(work._replace(steps=1, recording=self._recording, outputs=None))
        executor.stored[:], executor.overflows = stored, overflows
        if not taken:
            return None
        row = self._recording.rows[0].copy()
        seen: dict[str, Any] = {name: row[columns] for name, columns in self._fields.items()}
        numbers = "loss", "curvature", "instability", "learning_rate"
        seen |= {name: float(seen[name][0]) for name in numbers}
        seen |= {name: self._states[name] for name in ("theta", "previous_theta")}
        return Observation(work.first_step, loss_factor=self._loop.loss_factor, **seen)
