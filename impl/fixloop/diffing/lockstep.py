"""One run, engine against oracle.

The oracle runs free through each sampled stretch, and the engine is held to it in two ways. Each of
its evaluators is put into the oracle's state before every step and opened up, which finds the
tensor at fault. And its fastest runs free through `advance`, as in a long study, which finds faults
that only build up between steps.
"""

import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fixloop.diffing import advancing
from fixloop.diffing.oracle_engine import OracleLearner
from fixloop.diffing.sampling import Sample
from fixloop.diffing.table import table_of
from fixloop.engine.choosing import forced_evaluator
from fixloop.engine.learner import Learner
from fixloop.formats.arrays import Floats
from fixloop.studies.plan import Plan
from fixloop_compare.clauses import law_clause
from fixloop_compare.comparison import Comparison, array_mismatch, void_mismatch
from fixloop_compare.mismatch import Mismatch
from fixloop_compare.table import Opened, StepTable

# Enough to tell a rare fault from a constant one, without keeping the answer waiting.
_STEPS_AFTER_MISMATCH = 64
_EVALUATORS = ("fast", "careful", "numpy")

Engine = Callable[..., Any]
"""Works as the engine's Learner."""


@dataclass
class RunDiff:
    name: str
    run_steps: int
    stretches: list[range] = field(default_factory=list)
    values: int = 0
    hessians: int = 0
    stopped: bool = False
    differing_steps: int = 0  # from shared state
    shared: list[Mismatch] = field(default_factory=list)
    """Every tensor and field that differs in the first such step, the cause first."""
    free: Mismatch | None = None
    steps_by: Counter[str] = field(default_factory=Counter)
    """From shared state. Compiled code hands a step that it cannot prove to another evaluator."""
    differing_evaluators: list[str] = field(default_factory=list)  # in the step of `shared`

    @property
    def steps(self) -> int:
        return sum(map(len, self.stretches))

    @property
    def first(self) -> Mismatch | None:
        """The earliest mismatch. Within a step, the one from shared state says more."""
        found = [*self.shared[:1], *filter(None, [self.free])]
        return min(found, key=lambda mismatch: mismatch.step or 0, default=None)

    @property
    def is_over(self) -> bool:
        if self.stopped or self.first is None:
            return self.stopped
        since = self.first.step or 0
        later = sum(len(range(max(part.start, since), part.stop)) for part in self.stretches)
        return later >= _STEPS_AFTER_MISMATCH

    def note_shared(self, step: int, by_evaluator: dict[str, list[Mismatch]]) -> None:
        self.differing_steps += bool(by_evaluator)
        if by_evaluator and not self.shared:
            self.shared = [replace(it, step=step) for it in next(iter(by_evaluator.values()))]
            self.differing_evaluators = list(by_evaluator)

    def cover(self, step: int) -> None:
        follows = self.stretches and self.stretches[-1].stop == step
        self.stretches.append(range(self.stretches.pop().start if follows else step, step + 1))


def diff_run(
    sample: Sample, engine: Engine = Learner, tick: Callable[[], None] = lambda: None
) -> RunDiff:
    """Compare the sampled steps, and the void step if the run has one."""
    lockstep = _Lockstep(sample.cell.plan(), sample.hessian_step, engine, tick)
    for stretch in sample.stretches:
        lockstep.compare(stretch)
        if lockstep.result.is_over:
            break
    return lockstep.result


