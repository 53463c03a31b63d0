"""Tempting mistakes in the forward pass, the backpass and the update."""

from fractions import Fraction

from fixloop_conformance.wrong import wrong
from fixloop_oracle import activations, datapath, formats
from fixloop_oracle.arithmetic import ZERO, exact, exact_dot
from fixloop_oracle.formats import Fixed, Quantizer


@wrong("datapath:starting_theta", caught_by="DATAPATH-2")
def theta_is_not_cast_at_the_start(right, loop, theta):
    return list(map(exact, theta))


@wrong("datapath:batch_rows", caught_by="DATAPATH-2")
def a_batch_repeats_the_last_row_instead_of_wrapping(right, first_row, batch, row_count):
    return [min(first_row % row_count + sample, row_count - 1) for sample in range(batch)]


@wrong("datapath:mac", caught_by="DATAPATH-3")
def saturating_only_the_final_sum(right, start, left, other, accumulator):
    terms = [start, *(a * b for a, b in zip(left, other, strict=True))]
    codes = (accumulator.encode(*term.as_integer_ratio()) for term in terms)
    return accumulator.decode(accumulator.fit(sum(codes)))


@wrong("datapath:mac", caught_by="DATAPATH-3")
def rounding_only_the_final_sum(right, start, left, other, accumulator):
    return accumulator(start + exact_dot(left, other))


@wrong("datapath:mac", caught_by="DATAPATH-3")
def summing_from_the_last_product(right, start, left, other, accumulator):
    return right(start, left[::-1], other[::-1], accumulator)


@wrong("datapath:mac", caught_by="DATAPATH-3")
def the_bias_is_added_last(right, start, left, other, accumulator):
    return right(ZERO, [*left, start], [*other, Fraction(1)], accumulator)


@wrong("datapath:mac", caught_by="DATAPATH-3")
def products_pass_through_binary64(right, start, left, other, accumulator):
    products = [formats.cast(a * b, formats.FLOAT) for a, b in zip(left, other, strict=True)]
    return right(start, products, [Fraction(1)] * len(products), accumulator)


@wrong("datapath:mac", caught_by="DATAPATH-3")
def products_past_the_last_group_of_eight_are_dropped(right, start, left, other, accumulator):
    kept = len(left) // 8 * 8 or len(left)
    return right(start, left[:kept], other[:kept], accumulator)


def _unchecked_sum(start, left, other, accumulator):
    terms = [start, *(a * b for a, b in zip(left, other, strict=True))]
    return accumulator.decode(sum(accumulator.encode(*term.as_integer_ratio()) for term in terms))


@wrong("datapath:mac", caught_by="DATAPATH-3")
def the_bound_on_a_sum_forgets_that_products_round_up(right, start, left, other, accumulator):
    bound = abs(start) + len(left) * max(map(abs, left)) * max(map(abs, other))
    format = accumulator.format
    if isinstance(format, Fixed) and format.signed and bound <= format.highest:
        return _unchecked_sum(start, left, other, accumulator)
    return right(start, left, other, accumulator)


@wrong("datapath:mac", caught_by="DATAPATH-3")
def a_sum_may_end_one_lsb_over_its_limit(right, start, left, other, accumulator):
    format = accumulator.format
    total = _unchecked_sum(start, left, other, Quantizer(format))
    if isinstance(format, Fixed) and total == format.highest + format.lsb:
        return total
    return right(start, left, other, accumulator)


@wrong("datapath:raw_update", caught_by="DATAPATH-6")
def the_range_is_checked_before_the_update_is_rounded(right, rate, gradient, update):
    format, value = update.format, -rate * gradient
    if isinstance(format, Fixed) and format.highest < value < format.highest + format.lsb:
        in_lsbs = (value / format.lsb).as_integer_ratio()
        return format.lsb * formats.round_ratio(*in_lsbs, format.rounding)
    return right(rate, gradient, update)


@wrong("datapath:dense", caught_by="DATAPATH-4")
def activations_are_not_cast(right, layer, inputs, q):
    forward = right(layer, inputs, q)
    return forward._replace(activation=forward.sums)


