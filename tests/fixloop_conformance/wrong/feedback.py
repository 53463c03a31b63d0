"""Tempting mistakes in causal feedback."""

from mpmath import mpf

from fixloop_conformance.wrong import wrong


@wrong("feedback_network:statistics", caught_by="FEEDBACK-2")
def unbiased_batchnorm_variance(right, values):
    mean, variance = right(values)
    return mean, variance * len(values) / (len(values) - 1)


@wrong("feedback_network:Network.signal", caught_by="FEEDBACK-4")
def signal_as_one_minus_probability(right, network, fields, label):
    signal = right(network, fields, label)
    return {**signal, (label,): mpf(1 - float(1 - signal[label,]))}


@wrong("feedback_network:masked", caught_by="FEEDBACK-4")
def teaching_passes_units_that_are_off(right, teaching, field):
    return teaching


@wrong("feedback_network:Network.slope", caught_by="FEEDBACK-5")
def probe_skips_units_that_are_off(right, network, fields, label, field, probe, sigma):
    masked = {index: sign if fields[field][index] else 0 for index, sign in probe.items()}
    return right(network, fields, label, field, masked, sigma)


@wrong("feedback_fits:damped", caught_by="FEEDBACK-7")
def absolute_diagonal_ridge(right, diagonal):
    return [value + mpf("1e-3") for value in diagonal]


@wrong("feedback_fits:row_scales", caught_by="FEEDBACK-10")
def probe_rows_left_uneven(right, norms):
    return [mpf(1)] * len(norms)


@wrong("feedback:Learner.fit_readout", caught_by="FEEDBACK-12")
def readout_copied_from_the_forward_weights(right, learner, method, signs):
    right(learner, method, signs)
    return learner.network.weights[-1]


@wrong("feedback:criteria", caught_by="FEEDBACK-13")
def budget_taken_on_trust(right, run):
    return [*right(run)[:-1], True]
