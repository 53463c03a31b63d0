"""A whole check: learn what the device traces, aim cases, run them, and explain a failure."""

import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from fixloop.errors import InputError
from fixloop.firmware.checking.bench import Bench, Failure
from fixloop.firmware.checking.bins import bins_of
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.covering import Aimed
from fixloop.firmware.checking.devices import CommandDevice, Device, ObjectDevice
from fixloop.firmware.checking.diagnosis import diagnosis
from fixloop.firmware.checking.folders import Export
from fixloop.firmware.checking.model import Model
from fixloop.firmware.checking.naming import Names
from fixloop.firmware.checking.plans import plan_for
from fixloop.firmware.checking.report import Report, reserve_folder, write_report
from fixloop.firmware.checking.shrinking import shrunk
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Trials
from fixloop.firmware.job import Job
from fixloop.progress import Progress, silent
from fixloop.settings import Settings

MAX_PRODUCTS = 20_000  # batch × parameters
FIRST_STEPS = 101  # a prime, so that few periods of tracing end on the last step
_RANDOM_CASES, _RANDOM_STEPS = 20, 12  # at an effort of 1

Stage = Callable[[str], AbstractContextManager[Progress]]


class _Options(Settings):
    seed: int = Field(ge=0)
    effort: float = Field(gt=0, le=1000)
    timeout: float = Field(gt=0, le=86_400)


def check(
    folder: str | Path,
    device: Sequence[str | Path] | Device,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    effort: float = 1.0,
    timeout: float = 60.0,
    stage: Stage = lambda label: nullcontext(silent),
) -> Report:
    """Test a device against the design of an exported folder.

    `device` is a command as a list of words, or an object with a method `run`. The report and
    any failing case are saved in `out`, if that is given.
    """
    options = _Options.parse({"seed": seed, "effort": effort, "timeout": timeout})
    export = Export(Path(folder))
    _check_size(export.job)
    runner, name = _runner(export, device, options.timeout)
    if out is not None:
        reserve_folder(Path(out))
    session = _Session(Bench(export.job, runner), options, stage)
    failure = session.first_failure()
    record: dict[str, Any] = {
        "run": export.job.name,
        "device": name,
        "seed": seed,
        "effort": effort,
    }
    record |= session.coverage() | {"passed": failure is None, "failure": None}
    if failure:
        with stage("Shrinking") as progress:
            small = shrunk(session.bench, failure, progress)
        saved = None if out is None else str(export.save(small.case, small.trace, Path(out)))
        with stage("Trying changes") as progress:
            record["failure"] = diagnosis(
                failure, small, session.bench, session.trials, session.aimed, progress
            )
        record["failure"]["folder"] = saved
    if out is not None:
        write_report(Path(out), Report(record))
    return Report(record)


def _check_size(job: Job) -> None:
    if (products := job.loop.batch * job.loop.parameter_count) > MAX_PRODUCTS:
        raise InputError(
            f"{job.name}: batch × parameters is {products:,}, over the limit of {MAX_PRODUCTS:,} "
            "for a check; build the same firmware with narrower layers or a smaller batch"
        )


def _runner(
    export: Export, device: Any, timeout: float
) -> tuple[CommandDevice | ObjectDevice, str]:
    if isinstance(device, list | tuple):
        return CommandDevice(export, device, timeout), shlex.join(map(str, device))
    if isinstance(device, type) or not callable(getattr(device, "run", None)):
        raise InputError(
            f"a device is a list of a command's words, or an object with a method "
            f"run(inputs, targets, weights), not {device!r:.60}"
        )
    return ObjectDevice(export, device, timeout), type(device).__name__


@dataclass
class _Session:
    bench: Bench
    options: _Options
    stage: Stage
    trials: Trials | None = None

    def __post_init__(self) -> None:
        self._hit_by: dict[int, int] = {}  # a bin's number, and that of its case
        self.aimed: dict[int, Case] = {}  # by the bin's number
        self._has_searched = False

    def first_failure(self) -> Failure | None:
        own = Case.of_job(self.bench.design, FIRST_STEPS)
        failure = self.bench.failure(self._first_case(own))
        if view := self.bench.view:
            model = Model(self.bench.design, view)
            self.trials = Trials(model, bins_of(model))
            failure = failure or self._run(self._unaimed(own, model)) or self._aimed(self.trials)
        return failure

    def _first_case(self, own: Case) -> Case:
        """The folder's own run, or as much of it as is not void."""
        case = own.lasting(FIRST_STEPS)
        if not (steps := case.sound_steps(self.bench.design)):
            raise InputError(
                f"{self.bench.design.name}: its first step is void; export another run"
            )
        return case.lasting(steps)

    def _unaimed(self, own: Case, model: Model) -> list[Aimed]:
        """A saved failure replays here. Random cases find gross faults before any search."""
        stimulus = Stimulus(model, model.view.length_from(_RANDOM_STEPS), _RANDOM_STEPS)
        rng = np.random.default_rng(self.options.seed)
        drawn = stimulus.drawn(math.ceil(_RANDOM_CASES * self.options.effort), rng)
        short = [own.lasting(model.view.length_from(own.steps))] if own.steps < FIRST_STEPS else []
        cases = [*short, *map(stimulus.case, drawn.T)]
        return [Aimed(it, []) for it in cases if it.sound_steps(model.design) == it.steps]

    def _aimed(self, trials: Trials) -> Failure | None:
        with self.stage("Aiming at bins") as progress:
            plan = plan_for(trials, self.options.seed, self.options.effort, progress)
        trials.bins = [
            it._replace(proof=plan.proofs.get(at, it.proof)) for at, it in enumerate(trials.bins)
        ]
        self.aimed = {number: it.case for it in plan.cases for number in it.bins}
        self._has_searched = True
        return self._run(plan.cases)

    def _run(self, cases: list[Aimed]) -> Failure | None:
        with self.stage("Running the device") as progress:
            for done, (case, bins) in enumerate(cases, 1):
                if failure := self.bench.failure(case):
                    return failure
                self._hit_by |= dict.fromkeys(bins, self.bench.runs)
                progress(done, len(cases))
        return None

    def coverage(self) -> dict[str, Any]:
        view = self.bench.view
        return {
            "cases": self.bench.runs,
            "values": self.bench.values,
            "tensors": [str(it) for it in view.places] if view else [],
            "traced": view and view.when,
            "bins": list(self._bins(self.trials)) if self.trials else [],
        }

    def _bins(self, trials: Trials) -> Iterator[dict[str, Any]]:
        names = Names(trials.model)
        for number, it in enumerate(trials.bins):
            pending = not self._has_searched or number in self.aimed
            status = "unreachable" if it.proof else "not_run" if pending else "missed"
            case = self._hit_by.get(number)
            yield names.entry(it) | {
                "status": "hit" if case else status,
                "case": case,
                "proof": it.proof,
            }
