"""Running one cell: learn through the drift, measure, and judge."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.engine.loop import Loop
from fixloop.formats.arrays import Floats
from fixloop.learners.controllers.registry import CONTROLLERS
from fixloop.progress import Progress
from fixloop.storage.writing import Log
from fixloop.studies.constant_scale import ScaleCounter
from fixloop.studies.plan import Plan
from fixloop.studies.pretraining import brief_steps, mean_error
from fixloop.studies.run import RunRecord
from fixloop.studies.scoring import Chunk, Scores
from fixloop.studies.stream_figures import first_blow_up, frozen_scores, stream_figures
from fixloop.studies.study import Cell
from fixloop.studies.summary import Aftermath, has_gradient, summary_row
from fixloop.studies.verdicts import TAIL_STEPS, THROTTLED_ALPHA, Evidence

_PYTHON_SLOWDOWN = 1000
_CHUNK_OUTPUTS = 1 << 18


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
) -> RunRecord:
    """Run one cell to its verdict.

    Args:
        logs: without them `run.log` is empty and `run.settings` too, and the run is faster.
        sink: takes the log chunk by chunk, in place of `run.log`.
        tick: called with the steps done and the steps in all, several times a second.
    """
    plan = cell.plan()
    plan.pretrain(tick and (lambda: tick(0, plan.steps)))
    chunks: list[Log] = []
    trial = Trial(plan, engine, (sink or chunks.append) if logs else None)
    trial.learn(tick)
    learner, evidence = trial.learner, trial.evidence()
    row = summary_row(cell, plan, learner, evidence, trial.aftermath())
    return RunRecord(
        theta=learner.theta,
        log=_joined(chunks),
        settings={**plan.as_dict(), "controller": learner.controller} if logs else {},
        steps=learner.steps_done,
        stopped=learner.stopped,
        overflows=learner.overflows,
        lost_updates=learner.lost_updates,
        underflows=getattr(learner, "underflows", {}),  # another engine need not count these
        name=cell.name,
        verdict=row["verdict"],
        drift_steps=plan.drift_steps,
        evidence=row["evidence"],
        summary=row,
        scaling=plan.data.scaling,
    )


class Trial:
    """Runs a plan, and measures what its verdict rests on.

    Every step of the tail and of the aftermath is logged, whatever the study keeps, so that
    logging changes no verdict.
    """

    def __init__(self, plan: Plan, engine: Engine, sink: Callable[[Log], None] | None) -> None:
        self._plan, self._engine, self._sink = plan, engine, sink
        log = plan.recipe.log
        level, hessian_every = (log.level, log.hessian_every) if sink else ("basic", 0)
        self.learner = self._new_learner(level, 1, hessian_every)
        if engine is Learner:
            self.learner.expect(plan.steps)
        self._chunk_steps = _chunk_steps(plan, engine, hessian_every)
        self._variance = plan.variance
        self._tail = range(max(plan.onset, plan.steps - TAIL_STEPS), plan.steps)
        self._after = range(plan.onset, min(plan.onset + TAIL_STEPS, plan.steps))
        self._spike_ends = {it.settled_step for it in plan.recipe.drift if it.kind == "spike"}
        self._tail_logs: list[Log] = []
        self._after_logs: list[Log] = []
        self._tail_theta: Floats | None = None
        self._errors: dict[str, Any] = dict.fromkeys(("error_at_drift", "error_before"), np.nan)
        self._errors["error_after_spike"] = 0.0
        self.scores = Scores(plan.window_edges, plan.metric)
        self._tick: Progress | None = None
        law = CONTROLLERS.get(plan.loop.controller.name)
        logged = math.ceil(plan.steps / plan.log_every)
        self._scales = ScaleCounter(logged) if law is None or law.adaptive else None

    def learn(self, tick: Progress | None) -> None:
        plan, learner, self._tick = self._plan, self.learner, tick
        for chunk in self._chunks(0, plan.steps, self._cuts):
            self._measure(chunk.first_step)
            self._advance(chunk)
            if learner.stopped:
                self.scores.fail_from(learner.steps_done)
                break
        else:
            self._measure(plan.steps)
        frozen = self.frozen_scores = self._frozen()
        self._evidence = self._gathered(frozen)
        if not self._evidence.is_diverged:
            step = first_blow_up(plan, self.scores, frozen, self._start_again, self._chunks)
            if step is not None:
                self._evidence = replace(self._evidence, blow_up_step=step)

    def evidence(self) -> Evidence:
        """Ask after `learn`."""
        return self._evidence

    def aftermath(self) -> Aftermath:
        constant = self._scales.constant() if self._scales else None
        return Aftermath(_joined(self._after_logs), self._plan.eta_lambda, constant)

    @property
    def _cuts(self) -> tuple[int, ...]:
        """The steps at which logging changes."""
        return self._tail.start, self._after.stop

    def _frozen(self) -> Scores:
        return frozen_scores(self._plan, self._engine, self._start_again, self._chunks)

    def _gathered(self, frozen: Scores) -> Evidence:
        learner, plan, theta = self.learner, self._plan, self.learner.theta
        start = theta if self._tail_theta is None else self._tail_theta
        return Evidence(
            variance=self._variance,
            target=plan.target,
            stopped=learner.stopped,
            held_out_error=mean_error(learner, plan.probe, plan.metric)
            if plan.data.held_out
            else None,
            **self._errors,
            **stream_figures(plan, self.scores, frozen),
            blow_up_step=None,
            tail=len(self._tail),
            **_tail_figures(_joined(self._tail_logs), has_gradient(plan.loop.program)),
            distance=math.dist(theta.tolist(), start.tolist()),
            batch_accumulator_overflows=_batch_accumulator_overflows(plan.loop, learner.overflows),
            learning_rate=plan.loop.learning_rate,
            cast_rate=plan.loop.rate,
            classifies=bool(plan.recipe.data.classes),
            rate_remark=plan.loop.rate_remark,
            steps=learner.steps_done,
            drifted=bool(plan.recipe.drift or plan.recipe.data.file),
        )

    def _chunks(self, first_step: int, end: int, cuts: Iterable[int] = ()) -> Iterator[Chunk]:
        for chunk in self._plan.chunks(first_step, end, cuts, self._chunk_steps):
            yield chunk
            if self._tick:
                self._tick(self.learner.steps_done, self._plan.steps)

    def _new_learner(self, level: str, log_every: int, hessian_every: int) -> Any:
        return self._engine(self._plan.loop, self._plan.theta, level, log_every, hessian_every)

    def _start_again(self) -> Any:
        return self._new_learner("basic", MAX_STEPS, 0)

    def _measure(self, step: int) -> None:
        """Take what is due before `step`."""
        plan, errors = self._plan, self._errors
        if step == plan.onset:
            errors["error_at_drift"] = mean_error(self.learner, plan.probe, plan.metric)
            errors["error_before"] = mean_error(self.learner, plan.data.before, plan.metric)
        if step in self._spike_ends:
            after = mean_error(self.learner, plan.probe, plan.metric)
            errors["error_after_spike"] = max(errors["error_after_spike"], after)
        if step == self._tail.start:
            self._tail_theta = self.learner.theta

    def _advance(self, chunk: Chunk) -> None:
        step, every = chunk.first_step, self._plan.log_every
        watched = step in self._tail or step in self._after
        scales = None if self._scales is None or self._scales.is_ruled_out else self._scales
        is_read = bool(scales or self._sink)
        self.learner.log_every = 1 if watched else every if is_read else MAX_STEPS
        log = self._learn_and_score(chunk)
        if step in self._tail:
            self._tail_logs.append(log)
        if step in self._after:
            self._after_logs.append(log)
        if watched and is_read and every > 1:
            due = log["step"] % every == 0
            log = {name: column[due] for name, column in log.items()}
        if scales:
            scales.add(log["alpha"])
        if self._sink:
            self._sink(log)

    def _learn_and_score(self, chunk: Chunk) -> Log:
        outputs = np.empty((chunk.steps, self._plan.loop.batch, chunk.y.shape[1]))
        log: Log = self.learner.advance(chunk.x, chunk.y, chunk.steps, 0, outputs)
        outputs[self.learner.steps_done - chunk.first_step :] = np.nan
        self.scores.add_outputs(chunk, outputs)
        return log


def _batch_accumulator_overflows(loop: Loop, overflows: dict[str, list[int]]) -> int:
    leader = loop.program.roles.standard_role
    totals = ((name, sum(counts)) for name, counts in overflows.items() if any(counts))
    return sum(total for name, total in totals if leader(name) == "batch_accumulator")


def _tail_figures(log: Log, names_gradients: bool) -> dict[str, Any]:
    """The log is empty if the run stopped before its tail."""
    if log and not names_gradients:
        moves = log["update_norm"]
        log = {**log, "lost_updates": moves == 0, "active_gradients": np.ones(len(moves))}
    names = [name for name in log if name.startswith("overflow_")]
    counts = np.array([log[name] for name in names] or np.zeros((0, 0, 0)), np.int64)
    totals = counts.sum(axis=(1, 2)).tolist()
    counters = (name.removeprefix("overflow_") for name in names)
    return {
        "overflows": dict(zip(counters, totals, strict=True)),
        "overflow_steps": int(counts.sum(axis=0).any(axis=1).sum()) if any(totals) else 0,
        "throttled_steps": int(np.count_nonzero(log.get("alpha", 1) <= THROTTLED_ALPHA)),
        "lost_updates": int(np.add.reduce(log.get("lost_updates", ()))),
        "active_gradients": int(np.add.reduce(log.get("active_gradients", ()))),
        "path": sum(np.asarray(log.get("update_norm", ())).tolist()),
    }


def _chunk_steps(plan: Plan, engine: Engine, hessian_every: int) -> int:
    """How many steps may pass between two ticks."""
    steps = brief_steps(plan.loop)
    if engine is not Learner or plan.loop.controller.name not in CONTROLLERS:
        steps //= _PYTHON_SLOWDOWN
    if hessian_every:  # a Hessian costs about as many steps as there are parameters
        steps //= 1 + plan.loop.parameter_count // hessian_every
    return max(1, min(steps, _CHUNK_OUTPUTS // (plan.loop.batch * plan.loop.layers[-1])))


def _joined(logs: list[Log]) -> Log:
    if len(logs) < 2:
        return logs[0] if logs else {}
    return {name: np.concatenate([log[name] for log in logs]) for name in logs[0]}
