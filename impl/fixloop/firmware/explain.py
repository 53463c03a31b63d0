"""Searches for the change of settings under which a failed trace would have passed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from fixloop.errors import InputError
from fixloop.firmware.changes import Change, controller_changes, data_changes, setting_changes
from fixloop.firmware.constant_changes import constant_changes
from fixloop.firmware.datapath_changes import datapath_changes
from fixloop.firmware.format_changes import FormatChanges
from fixloop.firmware.job import Job
from fixloop.firmware.reach import Reach
from fixloop.firmware.replay import Difference, Replay
from fixloop.firmware.trace import Trace
from fixloop.progress import Progress

# The search ends after this much work, counted in products: about a minute. Starting a run, taking
# a step and comparing a value each cost as much as some number of products do.
MAX_WORK = 500_000_000_000
_RUN_WORK, _STEP_WORK, _VALUE_WORK = 15_000_000, 5_000, 100
_FIRST_BLOCK = 2  # steps; nearly every wrong change fails within them
# Among thousands of changes, some pass a few more steps by luck.
_CLOSEST_STEPS, _CLOSEST_FACTOR = 10, 2

Runs = Sequence[tuple[Job, Trace]]


@dataclass
class Explanation:
    causes: list[list[str]] = field(default_factory=list)
    """Each is one change, or two together, under which the whole trace passes."""
    closest: str | None = None
    """Without a cause: the change that follows the trace furthest, if that is far beyond luck."""
    closest_step: int | None = None
    tried: int = 0
    exhaustive: bool = True


class _Gain(NamedTuple):
    """A change that gets past the first difference."""

    change: Change
    job: Job
    left: Difference | None


def explain(
    job: Job, trace: Trace, first: Difference, progress: Progress, others: Runs = ()
) -> Explanation:
    """A cause must also fit `others`, which are further runs of the same device."""
    search = _Search(trace, progress)
    explanation, gains = search.explanation, search.gains(job, first, others)
    explanation.causes = [[cause] for cause in _causes(gains)]
    partial = [(it.left, it) for it in gains if it.left]
    if partial and not explanation.causes:
        left, best = max(partial, key=lambda pair: pair[0].position)
        others = [(best.change.apply(run).resolved(), its_trace) for run, its_trace in others]
        seconds = _causes(search.gains(best.job.resolved(), left, others))
        explanation.causes = [[best.change.description, second] for second in seconds]
        if not seconds and _is_far_beyond(left, first, trace):
            explanation.closest, explanation.closest_step = best.change.description, left.step
    return explanation


def _causes(gains: list[_Gain]) -> list[str]:
    whole = {it.change.description: it.change for it in gains if it.left is None}
    return [description for description, change in whole.items() if change.refines not in whole]


def _is_far_beyond(left: Difference, first: Difference, trace: Trace) -> bool:
    before, after = trace.steps.searchsorted([first.step, left.step])
    return bool(after >= max(before + _CLOSEST_STEPS, before * _CLOSEST_FACTOR))


def _rounds(job: Job, trace: Trace, first: Difference, reach: Reach) -> Iterator[list[Change]]:
    """Changes of one kind often mimic those of another, so the likelier kinds come first."""
    yield list(datapath_changes(job.loop))
    formats, constants = FormatChanges(job, reach), constant_changes(job, trace, first.step)
    yield [*constants, *setting_changes(job.loop), *data_changes(), *formats.near()]
    yield formats.far()
    yield formats.recast()
    yield list(controller_changes(job.loop))


class _Search:
    def __init__(self, trace: Trace, progress: Progress) -> None:
        self.explanation = Explanation()
        self._trace, self._progress, self._work = trace, progress, 0

    def gains(self, job: Job, first: Difference, others: Runs) -> list[_Gain]:
        """Those of every round up to the first that explains the whole trace."""
        gains, reach = list[_Gain](), Reach(job, self._trace, first)
        for changes in _rounds(job, self._trace, first, reach):
            for change in self._counted(changes):
                with suppress(InputError):  # no valid run, such as a rate format too coarse for η
                    changed = change.apply(job)
                    if _only_other_settings(job, changed) and not reach.differs_in(changed.loop):
                        continue
                    left = self._replay(changed, self._trace)
                    if left.position > first.position if left else self._fits(change, others):
                        gains.append(_Gain(change, changed, left))
            if _causes(gains) or not self.explanation.exhaustive:
                break
        return gains

    def _counted(self, changes: list[Change]) -> Iterator[Change]:
        total = self.explanation.tried + len(changes)
        for change in changes:
            if self._work > MAX_WORK:
                self.explanation.exhaustive = False
                return
            self.explanation.tried += 1
            self._progress(self.explanation.tried, total)
            yield change

    def _fits(self, change: Change, runs: Runs) -> bool:
        return not any(self._replay(change.apply(job), trace) for job, trace in runs)

    def _replay(self, job: Job, trace: Trace) -> Difference | None:
        replay = Replay(job, trace)
        difference = replay.first_difference(_FIRST_BLOCK)
        step_work = job.loop.batch * job.loop.parameter_count + _STEP_WORK
        self._work += _RUN_WORK + replay.learner.steps_done * step_work
        self._work += replay.values_compared * _VALUE_WORK
        return difference


def _only_other_settings(job: Job, changed: Job) -> bool:
    """Changes of data are always replayed, and those of formats have been sifted already."""
    same_data = changed.theta is job.theta and changed.phases is job.phases
    same_program = changed.loop.program is job.loop.program
    return same_data and (not same_program or changed.loop.precision == job.loop.precision)
