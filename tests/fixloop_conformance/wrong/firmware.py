"""Tempting mistakes in the datapaths of firmware."""

from dataclasses import replace
from fractions import Fraction

from fixloop_conformance.wrong import wrong
from fixloop_oracle import datapath
from fixloop_oracle.formats import Fixed


@wrong("precision:doubled", caught_by="FIRMWARE-1")
def a_doubled_role_keeps_every_fraction_bit(right, format, more):
    found = right(format, more)
    return replace(found, width=2 * format.width + more) if isinstance(format, Fixed) else found


@wrong("datapath:fused_mac", caught_by="FIRMWARE-2")
def fused_sums_cast_their_products(right, start, left, other, accumulator, floating=False):
    return datapath.mac(start, left, other, accumulator)


@wrong("datapath:in_reuse_order", caught_by="FIRMWARE-2")
def reuse_leaves_the_order_alone(right, values, reuse):
    return values


@wrong("datapaths.default:take_turns", caught_by="FIRMWARE-2")
def the_newest_waiting_update_goes_first(right, waiting, update):
    size = len(update)
    return right(waiting[-size:] + waiting[:-size], update)


@wrong("datapaths.enabol:floored_quotient", caught_by="FIRMWARE-3")
def the_batch_mean_follows_the_rounding_mode(right, value, divisor, word):
    return word(value / divisor)


@wrong("datapaths.enabol:masked", caught_by="FIRMWARE-3")
def every_relu_masks_its_gradient(right, network, delta, z):
    if network.datapath["hidden"] == "relu":
        network = replace(network, datapath=network.datapath | {"hidden": "relu_masked"})
    return right(network, delta, z)


@wrong("datapaths.enabol:new_absent_bias", caught_by="FIRMWARE-3")
def an_absent_bias_stays_zero(right, bias, scale, q):
    right(bias, scale, q)
    return bias.value


@wrong("enabol_table:is_always_reset", caught_by="FIRMWARE-4")
def the_table_throttles_a_batch_of_one(right, settings, loop):
    return False


@wrong("enabol_table:floor", caught_by="FIRMWARE-4")
def both_sensors_share_a_floor(right, settings, c):
    return right(settings | {"sensor": "moved"}, c)


@wrong("enabol_table:change", caught_by="FIRMWARE-4")
def a_change_is_cast_once(right, now, before, c):
    return c.counted(now - before)


@wrong("datapaths.eclair:new_weight", caught_by="FIRMWARE-5")
def eclairs_update_has_its_own_cast(right, weight, u, a, q):
    return right(weight, q.weight(u * a), Fraction(1), q)


@wrong("datapath:single", caught_by="FIRMWARE-5")
def the_host_computes_in_binary64(right, network, value):
    return value


@wrong("datapaths.lms:scaled_error", caught_by="FIRMWARE-6")
def lms_does_not_round_the_scaled_error(right, rate, word, delta):
    right(rate, word, delta)
    return -rate * delta


@wrong("datapaths.enabol:sample_loss", caught_by="FIRMWARE-7")
def the_samples_loss_is_halved_last(right, errors, loss_t):
    return loss_t(sum(error * error for error in errors) / 2)
