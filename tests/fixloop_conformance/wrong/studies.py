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


@wrong("verdicts:tail_length", caught_by="VERDICT-1")
def tail_reaches_before_the_drift(right, steps, onset):
    return right(steps, 0)


@wrong("verdicts:is_diverged", caught_by="VERDICT-2")
def diverged_ignores_the_error_at_the_drift(right, seen):
    return right({**seen, "error_at_drift": 0.0})


@wrong("verdicts:is_frozen", caught_by="VERDICT-5")
def pinned_throttle_is_not_frozen(right, seen):
    return right({**seen, "throttled_steps": 0})


@wrong("drift:file_inputs", caught_by="DRIFT-7")
def drift_after_scaling(right, drifts, step, readings, fits):
    return right(drifts, step, right([], step, readings, fits), [(0.0, 1.0)] * len(fits))


@wrong("drift:late_divisor", caught_by="DRIFT-7")
def late_column_keeps_its_unit(right, scaling, column):
    return 1.0


@wrong("drift:scaling_of", caught_by="DRIFT-8")
def given_model_is_rescaled(right, study):
    return right({**study, "theta": "random"})


@wrong("verdicts:final_error", caught_by="VERDICT-3")
def judged_by_the_last_moment(right, seen):
    return right(seen if seen["held_out_error"] is None else {**seen, "end_error": 0.0})


@wrong("stream:own_error", caught_by="VERDICT-9")
def scored_after_learning(right, score, steps):
    return right(lambda theta_step, step: score(theta_step + 1, step), steps)


@wrong("stream:learning_did_it", caught_by="VERDICT-10")
def every_shock_is_a_blow_up(right, score, window, earlier):
    return True


@wrong("verdicts:is_unstable", caught_by="VERDICT-11")
def coming_back_is_enough(right, seen):
    return False


@wrong("stream:is_shock", caught_by="VERDICT-10")
def a_controller_gets_no_time_to_react(right, window, steps, drifts):
    return False


@wrong("drift:tapped", caught_by="DRIFT-9")
def oldest_tap_first(right, table, row, taps, at_rest):
    return right(table, row, taps, at_rest)[::-1]


@wrong("drift:labels_of", caught_by="DRIFT-10")
def labels_in_order_of_appearance(right, column, classes, outputs):
    return list(dict.fromkeys(column))


@wrong("drift:taught_class", caught_by="DRIFT-11")
def label_noise_is_forgotten(right, outputs, shift):
    return right(outputs, 0)


@wrong("verdicts:blow_up_level", caught_by="VERDICT-13")
def a_classifier_never_blows_up(right, seen):
    return right({**seen, "classifies": False})


@wrong("advice:ties", caught_by="ADVICE-1")
def the_least_error_always_wins(right, design, leader):
    return design is leader
