"""Tempting mistakes in the curvature signals, the laws and the rails."""

from dataclasses import replace

from fixloop_conformance.wrong import wrong
from fixloop_oracle import formats
from fixloop_oracle.arithmetic import ZERO, transpose
from fixloop_oracle.observation import Decision


@wrong("step:next_state", caught_by="CURVATURE-1")
def stale_previous_gradient(right, state, step):
    following = right(state, step)
    return (
        following._replace(previous_gradient=state.previous_gradient) if state.step else following
    )


@wrong("curvature:proxy", caught_by="CURVATURE-1")
def epsilon_is_a_floor_not_a_term(right, gradient_change, theta_change, epsilon):
    return gradient_change / max(theta_change, epsilon)


@wrong("step:signals", caught_by="CURVATURE-1")
def the_first_step_compares_with_zeros(right, loop, settings, state, gradient):
    return right(loop, settings, state._replace(step=1), gradient)


@wrong("curvature:instability", caught_by="CURVATURE-2")
def ema_weights_swapped(right, previous, curvature, ema):
    return right(previous, curvature, 1 - ema)


@wrong("curvature:instability", caught_by="CURVATURE-2")
def ema_in_another_order_of_operations(right, previous, curvature, ema):
    return (1 - ema) * previous + ema * curvature


@wrong("curvature:proxy", caught_by="CURVATURE-3")
def curvature_a_tenth_too_high(right, gradient_change, theta_change, epsilon):
    return 1.1 * right(gradient_change, theta_change, epsilon)


@wrong("throttle:decide", caught_by="THROTTLE-1")
def the_throttle_reads_c_not_s(right, settings, state, seen):
    return right(settings, state, replace(seen, instability=seen.curvature))


@wrong("throttle:defaults", caught_by="THROTTLE-1")
def beta_defaults_to_one(right, given, loop, theta):
    return right(given, loop, theta) | {"beta": 1.0}


@wrong("throttle:alpha", caught_by="THROTTLE-2")
def alpha_has_no_floor(right, instability, beta, alpha_min):
    return right(instability, beta, 0.0)


@wrong("throttle:alpha", caught_by="THROTTLE-3")
def a_zero_beta_is_taken_for_unset(right, instability, beta, alpha_min):
    return right(instability, beta or 1.0, alpha_min)


@wrong("throttle:decide", caught_by="COSINE-3")
def per_layer_alpha(right, settings, state, seen):
    alpha, layers = right(settings, state, seen).alpha, seen.loop.unpack(seen.theta)
    return Decision([alpha ** (n + 1) for n, layer in enumerate(layers) for _ in layer.flat()])


@wrong("step:scale_updates", caught_by="COSINE-3")
def biases_escape_the_throttle(right, loop, scales, proposal):
    pairs = zip(right(loop, scales, proposal), proposal.raw_update, strict=True)
    return [scaled._replace(bias=raw.bias) for scaled, raw in pairs]


@wrong("rails:row_l1", caught_by="RAIL-1")
def gain_sums_columns(right, weight, arithmetic):
    return right(transpose(weight), arithmetic)


@wrong("rails:spectral", caught_by="RAIL-1")
def frobenius_for_spectral(right, weight, arithmetic):
    return right([[value for row in weight for value in row]], arithmetic)


@wrong("rails:layer_scale", caught_by="RAIL-2")
def every_layer_takes_the_whole_excess(right, k_max, current_gain, loop):
    return k_max / current_gain


@wrong("rails:cast_scale", caught_by="RAIL-2")
def the_rails_scale_rounds_to_nearest(right, scale, loop):
    return formats.cast(scale, loop.rate_format)


@wrong("rails:scale_layer", caught_by="RAIL-2")
def the_rail_leaves_biases_alone(right, layer, scale, q):
    return right(layer, scale, q)._replace(bias=layer.bias)


@wrong("rails:default_limit", caught_by="RAIL-3")
def the_loose_rail_is_as_tight_as_the_static_one(right, factor, starting_size):
    return right(1.5, starting_size)


@wrong("rails:project_layer", caught_by="RAIL-4")
def columns_are_projected_first(right, layer, kappa, loop, q):
    turned = right(layer._replace(weight=transpose(layer.weight)), kappa, loop, q)
    return layer._replace(weight=transpose(turned.weight))


@wrong("rails:layer_scale", caught_by="RAIL-5")
def the_rail_overshoots_by_a_percent(right, k_max, current_gain, loop):
    return min(right(1.01 * k_max, current_gain, loop), 1.0)


@wrong("rails:absolute_sum", caught_by="RAIL-6")
def projection_sums_signed_weights(right, line, arithmetic):
    return right([sum(line, ZERO)], arithmetic)


@wrong("clipping:by_norm", caught_by="CLIP-1")
def clipping_the_update_not_the_gradient(right, settings, state, seen):
    return right(settings, state, replace(seen, gradient=seen.raw_update))


@wrong("clipping:by_value", caught_by="CLIP-2")
def clipping_only_positive_values(right, settings, state, seen):
    return right(settings, state, replace(seen, gradient=[max(g, ZERO) for g in seen.gradient]))


@wrong("margin:worst_curvature", caught_by="MARGIN-1")
def the_margin_ignores_a_jump_in_c(right, seen):
    return seen.instability


@wrong("margin:follow_margin", caught_by="MARGIN-1")
def the_margin_forgets_its_velocity(right, settings, state, seen):
    return right(settings, [state[0], 0.0], seen)


@wrong("margin:useful_alpha", caught_by="MARGIN-2")
def half_a_quantum_counts_as_useful(right, loop, raw_update):
    return right(loop, [2 * raw for raw in raw_update])


@wrong("clipping:clip_scale", caught_by="CONTROL-2")
def clipping_also_scales_up(right, limit, size):
    return min(limit / size, 1.5) if size else 1.0


@wrong("learner:Learner.advance", caught_by="CONTROL-4")
def resuming_starts_again_at_the_first_row(right, learner, x, y, steps, first_row=None, *more):
    return right(learner, x, y, steps, 0, *more)


@wrong("memory:moment_slots", caught_by="CONTROL-5")
def all_first_moments_before_any_second(right, network):
    return sorted(right(network))
