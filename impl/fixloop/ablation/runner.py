"""Running one cell: learn through the drift, measure, and judge."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from fixloop.ablation.drift import Drifting, Samples
from fixloop.ablation.plan import Chunk, Plan
from fixloop.ablation.run import Run
from fixloop.ablation.study import Cell
from fixloop.ablation.summary import Aftermath, summary_row
from fixloop.ablation.verdicts import THROTTLED_ALPHA, WINDOW_STEPS, Evidence
from fixloop.compiler.record import Floats
from fixloop.controllers.registry import CONTROLLERS
from fixloop.engine.hessian import hessian
from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.errors import InputError
from fixloop.reporting.held import HeldCounter

Log = Mapping[str, Any]
_ETA_LAMBDA_PARAMETERS = 512
_ETA_LAMBDA_ROWS = 1000
_PRODUCTS_A_CHUNK = 50_000_000  # about a tenth of a second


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
    tick: Callable[[int, int], None] | None = None,
) -> Run:
    """Run one cell to its verdict.

    Args:
        logs: without them `run.log` is empty and `run.settings` too, and the run is faster.
        sink: takes the log chunk by chunk, in place of `run.log`.
        tick: called with the steps done and the steps in all, several times a second.
    """
    plan = cell.plan()
    chunks: list[Log] = []
    trial = _Trial(plan, engine, (sink or chunks.append) if logs else None)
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
    )


class _Trial:
    """A learner on its way through a plan, and what is measured along the way.

    Every step of the window and of the aftermath is logged, whatever the study keeps, so that
    logging changes no verdict.
    """

    def __init__(self, plan: Plan, engine: Engine, sink: Callable[[Log], None] | None) -> None:
        self._plan, self._sink = plan, sink
        log = plan.recipe.log
        level, hessian_every = (log.level, log.hessian_every) if sink else ("basic", 0)
        self.learner = engine(plan.loop, plan.theta, level, 1, hessian_every)
        self._variance = _variance(plan.held_out)
        self._window = range(max(plan.onset, plan.steps - WINDOW_STEPS), plan.steps)
        self._after = range(plan.onset, min(plan.onset + WINDOW_STEPS, plan.steps))
        self._spike_ends = {it.settled_step for it in plan.recipe.drift if it.kind == "spike"}
        self._window_logs: list[Log] = []
        self._after_logs: list[Log] = []
        self._window_theta: Floats | None = None
        self._errors = {"error_at_drift": np.nan, "error_before": np.nan, "error_after_spike": 0.0}
        self._held = HeldCounter()

    def learn(self, tick: Callable[[int, int], None] | None) -> None:
        plan = self._plan
        for chunk in plan.chunks(cuts=self._cuts()):
            self._measure(chunk.first_step)
            self._advance(chunk)
            if tick:
                tick(self.learner.steps_done, plan.steps)
            if self.learner.stopped:
                return
        self._measure(plan.steps)

    def evidence(self) -> Evidence:
        learner, plan, log = self.learner, self._plan, _joined(self._window_logs)
        overflows = {
            name.removeprefix("overflow_"): np.asarray(counts)
            for name, counts in log.items()
            if name.startswith("overflow_")
        }
        by_step = np.reshape(
            sum(overflows.values()), (-1, len(plan.loop.layers) - 1) if log else (1, 1)
        )
        start = learner.theta if self._window_theta is None else self._window_theta
        with np.errstate(over="ignore", invalid="ignore"):
            distance = float(np.sqrt(np.square(learner.theta - start).sum()))
            path = float(np.sum(log.get("update_norm", 0)))
        return Evidence(
            variance=self._variance,
            error=self._error(plan.held_out),
            **self._errors,
            stopped=learner.stopped,
            target=plan.recipe.error_target,
            window=len(self._window),
            overflow_steps=int(by_step.any(axis=1).sum()),
            throttled_steps=int(np.sum(log.get("alpha", 1) <= THROTTLED_ALPHA)),
            lost_updates=int(np.sum(log.get("lost_updates", 0))),
            active_gradients=int(np.sum(log.get("active_gradients", 0))),
            path=path,
            distance=distance,
            batch_accumulator_overflows=sum(learner.overflows["batch_accumulator"]),
            overflows={name: int(counts.sum()) for name, counts in overflows.items()},
            steps=learner.steps_done,
            drifted=bool(plan.recipe.drift or plan.recipe.data.file),
        )

    def aftermath(self) -> Aftermath:
        law = CONTROLLERS.get(self._plan.loop.controller.name)
        held = self._held.held() if law is None or law.adaptive else None
        return Aftermath(_joined(self._after_logs), _eta_lambda(self._plan), held)

    def _cuts(self) -> set[int]:
        plan = self._plan
        work = (plan.loop.batch + 8) * (plan.loop.parameter_count + 64)
        period = max(1, _PRODUCTS_A_CHUNK // work)
        return {*range(0, plan.steps, period), self._window.start, self._after.stop}

    def _measure(self, step: int) -> None:
        """Take what is due before `step`."""
        plan, errors = self._plan, self._errors
        if step == plan.onset:
            errors["error_at_drift"] = self._error(plan.held_out)
            errors["error_before"] = self._error(plan.data.before)
        if step in self._spike_ends:
            after = self._error(plan.held_out)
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
        self._held.add(log["alpha"])
        if self._sink:
            self._sink(log)

    def _error(self, samples: Samples) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.square(self.learner.predict(samples.x) - samples.y).mean())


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


def _eta_lambda(plan: Plan) -> float | None:
    """η times the greatest curvature that the pre-trained θ meets on the drifted data."""
    if plan.loop.parameter_count > _ETA_LAMBDA_PARAMETERS:
        return None
    drifting = plan.drifting.lasting()
    rows = drifting.seen(plan.data.stream[-_ETA_LAMBDA_ROWS:], plan.steps - 1)
    matrix = hessian(plan.loop, plan.theta, rows.x, rows.y)
    return (
        plan.loop.rate * float(np.linalg.eigvalsh(matrix)[-1])
        if np.isfinite(matrix).all()
        else None
    )
