"""Searches for the change of settings under which a failed trace would have passed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fixloop.errors import InputError
from fixloop.firmware.changes import Change, recast_changes, single_changes
from fixloop.firmware.constants import constant_changes
from fixloop.firmware.job import Job
from fixloop.firmware.replay import Difference, Replay
from fixloop.firmware.trace import Trace
from fixloop.progress import Progress

# The search ends after this much work, counted in products: about a minute. Opening a step up in
# Python costs as much as many products do.
MAX_WORK = 500_000_000_000
_OPENED_STEP_WORK = 3_000_000
_STEP_WORK = 5_000


@dataclass
class Explanation:
    causes: list[list[str]] = field(default_factory=list)
    """Each is one change, or two together, under which the whole trace passes."""
    closest: str | None = None
    """Without a cause: the change that follows the trace furthest, if it reaches a later step."""
    closest_step: int | None = None
    tried: int = 0
    exhaustive: bool = True


def explain(job: Job, trace: Trace, first: Difference, progress: Progress) -> Explanation:
    search = _Search(trace, progress)
    explanation = search.explanation
    gains = list(search.gains(job, _changes(job, trace, first), first))
    if all(difference for _, difference in gains):
        gains += search.gains(job, recast_changes(job), first)
    explanation.causes = [[change.description] for change, left in gains if left is None]
    partial = [(change, left) for change, left in gains if left]
    if partial and not explanation.causes:
        best, left = max(partial, key=lambda gain: gain[1].position)
        changed = best.apply(job)
        seconds = search.gains(changed, _changes(changed, trace, left), left)
        explanation.causes = [
            [best.description, second.description] for second, rest in seconds if rest is None
        ]
        if not explanation.causes and left.step > first.step:
            explanation.closest, explanation.closest_step = best.description, left.step
    return explanation


def _changes(job: Job, trace: Trace, first: Difference) -> list[Change]:
    return [*constant_changes(job, trace, first.step), *single_changes(job)]


class _Search:
    def __init__(self, trace: Trace, progress: Progress) -> None:
        self.explanation = Explanation()
        self._trace, self._progress, self._work = trace, progress, 0

    def gains(
        self, job: Job, changes: list[Change], first: Difference
    ) -> Iterator[tuple[Change, Difference | None]]:
        """The changes that get past `first`, each with the difference that it leaves."""
        # Nearly every change fails at once or at `first`, so a few steps sift them.
        early = [step for step in self._trace.steps if step <= first.step] or [first.step]
        sieve = sorted({early[0], early[len(early) // 64], early[len(early) // 8], early[-1]})
        total = self.explanation.tried + len(changes)
        for change in changes:
            if self._work > MAX_WORK:
                self.explanation.exhaustive = False
                return
            self.explanation.tried += 1
            self._progress(self.explanation.tried, total)
            try:
                yield from self._gain(change, change.apply(job), sieve, first)
            except InputError:
                continue  # no valid run, such as a rate format too coarse for η

    def _gain(
        self, change: Change, job: Job, sieve: list[int], first: Difference
    ) -> Iterator[tuple[Change, Difference | None]]:
        for steps in (sieve, self._trace.steps):
            left = self._replay(job, steps)
            if left and left.position <= first.position:
                return
        yield change, left

    def _replay(self, job: Job, steps: Iterable[int]) -> Difference | None:
        replay = Replay(job, self._trace)
        difference = replay.first_difference(steps)
        step_work = job.loop.batch * job.loop.parameter_count + _STEP_WORK
        self._work += replay.steps_done * step_work + replay.steps_opened * _OPENED_STEP_WORK
        return difference
