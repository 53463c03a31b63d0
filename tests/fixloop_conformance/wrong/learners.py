"""Tempting mistakes in activations, classification, optimisers, weight rounding and filters."""

import math
from dataclasses import replace
from fractions import Fraction

from fixloop_conformance.wrong import wrong
from fixloop_oracle import activations, classification, optimizers, terms
from fixloop_oracle.arithmetic import ZERO, exact
from fixloop_oracle.precision import Follows


@wrong("activations:slope", caught_by="ACTIVATION-1")
def the_slope_is_not_cast(right, q):
    return terms.fixed(exact(q.function["slope"]))


@wrong("activations:activate", caught_by="ACTIVATION-1")
def a_relu_is_never_cast(right, z, q):
    return activations.uncast(z, q) if q.function["name"] == "relu" else right(z, q)


@wrong("activations:table_index", caught_by="ACTIVATION-2")
def the_tables_index_is_floored(right, z, size, reach):
    spacing = Fraction(2 * reach, size)
    return right(math.floor(z / spacing) * spacing, size, reach)


@wrong("activations:back", caught_by="ACTIVATION-3")
def the_derivative_is_taken_at_z(right, v, z, activated, q):
    return right(v, z, z, q)


@wrong("activations:leak", caught_by="ACTIVATION-3")
def the_leaky_relu_has_slope_one_at_zero(right, z, v, q):
    return right(z or 1, v, q)


@wrong("choices:Choices.changed", caught_by="ACTIVATION-4")
def a_datapath_ignores_an_activation(right, choices):
    return right(choices) - {"activation"}


@wrong("additions:is_plain_descent", caught_by="ACTIVATION-4")
def momentum_logs_the_radius_of_plain_descent(right, network):
    return True


@wrong("activations:smooth", caught_by="ACTIVATION-5")
def tanh_comes_from_the_sigmoid(right, name, z, arithmetic):
    half = right("sigmoid", 2 * z, arithmetic)
    return 2 * half - 1 if name == "tanh" else right(name, z, arithmetic)


@wrong("classification:label_row", caught_by="CLASSIFY-1")
def labels_are_truncated(right, given, classes):
    return right([int(given[0])] if len(given) == 1 else given, classes)


@wrong("classification:table_index", caught_by="CLASSIFY-2")
def the_softmax_floors_its_index(right, distance):
    return right(Fraction(math.floor(64 * distance), 64))


@wrong("classification:roles", caught_by="CLASSIFY-2")
def the_softmax_sum_has_no_room_to_grow(right, classes):
    return right(1)


@wrong("classification:surprises", caught_by="CLASSIFY-3")
def the_loss_is_that_of_the_tables_probabilities(right, network, logits):
    found = classification.softmax(network, logits, network.casts()[-1])
    return [-math.log(max(p.value, 1e-300)) for p in found.probabilities]


@wrong("backpass:loss_factor", caught_by="CLASSIFY-3")
def the_softmax_has_the_curvature_of_a_squared_error(right, network):
    return Fraction(1) if network.loss == "cross_entropy" else right(network)


@wrong("classification:surprises", caught_by="CLASSIFY-4")
def probabilities_are_clipped_before_the_logarithm(right, network, logits):
    return [min(surprise, -math.log(1e-7)) for surprise in right(network, logits)]


@wrong("classification:pushes_beyond_a_rail", caught_by="CLASSIFY-5")
def a_saturated_logit_is_still_pushed(right, z, error, q):
    return False


@wrong("classification:pushes_beyond_a_rail", caught_by="CLASSIFY-5")
def a_saturated_logit_is_not_pulled_back_either(right, z, error, q):
    return right(z, error, q) or right(z, -error, q)


@wrong("optimizers:descend", caught_by="OPTIMIZER-1")
def biases_do_not_decay(right, network, parameter, theta, gradient, kept):
    return right(network, parameter, theta * (parameter.part == "weight"), gradient, kept)


@wrong("optimizers:velocity", caught_by="OPTIMIZER-2")
def momentum_is_a_moving_average(right, before, g, beta, q):
    return right(before, optimizers.coefficient(1 - beta, q) * g, beta, q)


@wrong("optimizers:velocity", caught_by="OPTIMIZER-2")
def the_old_velocity_is_cast_before_the_sum(right, before, g, beta, q):
    faded = terms.setting(q.named["velocity"], (optimizers.coefficient(beta, q) * before).value)
    return right(faded, g, 1, q)


@wrong("optimizers:next_gain", caught_by="OPTIMIZER-3")
def adam_corrects_its_bias_only_once(right, gain, beta, q):
    return optimizers.coefficient(1 - beta, q)


@wrong("optimizers:adam_divisor", caught_by="OPTIMIZER-3")
def adam_may_divide_by_less_than_the_gradients_lsb(right, root, epsilon, q):
    return right(root, epsilon, q._replace(gradient=q.named["moment_root"]))


@wrong("optimizers:underflows", caught_by="OPTIMIZER-4")
def every_zero_is_an_underflow(right, given, result):
    return result.value == 0


@wrong("backpass:deltas", caught_by="OPTIMIZER-5")
def gradients_flow_on_into_frozen_layers(right, network, layers, passes, last, casts):
    thawed = replace(network, choices=replace(network.choices, frozen=frozenset()))
    return right(thawed if last else network, layers, passes, last, casts)


@wrong("rails:layer_scale", caught_by="OPTIMIZER-5")
def frozen_layers_take_their_share_of_the_excess(right, k_max, current_gain, loop):
    return (k_max / current_gain) ** (1 / len(loop.precision))


@wrong("schedules:ends_a_stage", caught_by="OPTIMIZER-6")
def the_rate_drops_a_step_late(right, step, steps):
    return step > 0 and right(step - 1, steps)


@wrong("additions:follows_the_gradient", caught_by="OPTIMIZER-7")
def only_adam_is_no_gradient_step(right, network):
    return network.choices.optimizer["name"] != "adam"


@wrong("rounding:roles", caught_by="ROUNDING-1")
def the_update_is_rounded_before_the_weight_is(right, rounding, bias):
    return {role: Follows("update") for role in right(rounding, bias)}


@wrong("rounding:random_bits", caught_by="ROUNDING-2")
def all_tensors_share_their_random_bits(right, seed, step, parameter, bits):
    return right(seed, step, parameter._replace(stream=0), bits)


@wrong("rounding:truncating", caught_by="ROUNDING-3")
def stochastic_rounding_keeps_the_weights_mode(right, word):
    return word


@wrong("rounding:kept_residual", caught_by="ROUNDING-4")
def the_residual_keeps_what_saturation_takes(right, dropped, word):
    return dropped


@wrong("rounding:residual", caught_by="ROUNDING-4")
def the_residual_is_never_added_back(right, moved, before, parameter):
    return right(moved, ZERO, parameter)


@wrong("datapaths.lms:sign", caught_by="FILTER-1")
def the_sign_of_zero_is_one(right, delta):
    return right(delta or 1)


@wrong("datapaths.lms:starting_energy", caught_by="FILTER-1")
def the_energy_forgets_the_bias(right, network, word):
    return right(replace(network, bias=False), word)


@wrong("datapaths.lms:leaked", caught_by="FILTER-1")
def the_leak_does_not_scale_with_the_rate(right, network, pull, theta, part, q):
    return right(replace(network, rate=Fraction(1)), pull, theta, part, q)
