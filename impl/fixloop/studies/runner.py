"""Running one cell: learn through the drift, measure, and judge."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fixloop.compiler.record import Floats
from fixloop.controllers.registry import CONTROLLERS
from fixloop.engine.learner import Learner
from fixloop.errors import InputError
from fixloop.progress import Progress
from fixloop.storage.writing import Log
from fixloop.studies.drift import Samples
from fixloop.studies.held import HeldCounter
from fixloop.studies.plan import Chunk, Plan
from fixloop.studies.pretraining import brief_steps, mean_error, pretrained_theta
from fixloop.studies.run import Run
from fixloop.studies.study import Cell
from fixloop.studies.summary import Aftermath, summary_row
from fixloop.studies.verdicts import THROTTLED_ALPHA, WINDOW_STEPS, Evidence

_PYTHON_SLOWDOWN = 1000


class Engine(Protocol):
    """Makes something that works as the engine's `Learner` does."""

    def __call__(
        self, loop: Any, theta: Any, log: str, log_every: int, hessian_every: int
    ) -> Any: ...


def run_cell(
    cell: Cell,
    *,
    logs: bool = True,
    engine: Engine = Learner,
    sink: Callable[[Log], None] | None = None,
    tick: Progress | None = None,
) -> Run:
    """Run one cell to its verdict.

    Args:
        logs: without them `run.log` is empty and `run.settings` too, and the run is faster.
        sink: takes the log chunk by chunk, in place of `run.log`.
        tick: called with the steps done and the steps in all, several times a second.
    """
    plan = cell.plan()
    pretrained_theta(plan.recipe, plan.data, plan.seed, tick and (lambda: tick(0, plan.steps)))
    chunks: list[Log] = []
    trial = Trial(plan, engine, (sink or chunks.append) if logs else None)
    trial.learn(tick)
    learner, evidence = trial.learner, trial.evidence()
    row = summary_row(cell, plan, learner, evidence, trial.aftermath())
    return Run(
        theta=learner.theta,
        log=_joined(chunks),
        settings={**plan.as_dict(), "controller": learner.controller} if logs else {},
        steps=learner.steps_done,
        stopped=learner.stopped,
        overflows=learner.overflows,
        lost_updates=learner.lost_updates,
        name=cell.name,
        verdict=row["verdict"],
        drift_steps=plan.drift_steps,
        evidence=row["evidence"],
        summary=row,
        scaling=plan.data.scaling,
    )


