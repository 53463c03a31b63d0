"""Checks a trace against the engine or the oracle, and words the outcome."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fixloop.diffing.oracle_engine import OracleLearner
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.firmware.explain import Explanation, explain
from fixloop.firmware.job import Job
from fixloop.firmware.replay import Difference, Replay
from fixloop.firmware.trace import Trace, trace_table
from fixloop.formats.fixed import parse_format
from fixloop.progress import Progress, silent
from fixloop_compare.comparison import void_mismatch
from fixloop_compare.mismatch import Mismatch

REFERENCES: dict[str, Callable[..., Any]] = {"engine": Learner, "oracle": OracleLearner}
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
            "tensors": [str(series.place) for series in self.trace.series],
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
    def steps() -> Iterator[int]:
        for done, step in enumerate(trace.steps, 1):
            yield step
            progress(done, len(trace.steps))

    job = job.resolved()
    difference = Replay(job, trace, REFERENCES[reference]).first_difference(steps())
    return Verification(job, trace, reference, difference)


def describe(explanation: Explanation) -> str:
    causes, tried = [", and ".join(cause) for cause in explanation.causes], explanation.tried
    if not causes:
        lines = [f"None of the {tried:,} changes of format or setting tried explains the trace."]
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
    place, row = series.place, series.rows[step]
    _, _, shape, format, origin = trace_table(loop)[place]
    return Mismatch(
        origin,
        place.name,
        difference.expected,
        float(series.real_values(row, format)[element]),
        step=step,
        layer=place.layer,
        index=tuple(map(int, np.unravel_index(element, shape))),
        format=str(format) if series.tolerance is None else None,
        bound=None if series.tolerance is None else float(series.tolerance[row, element]),
    )


def _sign_hint(mismatch: Mismatch) -> Iterator[str]:
    format = parse_format(mismatch.format or "float")
    if not format.is_float and mismatch.expected < 0 and mismatch.lsbs == 1 << format.width:
        yield "These are the same bits. Was the code printed unsigned? Verilog needs $signed(...)."
