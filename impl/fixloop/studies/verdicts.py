"""The verdict on a run, and its reason in a sentence (VERDICT-1 to VERDICT-8)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

VERDICTS = ("recovered", "slow", "oscillating", "frozen", "railed", "diverged")
WINDOW_STEPS = 100
THROTTLED_ALPHA = 0.02


@dataclass(frozen=True)
class Evidence:
    """The figures of VERDICT-1."""

    variance: float
    error: float
    error_at_drift: float
    error_before: float
    error_after_spike: float
    stopped: bool
    target: float
    window: int
    overflow_steps: int
    throttled_steps: int
    lost_updates: int
    active_gradients: int
    path: float
    distance: float
    batch_accumulator_overflows: int
    # The rest only goes into the sentence.
    overflows: Mapping[str, int] = field(default_factory=dict)
    """Each counter's total over the window."""
    steps: int = 0
    drifted: bool = True

    @property
    def verdict(self) -> str:
        if self.stopped or not math.isfinite(self.error):
            return "diverged"
        if self.error > 10 * self.variance and self.error > 2 * self.error_at_drift:
            return "diverged"
        if self.error < self.target * self.variance:
            return "recovered"
        if 4 * self.overflow_steps >= self.window:
            return "railed"
        if self._updates_are_lost or 2 * self.throttled_steps >= self.window:
            return "frozen"
        return "oscillating" if 10 * self.distance <= self.path else "slow"

    @property
    def met_target_at_drift(self) -> bool:
        return self.error_at_drift < self.target * self.variance

    @property
    def mild_drift(self) -> bool:
        small = self._raised <= 2 * self.error_before or self._raised < self.target * self.variance
        return small and not self.stopped

    @property
    def batch_accumulator_binds(self) -> bool:
        return self.batch_accumulator_overflows > 0

    def sentence(self) -> str:
        """In ASCII, which every spreadsheet reads from summary.csv."""
        parts = [self._outcome(), self._cause(), self._drift_remark(), self._accumulator_remark()]
        return "; ".join(filter(None, parts)) + "."

    @property
    def _updates_are_lost(self) -> bool:
        return 10 * self.lost_updates >= 9 * self.active_gradients

    @property
    def _raised(self) -> float:
        return max(self.error_at_drift, self.error_after_spike)

    def _share(self, error: float) -> str:
        return f"{error / self.variance:.3g}"

    def _outcome(self) -> str:
        if self.stopped:
            return f"A non-finite value stopped the run at step {self.steps}"
        return (
            f"The held-out error went from {self._share(self.error_at_drift)} to "
            f"{self._share(self.error)} of the target's variance (goal: under {self.target:g})"
        )

    def _cause(self) -> str:
        last = f"the last {self.window} steps"
        match self.verdict:
            case "railed" | "diverged" if self.overflow_steps and not self.stopped:
                worst = max(self.overflows, key=self.overflows.__getitem__, default=None)
                where = f", most in the {worst.replace('_', ' ')}" if worst else ""
                return f"casts overflowed in {self.overflow_steps} of {last}{where}"
            case "frozen" if not self.active_gradients:
                return f"every gradient was zero in {last}"
            case "frozen" if self._updates_are_lost:
                share = self.lost_updates / self.active_gradients
                return f"{share:.0%} of the updates in {last} were too small to move a parameter"
            case "frozen":
                return f"alpha was at most {THROTTLED_ALPHA} in {self.throttled_steps} of {last}"
            case "oscillating" | "slow":
                way = f"travelled {self.path:.3g} and ended {self.distance:.3g} away"
                return f"in {last} the parameters {way}"
        return ""

    def _drift_remark(self) -> str:
        if not self.mild_drift:
            return ""
        if not self.drifted:
            return "there was no drift to recover from"
        return (
            f"the drift barely raised the error ({self._share(self.error_before)} to "
            f"{self._share(self._raised)}), so nothing was recovered from"
        )

    def _accumulator_remark(self) -> str:
        if not self.batch_accumulator_binds:
            return ""
        return (
            f"the batch accumulator overflowed {self.batch_accumulator_overflows:,} times, "
            "a hidden clip on the gradient"
        )
