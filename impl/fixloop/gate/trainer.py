"""Gated gradient descent on a task, and the history it leaves (GATE-9)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from fixloop.formats.arrays import Floats
from fixloop.gate.gate import Gate, shares
from fixloop.gate.tasks import Task
from fixloop.learners.controllers.observer import SCALES, VERDICTS, GateSettings
from fixloop.progress import Progress, silent

State = Mapping[str, NDArray[Any]]

_thread_pools = cache(ThreadpoolController)


class Step(NamedTuple):
    step: int
    loss: float
    budget_cosine: float
    verdict: NDArray[np.int8]
    drift: Floats


@dataclass
class History:
    """The steps of one stretch of training."""

    tensors: list[str]
    first_step: int
    steps: list[Step] = field(default_factory=list)
    held_out: dict[int, float] = field(default_factory=dict)  # by the updates since `first_step`
    stopped: bool = False

    @property
    def verdicts(self) -> NDArray[np.int8]:
        """Indices into VERDICTS, steps × tensors."""
        verdicts = np.array([step.verdict for step in self.steps], np.int8)
        return verdicts.reshape(-1, len(self.tensors))

    @property
    def scales(self) -> Floats:
        return np.array(SCALES)[self.verdicts]

    @property
    def share(self) -> dict[str, float]:
        return shares(np.bincount(self.verdicts.ravel(), minlength=len(VERDICTS)))


class Trainer:
    """Starts from the task's initial weights, or from the `state` of another trainer."""

    def __init__(self, task: Task, settings: GateSettings, state: State | None = None) -> None:
        self.task = task
        self.weights = task.initial_weights()
        vectors = [name for name, tensor in self.weights.items() if tensor.ndim == 1]
        self.gate = Gate(settings.arm, settings.drift_eps, unobserved=vectors)
        self.steps_done = 0
        if state is not None:
            self._restore(state)
        self.history = History(list(self.weights), self.steps_done)

    @property
    def state(self) -> State:
        """All that the next step depends on but the task and the settings, as plain arrays."""
        return {
            "steps_done": np.array(self.steps_done),
            **{f"weights/{name}": tensor.copy() for name, tensor in self.weights.items()},
            **{f"gate/{name}": array for name, array in self.gate.state.items()},
        }

    def _restore(self, state: State) -> None:
        self.steps_done = int(state["steps_done"])
        self.gate.state = {name: state[f"gate/{name}"] for name in self.gate.state}
        for name, tensor in self.weights.items():
            tensor[...] = state[f"weights/{name}"]

    def run(self, steps: int, judge_every: int = 50, progress: Progress = silent) -> History:
        """Train on, judging on held-out data at both ends and every `judge_every` steps between."""
        # A blow-up is a result, and on matrices this small more threads only get in the way.
        with np.errstate(all="ignore"), _thread_pools().limit(limits=1):
            self._judge()
            for done in range(1, steps + 1):
                if (step := self.step()) is None:
                    self.history.stopped = True
                    break
                self.history.steps.append(step)
                if done % judge_every == 0 or done == steps:
                    self._judge()
                progress(done, steps)
        return self.history

    def _judge(self) -> None:
        done = self.steps_done - self.history.first_step
        self.history.held_out[done] = self.task.held_out_loss(self.weights)

    def step(self) -> Step | None:
        """One update. If the loss or the gradient's norm is not finite: None, and no change."""
        number = self.steps_done
        loss, gradient = self.task.loss_and_gradient(self.weights, number)
        rates = {name: self.task.rate(name, number) for name in self.weights}
        energy = np.array([rates[name] ** 2 * np.vdot(g, g) for name, g in gradient.items()])
        if not math.isfinite(loss + energy.sum()):
            return None
        scales = self.gate.scales(self.weights, gradient)
        for name, tensor in self.weights.items():
            tensor -= scales[name] * rates[name] * gradient[name]
        self.steps_done += 1
        verdicts = np.array([VERDICTS.index(v) for v in self.gate.verdicts.values()], np.int8)
        cosine = _budget_cosine(np.array(list(scales.values())), energy)
        return Step(number, loss, cosine, verdicts, np.array(list(self.gate.drifts.values())))


def _budget_cosine(scales: Floats, energy: Floats) -> float:
    """The cosine between the gated update and the ungated one, whose tensors have `energy`."""
    if not energy.any():
        return math.nan
    part = energy / energy.sum()
    return min(float(scales @ part / math.sqrt(scales**2 @ part)), 1.0)
