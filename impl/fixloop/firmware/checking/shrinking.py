"""Shrinks a failure to few steps and few values other than zero (CHECK-5)."""

import numpy as np

from fixloop.firmware.checking.bench import Bench, Failure
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.replay import engine_for, run_until
from fixloop.learners.classification import CROSS_ENTROPY
from fixloop.progress import Progress

MAX_RUNS = 400


def shrunk(bench: Bench, failure: Failure, progress: Progress) -> Failure:
    """A hang is left as it is, as every try would take the whole timeout."""
    if failure.kind == "hang" or bench.view is None:
        return failure
    shrinker, before = _Shrinker(bench, failure, progress), None
    while shrinker.best is not before:
        before = shrinker.best
        shrinker.drop_steps()
        shrinker.zero_values()
    return shrinker.best


class _Shrinker:
    def __init__(self, bench: Bench, failure: Failure, progress: Progress) -> None:
        assert bench.view
        self._bench, self._view, self._progress = bench, bench.view, progress
        self.best, self._tried = failure, set[bytes]()
        self._hung = False  # which ends the tries

    def drop_steps(self) -> None:
        self._drop_last_steps()
        case = self.best.case
        for steps in self._shorter_lengths():
            if self._adopt(self._ending(case, steps)):
                break
        for step in reversed(range(self.best.case.steps - 1)):
            theta, x, y = self.best.case
            self._adopt(Case(theta, np.delete(x, step, 0), np.delete(y, step, 0)))

    def _drop_last_steps(self) -> None:
        """By bisection, as a device that traces only its last step does not say when it erred."""
        lengths = self._shorter_lengths()
        while lengths:
            middle = len(lengths) // 2
            failed = self._adopt(self.best.case.lasting(lengths[middle]))
            lengths = lengths[:middle] if failed else lengths[middle + 1 :]

    def _shorter_lengths(self) -> list[int]:
        return [it for it in range(1, self.best.case.steps) if self._view.length_from(it) == it]

    def _ending(self, case: Case, steps: int) -> Case:
        """Its last steps, from the θ that the engine has by then."""
        job = case.job(self._bench.design)
        learner = engine_for(job)
        run_until(job, learner, case.steps - steps)
        return Case(learner.theta, case.x[-steps:], case.y[-steps:])

    def zero_values(self) -> None:
        """In ever smaller runs of neighbours."""
        size = np.count_nonzero(self.best.case.values)
        while size and len(self._tried) < MAX_RUNS:
            places = self._optional_places()
            for start in reversed(range(0, len(places), size)):
                values = self.best.case.values
                values[places[start : start + size]] = 0
                self._adopt(self.best.case.with_values(values))
            size //= 2

    def _optional_places(self) -> np.ndarray:
        """Those of the values other than zero, but for a classifier's labels."""
        case, classifies = self.best.case, self._bench.design.loop.loss == CROSS_ENTROPY
        return np.flatnonzero(case.values[: -case.y.size if classifies else None])

    def _adopt(self, case: Case) -> bool:
        """Keeps the case if it fails in the same way."""
        key, traced = case.values.tobytes(), self._view.length_from(case.steps) == case.steps
        if not traced or self._hung or key in self._tried or len(self._tried) >= MAX_RUNS:
            return False
        if case.sound_steps(self._bench.design) < case.steps:
            return False
        self._tried.add(key)
        self._progress(len(self._tried), MAX_RUNS)
        failure = self._bench.failure(case)
        self._hung = failure is not None and failure.kind == "hang"
        if failure is None or failure.kind != self.best.kind:
            return False
        self.best = failure
        return True
