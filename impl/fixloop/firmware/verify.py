"""Checks a trace against the engine or the oracle, and words the outcome."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.firmware.explain import Explanation, explain
from fixloop.firmware.job import Job
from fixloop.firmware.oracle_replay import OracleRecorder, within_the_oracle
from fixloop.firmware.replay import Difference, Replay, engine_for, tolerance_of
from fixloop.firmware.stand_ins import source_of
from fixloop.firmware.trace import Trace
from fixloop.formats.fixed import parse_format
from fixloop.progress import Progress, silent
from fixloop_compare.comparison import void_mismatch
from fixloop_compare.mismatch import Mismatch

CAUSES_SHOWN = 8


@dataclass(frozen=True)
class Verification:
    job: Job
    trace: Trace
    reference: str
    difference: Difference | None
    explanation: Explanation | None = None

    @property
    def passed(self) -> bool:
        return self.difference is None

    @property
    def value_count(self) -> int:
        return sum(series.count for series in self.trace.series)

    @property
    def mismatch(self) -> Mismatch | None:
        if self.difference is None:
            return None
        mismatch = _mismatch(self.job.loop, self.trace, self.difference)
        return replace(mismatch, subject="trace", reference=self.reference)

    def explained(self, progress: Progress = silent) -> "Verification":
        """With the likely causes of its mismatch. The search always runs on the engine."""
        if self.difference is None:
            return self
        return replace(self, explanation=explain(self.job, self.trace, self.difference, progress))

    def as_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "run": self.job.name,
            "reference": self.reference,
            "values": self.value_count,
            "steps_traced": len(self.trace.steps),
            "steps": self.job.steps,
            "tensors": [
                str(source_of(self.job.loop, it.place).entry.place) for it in self.trace.series
            ],
            "remarks": list(self.trace.remarks),
            "mismatch": self.mismatch and self.mismatch.as_dict(),
            "explanation": self.explanation and asdict(self.explanation),
        }

    def outcome(self) -> str:
        mismatch = self.mismatch
        lines = [str(mismatch), *_sign_hint(mismatch)] if mismatch else [self._pass()]
        return "\n".join([*lines, *self.trace.remarks])

    def _pass(self) -> str:
        steps, tensors = len(self.trace.steps), len(self.trace.series)
        return (
            f"Passed: {self.value_count:,} values agree with the {self.reference} "
            f"({tensors} {'tensor' if tensors == 1 else 'tensors'}, "
            f"{steps:,} of the {self.job.steps:,} steps of {self.job.name})."
        )


def verify(
    job: Job, trace: Trace, reference: str = "engine", progress: Progress = silent
) -> Verification:
    job = job.resolved()
    if reference == "oracle":
        trace = within_the_oracle(job, trace)
    replay = Replay(job, trace, OracleRecorder if reference == "oracle" else engine_for)
    difference = replay.first_difference(progress=progress)
    return Verification(job, trace, reference, difference)


def describe(explanation: Explanation) -> str:
    causes, tried = [", and ".join(cause) for cause in explanation.causes], explanation.tried
    if not causes:
        lines = [
            f"Nothing explains the trace: {tried:,} changes of datapath, format or setting fail."
        ]
    elif len(causes) == 1:
        changes = "one change" if len(explanation.causes[0]) == 1 else "two changes"
        lines = [f"Likely cause: {causes[0]}.", f"With {changes}, every value in the trace agrees."]
    else:
        kind = "single changes" if len(explanation.causes[0]) == 1 else "pairs of changes"
        lines = [f"Each of {len(causes)} {kind} explains the whole trace; the likeliest first:"]
        lines += [f"  {cause}" for cause in causes[:CAUSES_SHOWN]]
        if len(causes) > CAUSES_SHOWN:
            lines.append(f"  ... and {len(causes) - CAUSES_SHOWN} more, which --json lists.")
        lines.append("This trace cannot tell them apart; more tensors or steps may.")
    if explanation.closest:
        lines.append(
            f"Closest: {explanation.closest}. It fails at step {explanation.closest_step}."
        )
    if not explanation.exhaustive:
        lines.append("The search reached its limit on work; a shorter trace lets it try more.")
    return "\n".join(lines)


def _mismatch(loop: Loop, trace: Trace, difference: Difference) -> Mismatch:
    step, element = difference.step, difference.element
    if difference.expected is None:
        return void_mismatch(expected_void=True, step=step)
    series = trace.series[difference.series]
    source, row = source_of(loop, series.place), series.rows_within(step, step).start
    place, _, shape, format, origin = source.entry
    tolerance = tolerance_of(series, row, source)
    return Mismatch(
        origin,
        place.name,
        difference.expected,
        float(series.real_values(row, format)[element]),
        step=step,
        layer=place.layer,
        index=tuple(map(int, np.unravel_index(element, shape))),
        format=str(format) if tolerance is None else None,
        bound=None if tolerance is None else float(tolerance[element]),
    )


def _sign_hint(mismatch: Mismatch) -> Iterator[str]:
    format = parse_format(mismatch.format or "float")
    if not format.is_float and mismatch.expected < 0 and mismatch.lsbs == 1 << format.width:
        yield "These are the same bits. Was the code printed unsigned? Verilog needs $signed(...)."