class Trial:
    """A learner on its way through a plan, and what is measured along the way.

    Every step of the window and of the aftermath is logged, whatever the study keeps, so that
    logging changes no verdict.
    """

    def __init__(self, plan: Plan, engine: Engine, sink: Callable[[Log], None] | None) -> None:
        self._plan, self._sink = plan, sink
        log = plan.recipe.log
        level, hessian_every = (log.level, log.hessian_every) if sink else ("basic", 0)
        self.learner = engine(plan.loop, plan.theta, level, 1, hessian_every)
        self._chunk_steps = _chunk_steps(plan, engine, hessian_every)
        self._variance = _variance(plan.held_out)
        self._window = range(max(plan.onset, plan.steps - WINDOW_STEPS), plan.steps)
        self._after = range(plan.onset, min(plan.onset + WINDOW_STEPS, plan.steps))
        self._spike_ends = {it.settled_step for it in plan.recipe.drift if it.kind == "spike"}
        self._window_logs: list[Log] = []
        self._after_logs: list[Log] = []
        self._window_theta: Floats | None = None
        self._errors: dict[str, Any] = dict.fromkeys(("error_at_drift", "error_before"), np.nan)
        self._errors["error_after_spike"] = 0.0
        law = CONTROLLERS.get(plan.loop.controller.name)
        self._held = HeldCounter() if law is None or law.adaptive else None

    def learn(self, tick: Progress | None) -> None:
        plan, cuts = self._plan, (self._window.start, self._after.stop)
        for chunk in plan.chunks(cuts=cuts, most_steps=self._chunk_steps):
            self._measure(chunk.first_step)
            self._advance(chunk)
            if tick:
                tick(self.learner.steps_done, plan.steps)
            if self.learner.stopped:
                return
        self._measure(plan.steps)

    def evidence(self) -> Evidence:
        learner, plan = self.learner, self._plan
        start = learner.theta if self._window_theta is None else self._window_theta
        return Evidence(
            variance=self._variance,
            error=mean_error(learner, plan.held_out),
            **self._errors,
            stopped=learner.stopped,
            target=plan.recipe.error_target,
            window=len(self._window),
            **_window_figures(_joined(self._window_logs)),
            distance=math.dist(learner.theta.tolist(), start.tolist()),
            batch_accumulator_overflows=sum(learner.overflows["batch_accumulator"]),
            steps=learner.steps_done,
            drifted=bool(plan.recipe.drift or plan.recipe.data.file),
        )

    def aftermath(self) -> Aftermath:
        held = self._held.held() if self._held else None
        return Aftermath(_joined(self._after_logs), self._plan.eta_lambda, held)

    def _measure(self, step: int) -> None:
        """Take what is due before `step`."""
        plan, errors = self._plan, self._errors
        if step == plan.onset:
            errors["error_at_drift"] = mean_error(self.learner, plan.held_out)
            errors["error_before"] = mean_error(self.learner, plan.data.before)
        if step in self._spike_ends:
            after = mean_error(self.learner, plan.held_out)
            errors["error_after_spike"] = max(errors["error_after_spike"], after)
        if step == self._window.start:
            self._window_theta = self.learner.theta

    def _advance(self, chunk: Chunk) -> None:
        step, every = chunk.first_step, self._plan.log_every
        watched = step in self._window or step in self._after
        self.learner.log_every = 1 if watched else every
        log = self.learner.advance(chunk.x, chunk.y, chunk.steps, 0)
        if step in self._window:
            self._window_logs.append(log)
        if step in self._after:
            self._after_logs.append(log)
        if watched and every > 1:
            due = log["step"] % every == 0
            log = {name: column[due] for name, column in log.items()}
        if self._held:
            self._held.add(log["alpha"])
        if self._sink:
            self._sink(log)


def _window_figures(log: Log) -> dict[str, Any]:
    """The log is empty if the run stopped before its window."""
    overflows = {
        name.removeprefix("overflow_"): counts
        for name, counts in log.items()
        if name.startswith("overflow_")
    }
    return {
        "overflows": {name: int(counts.sum()) for name, counts in overflows.items()},
        "overflow_steps": int(np.atleast_2d(sum(overflows.values())).any(axis=1).sum()),
        "throttled_steps": int(np.sum(log.get("alpha", 1) <= THROTTLED_ALPHA)),
        "lost_updates": int(np.sum(log.get("lost_updates", 0))),
        "active_gradients": int(np.sum(log.get("active_gradients", 0))),
        "path": sum(np.asarray(log.get("update_norm", ())).tolist()),
    }


def _chunk_steps(plan: Plan, engine: Engine, hessian_every: int) -> int:
    """How many steps may pass between two ticks."""
    steps = brief_steps(plan.loop)
    if engine is not Learner or plan.loop.controller.name not in CONTROLLERS:
        steps //= _PYTHON_SLOWDOWN
    if hessian_every:  # a Hessian costs about as many steps as there are parameters
        steps //= 1 + plan.loop.parameter_count // hessian_every
    return max(1, steps)


def _variance(held_out: Samples) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        variance = float(held_out.y.var(axis=0).mean())
    if not (np.ptp(held_out.y, axis=0).any() and 0 < variance < np.inf):
        raise InputError("the held-out targets have no finite variance to judge an error against")
    return variance


def _joined(logs: list[Log]) -> Log:
    if len(logs) < 2:
        return logs[0] if logs else {}
    return {name: np.concatenate([log[name] for log in logs]) for name in logs[0]}