class _Lockstep:
    def __init__(
        self, plan: Plan, hessian_step: int | None, engine: Engine, tick: Callable[[], None]
    ) -> None:
        self._plan, self._hessian_step, self._engine, self._tick = plan, hessian_step, engine, tick
        forced = forced_evaluator()
        self._evaluators = _EVALUATORS if forced == "auto" else (forced,)
        self._free = self._new_engine(self._evaluators[0])
        self._oracle = OracleLearner(plan.loop, plan.theta)
        self._compare = Comparison(self._oracle.exact.loop, table_of(plan.loop))
        self.result = RunDiff(plan.name, plan.steps)
        starts = self._compare.thetas(self._oracle.exact.theta, self._free.theta)
        self._note_free(replace(mismatch, clause="DATAPATH-2", step=0) for mismatch in starts)

    def compare(self, stretch: range) -> None:
        if stretch.start > self._oracle.steps_done:
            stretch = self._skip_to(stretch)
        for piece in advancing.pieces(stretch):
            self._compare_piece(piece)
            self.result.stopped = self._free.stopped or self._oracle.stopped
            if self.result.is_over:
                return

    def _skip_to(self, stretch: range) -> range:
        """A run that stops on the way is taken again, up to its void step."""
        advancing.run_to(self._free, self._plan, stretch.start)
        if self._free.stopped:
            stretch = range(self._free.steps_done, self._free.steps_done + 1)
            self._free = self._new_engine(self._evaluators[0])
            advancing.run_to(self._free, self._plan, stretch.start)
        self._oracle.state = self._free.state
        return stretch

    def _new_engine(self, evaluator: str, hessian_every: int = 0) -> Any:
        plan = self._plan
        return self._engine(plan.loop, plan.theta, "full", 1, hessian_every, evaluator=evaluator)

    def _compare_piece(self, piece: range) -> None:
        rows = iter(advancing.logged_rows(self._free, self._plan, piece.stop))
        for step, x, y in self._plan.batches(piece.start, piece.stop):
            expected, limits = self._shared_step(step, x, y)
            row = next(rows, None)
            if expected is None or row is None:
                if (expected is None) != (row is None):
                    self._note_free(iter([void_mismatch(expected is None, step)]))
                break
            self._note_free(self._compare.records(expected["log"], row, limits))
        self._note_free(self._state_mismatches(self._free))

    def _shared_step(
        self, step: int, x: Floats, y: Floats
    ) -> tuple[Opened | None, Mapping[str, float]]:
        oracle, result = self._oracle.exact, self.result
        oracle.hessian_every = int(step == self._hessian_step)
        state, theta = self._oracle.state, oracle.theta
        expected = oracle.step(x.tolist(), y.tolist())
        limits = self._compare.limits(expected, theta) if expected else {}
        differing, compared = {}, dict[bytes, list[Mismatch]]()
        for evaluator in self._evaluators:
            opened = self._new_engine(evaluator, oracle.hessian_every)
            opened.state = state
            found = opened.step(x, y)
            # Evaluators nearly always agree, and exact comparisons are slow.
            if (whole := pickle.dumps((found, opened.state, opened.stopped))) not in compared:
                mismatches = list(self._compare.steps(expected, found, limits))
                compared[whole] = mismatches or list(self._state_mismatches(opened))
            if compared[whole]:
                differing[evaluator] = compared[whole]
            result.steps_by.update(opened.steps_by)
        result.note_shared(step, differing)
        result.values += _size(self._compare.table, expected)
        result.hessians += limits.get("lambda_max", math.inf) < math.inf
        result.cover(step)
        self._tick()
        return expected, limits

    def _state_mismatches(self, engine: Any) -> Iterator[Mismatch]:
        """What the last step handed on, which no log shows in full."""
        expected, found = self._oracle.state, engine.state
        step = max(expected["step"] - 1, 0)
        for mismatch in self._compare.thetas(expected["theta"], found["theta"]):
            yield replace(mismatch, step=step)
        if engine.stopped:  # DATAPATH-9 keeps θ, and promises no more of the state
            return
        clauses = {
            "controller": law_clause(self._plan.loop.controller.name),
            "datapath": "PROGRAM-2",
        }
        if expected["step"]:
            clauses |= dict.fromkeys(("previous_theta", "previous_gradient"), "CURVATURE-1")
        for key, clause in clauses.items():
            where = Mismatch(clause, f"{key}_state", None, None, step=step)
            yield from array_mismatch(where, expected[key], found[key])

    def _note_free(self, mismatches: Iterator[Mismatch]) -> None:
        self.result.free = self.result.free or next(mismatches, None)


def _size(table: StepTable, opened: Opened | None) -> int:
    """How many values a step holds."""
    if opened is None:
        return 0
    parts = [entry.value_in(opened) for entry in table if entry.name in opened]
    parts += (value for name, value in opened["log"].items() if name not in opened)
    return sum(np.asarray(part, object).size for part in parts if part is not None)