@wrong("datapath:loss", caught_by="DATAPATH-5")
def mse_sums_over_outputs(right, loop, sse):
    return sse / loop.batch if loop.loss == "mse" else right(loop, sse)


@wrong("datapath:raw_update", caught_by="DATAPATH-6")
def negating_after_the_cast(right, rate, gradient, update):
    return -right(rate, -gradient, update)


@wrong("datapath:raw_update", caught_by="DATAPATH-6")
def the_raw_update_passes_through_binary64(right, rate, gradient, update):
    return update(formats.cast(-rate * gradient, formats.FLOAT))


@wrong("datapath:scaled_update", caught_by="DATAPATH-7")
def the_scaled_update_passes_through_binary64(right, scale, raw, update):
    return update(formats.cast(scale * raw, formats.FLOAT))


@wrong("datapath:cast_scales", caught_by="DATAPATH-7")
def alpha_is_not_cast(right, loop, alpha):
    return right(loop, alpha) if isinstance(alpha, list) else [exact(alpha)] * loop.parameter_count


@wrong("datapath:scaled_update", caught_by="DATAPATH-7")
def the_scaled_update_is_not_cast(right, scale, raw, update):
    return scale * raw


@wrong("datapath:cast_parameters", caught_by="DATAPATH-8")
def biases_take_the_weight_format(right, layer, q):
    return right(layer, q._replace(bias=q.weight))


@wrong("datapath:new_parameters", caught_by="DATAPATH-8")
def the_update_is_cast_to_the_weight_format_first(right, layer, update, q):
    return right(layer, datapath.cast_parameters(update, q), q)


@wrong("datapath:loss", caught_by="DATAPATH-9")
def an_infinite_loss_does_not_stop_the_run(right, loop, sse):
    return min(right(loop, sse), 1.7e308)


@wrong("backpass:loss_factor", caught_by="BACKPASS-1")
def missing_two_over_m(right, loop):
    return Fraction(1)


@wrong("backpass:loss_factor", caught_by="BACKPASS-1")
def two_over_m_in_binary64(right, loop):
    return Fraction(float(right(loop)))


@wrong("backpass:is_active", caught_by="BACKPASS-2")
def relu_mask_at_zero(right, z):
    return z >= 0


@wrong("backpass:pull_back", caught_by="BACKPASS-2")
def pulling_back_in_the_lower_layers_accumulator(right, column, delta, above, below):
    return right(column, delta, below, below)


@wrong("backpass:input_gradient", caught_by="BACKPASS-3")
def the_input_gradient_is_masked(right, loop, weight, delta):
    return datapath.each(activations.relu, right(loop, weight, delta))


@wrong("backpass:batch_sums", caught_by="BACKPASS-4")
def batch_sums_in_the_forward_accumulator(right, delta, inputs, bias, q):
    return right(delta, inputs, bias, q._replace(batch_accumulator=q.accumulator))


@wrong("backpass:batch_mean", caught_by="BACKPASS-4")
def the_batch_is_summed_not_averaged(right, total, batch, gradient):
    return right(total, 1, gradient)


@wrong("backpass:batch_mean", caught_by="BACKPASS-4")
def multiplying_by_a_rounded_reciprocal_of_the_batch(right, total, batch, gradient):
    return right(total * Fraction(1 / batch), 1, gradient)


@wrong("backpass:batch_mean", caught_by="BOUND-3")
def float_gradients_keep_40_bits(right, total, batch, gradient):
    return right(total * (1 + Fraction(1, 2**40)), batch, gradient)


@wrong("backpass:batch_mean", caught_by="BOUND-4")
def gradients_never_gain_more_than_12_fraction_bits(right, total, batch, gradient):
    narrow = Quantizer(formats.parse_format("ap_fixed<32,20>"))
    return gradient(right(total, batch, narrow))


@wrong("datapath:raw_update", caught_by="BOUND-6")
def weight_updates_carry_a_small_offset(right, rate, gradient, update):
    return right(rate, gradient + Fraction(1, 10**9), update)


@wrong("datapath:raw_update", caught_by="BOUND-7")
def a_hidden_clip_stops_divergence(right, rate, gradient, update):
    return right(rate, max(min(gradient, Fraction(10**6)), Fraction(-(10**6))), update)
