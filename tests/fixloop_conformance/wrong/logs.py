"""Tempting mistakes in what is logged."""

from dataclasses import replace
from fractions import Fraction

from fixloop_conformance.wrong import wrong
from fixloop_oracle.arithmetic import flatten
from fixloop_oracle.formats import Fixed


@wrong("cosine:cosine", caught_by="COSINE-1")
def a_dead_update_has_cosine_one(right, u, v, arithmetic):
    cosine = right(u, v, arithmetic)
    return 1.0 if cosine is None else cosine


@wrong("cosine:update_cosine", caught_by="COSINE-1")
def the_cosine_drops_its_sign(right, change, gradient, arithmetic):
    cosine = right(change, gradient, arithmetic)
    return cosine and abs(cosine)


@wrong("cosine:budget_cosine", caught_by="COSINE-2")
def the_budget_cosine_ignores_rounding(right, raw_update, update, arithmetic):
    return right(update, update, arithmetic)


@wrong("hessian:add_cross_terms", caught_by="HESSIAN-1")
def gauss_newton_for_the_hessian(right, total, layers, paths, y):
    return None


@wrong("hessian:radius", caught_by="HESSIAN-2")
def the_radius_looks_only_at_the_top_eigenvalue(right, spectrum, step_size):
    return right(spectrum[-1:], step_size)


@wrong("hessian:figures", caught_by="HESSIAN-2")
def the_throttled_radius_ignores_alpha(right, spectrum, rate, alpha):
    return right(spectrum, rate, 1.0)


@wrong("backpass:hidden_delta", caught_by="LOG-1")
def masked_gradients_are_counted(right, weight, delta, z, above, below):
    right(weight, delta, [[Fraction(unit <= 0) for unit in row] for row in z], above, below)
    return right(weight, delta, z, above, below)


@wrong("logs:is_lost", caught_by="LOG-2")
def a_zero_gradient_counts_as_lost(right, gradient, before, after):
    return after == before


@wrong("logs:rail_pressure", caught_by="LOG-3")
def a_rail_at_zero_is_pressed(right, values, format):
    unsigned = values and isinstance(format, Fixed) and not format.signed
    return right(values, format) + (Fraction(values.count(0), len(values)) if unsigned else 0)


@wrong("logs:pressed_tensors", caught_by="LOG-3")
def update_pressure_is_taken_before_the_throttle(right, step, layer):
    return right(replace(step, update=step.proposal.raw_update), layer)


@wrong("logs:percentile", caught_by="LOG-4")
def nearest_rank_percentiles(right, ordered, percent):
    return ordered[round((len(ordered) - 1) * percent / 100)]


@wrong("logs:layer_output", caught_by="LOG-4")
def activation_figures_before_the_relu(right, step, layer):
    return flatten(step.proposal.passes[layer].activation)


@wrong("logs:is_logged", caught_by="LOG-5")
def logging_the_last_step_of_each_interval(right, step_number, log_every):
    return right(step_number + 1, log_every)
