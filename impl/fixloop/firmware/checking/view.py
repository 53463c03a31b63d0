"""What a device lets us see: which tensors it traces, and at which steps (CHECK-4)."""

from dataclasses import dataclass

import numpy as np

from fixloop.errors import InputError
from fixloop.firmware.trace import Series, Trace
from fixloop.program.program import Place


@dataclass(frozen=True)
class View:
    places: tuple[Place, ...]
    steps: tuple[int, ...] = ()
    """Those that it traces in a long case. Empty if it traces only the last step of any case."""
    blur: float = 0.0
    """The relative difference that its printing can hide."""

    @staticmethod
    def of_trace(trace: Trace, case_steps: int) -> "View":
        """Raises InputError if the trace leaves out the later part of its case."""
        steps = trace.steps.tolist()
        longest_gap = np.diff(steps, prepend=-1).max()
        if case_steps - 1 - steps[-1] >= longest_gap:
            raise InputError(
                f"its trace stops at step {steps[-1]} of steps 0 to {case_steps - 1}; "
                "it must trace at a steady rate to the end, or else the last step"
            )
        if len(steps) > 2 and steps[-1] - steps[-2] < steps[1] - steps[0]:
            steps.pop()  # traced only because it was the last
        return View(
            tuple(series.place for series in trace.series),
            () if steps == [case_steps - 1] else tuple(steps),
            max(map(_blur, trace.series)),
        )

    def length_from(self, steps: int) -> int:
        """The shortest case of at least so many steps whose last is traced, or else the longest."""
        if not self.steps:
            return steps
        return 1 + next((it for it in self.steps if it >= steps - 1), self.steps[-1])

    def steps_of(self, case_steps: int) -> list[int]:
        return [it for it in self.steps if it < case_steps] if self.steps else [case_steps - 1]

    def require(self, trace: Trace, case_steps: int) -> None:
        """A later trace must show as much as the first did."""
        if lost := set(self.places) - {series.place for series in trace.series}:
            raise InputError(f"its trace lacks {min(map(str, lost))}, which the first one had")
        if skipped := set(self.steps_of(case_steps)) - set(trace.steps.tolist()):
            raise InputError(f"its trace lacks step {min(skipped)} of steps 0 to {case_steps - 1}")

    @property
    def when(self) -> str:
        if not self.steps:
            return "after the last step"
        gap = np.diff(self.steps, prepend=-1).max()
        return "at every step" if gap == 1 else f"every {gap} steps"


def _blur(series: Series) -> float:
    if series.tolerance is None or not (shown := series.values != 0).any():
        return 0.0
    return 2 * float(np.nanmax(series.tolerance[shown] / abs(series.values[shown])))
