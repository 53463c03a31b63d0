"""Tempting mistakes in drift and verdicts."""

from fixloop_conformance.wrong import wrong


@wrong("drift:affine", caught_by="DRIFT-1")
def offset_before_gain(right, value, gain, offset, clip):
    return right(value + offset, gain, 0.0, clip)


@wrong("drift:ramp_progress", caught_by="DRIFT-2")
def ramp_starts_a_step_late(right, drift, step):
    return right(drift, step - 1)


@wrong("drift:acts_at", caught_by="DRIFT-3")
def spike_lasts_two_steps(right, drift, step):
    return right(drift, step) or right(drift, step - 1)


@wrong("drift:moves_source", caught_by="DRIFT-5")
def targets_always_follow(right, drift):
    return True


@wrong("verdicts:window_length", caught_by="VERDICT-1")
def window_reaches_before_the_drift(right, steps, onset):
    return right(steps, 0)


@wrong("verdicts:is_diverged", caught_by="VERDICT-2")
def diverged_ignores_the_error_at_the_drift(right, seen):
    return right({**seen, "error_at_drift": 0.0})


@wrong("verdicts:is_frozen", caught_by="VERDICT-5")
def pinned_throttle_is_not_frozen(right, seen):
    return right({**seen, "throttled_steps": 0})
