"""Running a plan, and measuring what its verdict rests on.

Runs that differ only in η and the controller's constants go side by side. They share their data,
and their figures come from stacked arrays. No run's result depends on which others are beside it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fixloop.engine.learner import MAX_STEPS, Learner
from fixloop.engine.loop import Loop
from fixloop.learners.controllers.registry import CONTROLLERS
from fixloop.progress import Progress
from fixloop.studies.constant_scale import ConstantScale, ScaleCounter
from fixloop.studies.datapaths import has_gradient
from fixloop.studies.drift import Samples
from fixloop.studies.plan import Plan
from fixloop.studies.pretraining import brief_steps, mean_errors
from fixloop.studies.scoring import Chunk, Scores
from fixloop.studies.step_figures import ALPHA, WatchedSteps, by_run
from fixloop.studies.stepping import Advance, Sink, Stepping, WithLogs, WithoutLogs
from fixloop.studies.stream_figures import first_blow_up, frozen_scores, stream_figures
from fixloop.studies.verdicts import TAIL_STEPS, Evidence

_PYTHON_SLOWDOWN = 1000
_CHUNK_OUTPUTS = 1 << 18


class Engine(Protocol):
    """Makes something that works as the engine's `Learner` does."""

    def __call__(
        self, loop: Any, theta: Any, log: str, log_every: int, hessian_every: int
    ) -> Any: ...


class Trial(NamedTuple):
    """A finished run."""

    loop: Loop
    learner: Any
    evidence: Evidence
    scores: Scores
    frozen_scores: Scores
    after_drift: dict[str, float | None]
    """The summary's columns on the first steps from the onset of drift."""
    constant_scale: ConstantScale | None


