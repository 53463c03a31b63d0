"""A study, engine against oracle: what was compared, and what differs."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from threadpoolctl import threadpool_limits

from fixloop.diffing.lockstep import Engine, RunDiff, diff_run
from fixloop.diffing.sampling import Sample
from fixloop.engine.learner import Learner
from fixloop.errors import InputError
from fixloop.progress import Progress, silent
from fixloop.studies.datapaths import is_users
from fixloop.studies.study import Study
from fixloop.sweeps import workers as pools
from fixloop.sweeps.identity import runs_users_code
from fixloop_compare.mismatch import Mismatch

_WORTH_SHARING = 8  # runs; with fewer, a progress bar that moves once a run would say too little


@dataclass(frozen=True)
class StudyDiff:
    runs: list[RunDiff]
    study_runs: int

    @property
    def mismatches(self) -> list[Mismatch]:
        """The first of each run that has one."""
        return [run.first for run in self.runs if run.first]

    @property
    def passed(self) -> bool:
        return not self.mismatches

    @property
    def compared(self) -> dict[str, Any]:
        whole = all(run.stretches[0].start == 0 and _reached_end(run) for run in self.runs)
        return {
            "runs": len(self.runs),
            "of_runs": self.study_runs,
            "steps": sum(run.steps for run in self.runs),
            "of_steps": sum(run.run_steps for run in self.runs),
            "values": sum(run.values for run in self.runs),
            "hessians": sum(run.hessians for run in self.runs),
            "steps_by": dict(sum((run.steps_by for run in self.runs), Counter[str]())),
            "stopped_runs": sum(run.stopped for run in self.runs),
            "complete": whole and len(self.runs) == self.study_runs,
        }

    def as_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "compared": self.compared,
            "mismatches": [
                {"run": run.name} | run.first.as_dict() for run in self.runs if run.first
            ],
            "runs": [_run_as_dict(run) for run in self.runs],
        }


def _reached_end(run: RunDiff) -> bool:
    return len(run.stretches) == 1 and (run.stopped or run.steps == run.run_steps)


def _run_as_dict(run: RunDiff) -> dict[str, Any]:
    return {
        "name": run.name,
        "compared_steps": [[stretch[0], stretch[-1]] for stretch in run.stretches],
        "stopped": run.stopped,
        "differing_steps": run.differing_steps,
        "differing_evaluators": run.differing_evaluators,
        "shared_state": [mismatch.as_dict() for mismatch in run.shared],
        "free_running": run.free.as_dict() if run.free else None,
    }


def ticker(samples: Sequence[Sample], progress: Progress) -> Callable[[], None]:
    """Something to call after each step."""
    total, done = sum(sample.steps for sample in samples), count(1)
    return lambda: progress(next(done), total)


def diff_study(
    study: Study,
    samples: Sequence[Sample],
    *,
    engine: Engine = Learner,
    options: Sequence[str] = (),
    workers: int = 1,
    progress: Progress = silent,
) -> StudyDiff:
    """`engine` may be any class that works as the engine's Learner. `options` go into replays."""
    compare = partial(_diff_with_replays, study.source, options, engine)
    if workers > 1 and len(samples) >= _WORTH_SHARING and _can_share(study, engine):
        runs = _in_processes(compare, samples, min(workers, len(samples)), progress)
    else:
        runs = list(map(partial(compare, tick=ticker(samples, progress)), samples))
    return StudyDiff(runs, len(study.names))


def _can_share(study: Study, engine: Engine) -> bool:
    """The oracle is all Python, so threads would gain nothing. Users' code may not be sent."""
    has_own_datapath = any(is_users(cell.settings.get("datapath")) for cell in study.samples())
    return pools.can_fork() and not (has_own_datapath or runs_users_code(study, engine))


def _in_processes(
    compare: Callable[[Sample], RunDiff], samples: Sequence[Sample], count: int, progress: Progress
) -> list[RunDiff]:
    runs, done, total = [], 0, sum(sample.steps for sample in samples)
    with threadpool_limits(1), pools.processes(count) as pool:
        progress(done, total)
        for sample, run in zip(samples, pool.executor.map(compare, samples), strict=True):
            runs.append(run)
            progress(done := done + sample.steps, total)
    return runs


def _diff_with_replays(
    source: str,
    options: Sequence[str],
    engine: Engine,
    sample: Sample,
    tick: Callable[[], None] = lambda: None,
) -> RunDiff:
    try:
        run = diff_run(sample, engine, tick)
    except InputError as error:
        raise InputError(f"{source}: {error} (in {sample.cell.name})") from None
    command = ["fixloop", "diff", source, *options, "--run", run.name]
    run.shared = [_with_replay(it, [*command, "--step", str(it.step)]) for it in run.shared]
    # A fault that builds up between steps needs the steps before it.
    run.free = run.free and _with_replay(run.free, [*command, "--all"])
    return run


def _with_replay(mismatch: Mismatch, command: list[str]) -> Mismatch:
    return replace(mismatch, subject="engine", replay=shlex.join(command))
