"""The verdict on a run, and its reason in a few sentences (VERDICT-1 to VERDICT-13)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from fixloop.learners.settings import NOTABLE_RATE_CHANGE

VERDICTS = ("recovered", "slow", "oscillating", "worse", "frozen", "railed", "unstable", "diverged")
TAIL_STEPS = 100
THROTTLED_ALPHA = 0.02
BLOW_UP_VARIANCES = 10
BLOW_UP_FACTOR = 2


def blow_up_level(variance: float, classifies: bool) -> float:
    """A classifier's error cannot grow without bound, so being mostly wrong is its blow-up."""
    return 0.5 if classifies else BLOW_UP_VARIANCES * variance


@dataclass(frozen=True)
class Evidence:
    """The figures of VERDICT-1, VERDICT-9 and VERDICT-10."""

    variance: float
    target: float
    stopped: bool
    held_out_error: float | None
    """None for a file."""
    error_at_drift: float
    error_before: float
    error_after_spike: float
    # The stream
    stream_error: float
    worst_error: float
    worst_step: int
    end_error: float
    frozen_stream_error: float
    frozen_worst_error: float
    frozen_end_error: float
    end_windows: int
    missed_end_windows: int
    missed_last_window: bool
    longest_miss: int
    blow_up_step: int | None
    # The last steps
    tail: int
    overflow_steps: int
    throttled_steps: int
    lost_updates: int
    active_gradients: int
    path: float
    distance: float
    # The whole run
    batch_accumulator_overflows: int
    learning_rate: float
    cast_rate: float
    classifies: bool = False
    # The rest only goes into the sentences.
    overflows: Mapping[str, int] = field(default_factory=dict)
    """Each counter's total over the tail."""
    rate_remark: str | None = None
    steps: int = 0
    drifted: bool = True

    @property
    def verdict(self) -> str:
        if self.is_diverged:
            return "diverged"
        if self.blow_up_step is not None:
            return "unstable"
        if self.meets_goal:
            return "recovered"
        if 4 * self.overflow_steps >= self.tail:
            return "railed"
        if self._updates_are_lost or 2 * self.throttled_steps >= self.tail:
            return "frozen"
        if self.worse_than_frozen:
            return "worse"
        return "oscillating" if 10 * self.distance <= self.path else "slow"

    @property
    def error(self) -> float:
        """The final error: that of the stream's end, or that on the held-out rows if greater."""
        errors = self.end_error, self.held_out_error or 0.0
        return math.inf if any(map(math.isnan, errors)) else max(errors)

    @property
    def is_diverged(self) -> bool:
        if self.stopped or not math.isfinite(self.error):
            return True
        unlearnt = max(self.error_at_drift, self.frozen_end_error)
        return self.error > max(self._blow_up_level, BLOW_UP_FACTOR * unlearnt)

    @property
    def may_have_blown_up(self) -> bool:
        """Whether `blow_up_step` is worth looking for."""
        return self.worst_error > self._blow_up_level and not self.is_diverged

    @property
    def meets_goal(self) -> bool:
        return self.error < self.target * self.variance or self._tracks

    @property
    def recovery_steps(self) -> int | None:
        return self.longest_miss if self.meets_goal and not self.is_diverged else None

    @property
    def worse_than_frozen(self) -> bool:
        trifle = self.target * self.variance / (10 if self.classifies else 100)
        margin = max(self.frozen_end_error / 10, trifle)
        return self.end_error > self.frozen_end_error + margin

    @property
    def rate_moved(self) -> bool:
        return abs(self.cast_rate - self.learning_rate) > NOTABLE_RATE_CHANGE * self.learning_rate

    @property
    def mild_drift(self) -> bool:
        small = self._raised <= 2 * self.error_before or self._raised < self.target * self.variance
        return small and not self.stopped

    @property
    def batch_accumulator_binds(self) -> bool:
        return self.batch_accumulator_overflows > 0

    def sentence(self) -> str:
        """In ASCII, which every spreadsheet reads from summary.csv."""
        parts = (
            self._outcome(),
            self._blow_up(),
            self._cause(),
            self._burst_remark(),
            self._harm_remark(),
            self._drift_remark(),
            self._accumulator_remark(),
            self.rate_remark,
        )
        return "; ".join(filter(None, parts)) + "."

    @property
    def has_high_peak(self) -> bool:
        """Whether the worst window is as bad as a blow-up, though it may be a shock."""
        return self.worst_error > max(self._blow_up_level, BLOW_UP_FACTOR * self.frozen_worst_error)

    @property
    def _blow_up_level(self) -> float:
        return blow_up_level(self.variance, self.classifies)

    @property
    def _tracks(self) -> bool:
        """A file does not say when it changes, so its end may hold shocks that soon pass."""
        mostly = 4 * self.missed_end_windows <= self.end_windows and not self.missed_last_window
        return self.held_out_error is None and mostly and 2 * self.end_error < self.frozen_end_error

    @property
    def _updates_are_lost(self) -> bool:
        return 10 * self.lost_updates >= 9 * self.active_gradients

    @property
    def _raised(self) -> float:
        """A file may drift away and come back before its end."""
        on_the_way = self.frozen_stream_error if self.held_out_error is None else 0.0
        return max(self.error_at_drift, self.error_after_spike, on_the_way)

    def _share(self, error: float) -> str:
        if self.classifies:
            return f"{max(1 - error, 0):.1%} accuracy"
        return f"{error / self.variance:.3g}"

    def _outcome(self) -> str:
        if self.stopped:
            return f"A non-finite value stopped the run at step {self.steps}"
        if self.classifies:
            return (
                f"The run ends at {self._share(self.error)} (goal: over "
                f"{1 - self.target * self.variance:.1%}), against {1 - self.frozen_end_error:.1%} "
                f"without learning and {1 - self.variance:.1%} for guessing the commonest class"
            )
        return (
            f"The final error is {self._share(self.error)} of the target's variance (goal: under "
            f"{self.target:g}), and {self._share(self.frozen_end_error)} without learning"
        )

    def _blow_up(self) -> str:
        worst = (
            f"the worst window, from step {self.worst_step}, has {self._share(self.worst_error)} "
            f"(without learning: {self._share(self.frozen_worst_error)})"
        )
        if self.blow_up_step is not None:
            return f"learning made the error blow up at step {self.blow_up_step}; {worst}"
        return worst if self.has_high_peak and not self.is_diverged else ""

    def _cause(self) -> str:
        last = f"the last {self.tail} steps"
        match self.verdict:
            case "recovered" if self.error >= self.target * self.variance:
                met = self.end_windows - self.missed_end_windows
                return (
                    f"it tracks, and meets the goal in {met} of the last {self.end_windows} windows"
                )
            case "railed" | "unstable" | "diverged" if self.overflow_steps and not self.stopped:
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

    def _burst_remark(self) -> str:
        """Nothing else tells of a change in a file that was over before its end."""
        if self.verdict != "recovered" or self.held_out_error is not None or not self.longest_miss:
            return ""
        return f"on the way it missed the goal for {self.longest_miss:,} steps in a row"

    def _harm_remark(self) -> str:
        worse = self.worse_than_frozen and not self.stopped
        return "the run ends worse than never learning" if worse else ""

    def _drift_remark(self) -> str:
        if not self.mild_drift or self.verdict != "recovered":
            return ""
        if not self.drifted:
            return "there was no drift to recover from"
        effect = "hurt" if self.classifies else "raised the error"
        return (
            f"the drift barely {effect} ({self._share(self.error_before)} to "
            f"{self._share(self._raised)}), so nothing was recovered from"
        )

    def _accumulator_remark(self) -> str:
        if not self.batch_accumulator_binds:
            return ""
        return (
            f"the batch accumulator overflowed {self.batch_accumulator_overflows:,} times, "
            "a hidden clip on the gradient"
        )