class Trials:
    """The plan under each of `loops`, which have its program and formats; by default its own.

    Every step of the tail, and of as many from the drift on, is logged whatever the study keeps,
    so that logging changes no verdict. `sink` takes the log of a single run, chunk by chunk.
    """

    def __init__(
        self,
        plan: Plan,
        loops: Sequence[Loop] = (),
        engine: Engine = Learner,
        sink: Sink | None = None,
        tick: Progress | None = None,
    ) -> None:
        self._plan, self._loops, self._engine, self._tick = plan, loops or [plan.loop], engine, tick
        log = plan.recipe.log
        level, hessian_every = (log.level, log.hessian_every) if sink else ("basic", 0)
        self._learners = [self._new_learner(it, level, hessian_every) for it in self._loops]
        first, runs = self._learners[0], len(self._learners)
        self._stepping: Stepping = WithLogs(sink, plan.log_every)
        if engine is Learner:
            first.expect(plan.steps * runs)
            self._stepping = self._stepping if sink else WithoutLogs(first)
        self._chunk_steps = _chunk_steps(plan, engine, hessian_every)
        self._variance = plan.variance
        counters = self._stepping.counters(first)
        tail = range(max(plan.onset, plan.steps - TAIL_STEPS), plan.steps)
        after = range(plan.onset, min(plan.onset + TAIL_STEPS, plan.steps))
        self._tail, self._after = (WatchedSteps(it, runs, counters) for it in (tail, after))
        self._spike_ends = {it.settled_step for it in plan.recipe.drift if it.kind == "spike"}
        self._tail_thetas: dict[int, list[float]] = {}
        self._errors = {name: [np.nan] * runs for name in ("error_at_drift", "error_before")}
        self._errors["error_after_spike"] = [0.0] * runs
        self._scores = Scores(plan.window_edges, plan.metric, runs)
        law = CONTROLLERS.get(plan.loop.controller.name)
        scales = math.ceil(plan.steps / plan.log_every) if law is None or law.adaptive else 0
        self._scales = [ScaleCounter(scales) for _ in range(runs)]

    def run(self) -> list[Trial]:
        self._learn()
        frozen = self._frozen()
        parts = zip(self._figures(frozen), self._after_drift(), strict=True)
        return [self._trial(run, frozen, *found) for run, found in enumerate(parts)]

    def _new_learner(self, loop: Loop, level: str = "basic", hessian_every: int = 0) -> Any:
        return self._engine(loop, self._plan.theta, level, MAX_STEPS, hessian_every)

    @property
    def _watched(self) -> tuple[WatchedSteps, ...]:
        return self._tail, self._after

    def _running(self) -> dict[int, Any]:
        return {run: it for run, it in enumerate(self._learners) if not it.stopped}

    def _learn(self) -> None:
        cuts = [end for it in self._watched for end in (it.steps.start, it.steps.stop)]
        for chunk in self._chunks(0, self._plan.steps, cuts):
            self._measure(chunk.first_step)
            self._advance(chunk)
            if not self._running():
                break
        self._measure(self._plan.steps)
        for run, learner in enumerate(self._learners):
            if learner.stopped:
                self._scores[run].fail_from(learner.steps_done)

    def _chunks(self, first_step: int, end: int, cuts: Iterable[int] = ()) -> Iterator[Chunk]:
        for chunk in self._plan.chunks(first_step, end, cuts, self._chunk_steps):
            yield chunk
            if self._tick:
                self._tick(self._learners[0].steps_done, self._plan.steps)

    def _measure(self, step: int) -> None:
        """Take what is due before `step`."""
        plan = self._plan
        if step == plan.onset:
            self._note_errors("error_at_drift", plan.probe)
            self._note_errors("error_before", plan.data.before)
        if step in self._spike_ends:
            earlier = self._errors["error_after_spike"].copy()
            self._note_errors("error_after_spike", plan.probe)
            latest = self._errors["error_after_spike"]
            latest[:] = map(max, earlier, latest)
        if step == self._tail.steps.start:
            self._tail_thetas = {run: it.theta.tolist() for run, it in self._running().items()}

    def _note_errors(self, name: str, rows: Samples) -> None:
        running = self._running()
        found = mean_errors(list(running.values()), rows, self._plan.metric)
        for run, error in zip(running, found, strict=True):
            self._errors[name][run] = error

    def _advance(self, chunk: Chunk) -> None:
        outputs = np.empty((chunk.steps, self._plan.loop.batch, chunk.y.shape[1]))
        errors = np.full((len(self._learners), chunk.steps), np.nan)
        advance, truth = self._stepping.through(chunk, outputs), chunk.truth
        for run, learner in self._running().items():
            self._advance_one(run, advance, chunk.first_step)
            if learner.stopped:
                outputs[learner.steps_done - chunk.first_step :] = np.nan
            errors[run] = self._plan.metric.step_errors(outputs, truth)
        self._scores.add(chunk.first_step, errors)

    def _advance_one(self, run: int, advance: Advance, step: int) -> None:
        every, scales = self._plan.log_every, self._scales[run]
        watching = [it for it in self._watched if step in it.steps]
        rows = advance(self._learners[run], 1 if watching else every * (not scales.is_ruled_out))
        for watched in watching:
            watched.add(run, step, rows)
        if not scales.is_ruled_out:
            scales.add(rows[-step % every :: every, ALPHA] if watching else rows[:, ALPHA])

    def _frozen(self) -> Scores:
        plan = self._plan
        return frozen_scores(plan, self._engine, lambda: self._new_learner(plan.loop), self._chunks)

    def _figures(self, frozen: Scores) -> Iterator[dict[str, Any]]:
        """For each run, the fields of its Evidence that come from arrays."""
        plan, errors = self._plan, dict[str, Any](self._errors)
        errors["held_out_error"] = [None] * len(self._learners)
        if plan.data.held_out:
            errors["held_out_error"] = mean_errors(self._learners, plan.probe, plan.metric)
        tail = self._tail_figures()
        parts = zip(by_run(**errors), stream_figures(plan, self._scores, frozen), tail, strict=True)
        return (errors | stream | last_steps for errors, stream, last_steps in parts)

    def _tail_figures(self) -> Iterable[dict[str, Any]]:
        return self._tail.tail_figures(has_gradient(self._plan.loop.program))

    def _after_drift(self) -> Iterable[dict[str, Any]]:
        return self._after.summary_columns()

    def _trial(
        self, run: int, frozen: Scores, figures: dict[str, Any], after_drift: dict[str, Any]
    ) -> Trial:
        loop, scores, evidence = self._loops[run], self._scores[run], self._evidence(run, figures)
        if evidence.may_have_blown_up:
            start_again = lambda: self._new_learner(loop)  # noqa: E731
            step = first_blow_up(self._plan, scores, frozen, start_again, self._chunks)
            evidence = replace(evidence, blow_up_step=step)
        constant = self._scales[run].constant()
        return Trial(loop, self._learners[run], evidence, scores, frozen, after_drift, constant)

    def _evidence(self, run: int, figures: dict[str, Any]) -> Evidence:
        plan, loop, learner = self._plan, self._loops[run], self._learners[run]
        theta = learner.theta.tolist()
        return Evidence(
            **figures,
            variance=self._variance,
            target=plan.target,
            stopped=learner.stopped,
            blow_up_step=None,
            tail=len(self._tail.steps),
            distance=math.dist(theta, self._tail_thetas.get(run, theta)),
            batch_accumulator_overflows=_batch_accumulator_overflows(loop, learner.overflows),
            learning_rate=loop.learning_rate,
            cast_rate=loop.rate,
            classifies=bool(plan.recipe.data.classes),
            rate_remark=loop.rate_remark,
            steps=learner.steps_done,
            drifted=bool(plan.recipe.drift or plan.recipe.data.file),
        )


def runs_side_by_side(plan: Plan, engine: Engine) -> int:
    """How many runs of this plan may go together, and between them take a tick's steps."""
    return max(_steps_a_tick(plan.loop, engine) // plan.steps, 1) if engine is Learner else 1


def _batch_accumulator_overflows(loop: Loop, overflows: dict[str, list[int]]) -> int:
    leader = loop.program.roles.standard_role
    totals = ((name, sum(counts)) for name, counts in overflows.items() if any(counts))
    return sum(total for name, total in totals if leader(name) == "batch_accumulator")


def _steps_a_tick(loop: Loop, engine: Engine) -> int:
    is_compiled = engine is Learner and loop.controller.name in CONTROLLERS
    return brief_steps(loop) // (1 if is_compiled else _PYTHON_SLOWDOWN)


def _chunk_steps(plan: Plan, engine: Engine, hessian_every: int) -> int:
    steps = _steps_a_tick(plan.loop, engine)
    if hessian_every:  # a Hessian costs about as many steps as there are parameters
        steps //= 1 + plan.loop.parameter_count // hessian_every
    return max(1, min(steps, _CHUNK_OUTPUTS // (plan.loop.batch * plan.loop.layers[-1])))
