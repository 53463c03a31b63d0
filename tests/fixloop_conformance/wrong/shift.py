"""Tempting mistakes in the shift throttle."""

from dataclasses import replace
from fractions import Fraction

from fixloop_conformance.wrong import wrong
from fixloop_oracle import terms


@wrong("shift_registers:energy_role", caught_by="SHIFT-1")
def an_energy_has_room_for_one_square(right, source, count):
    return right(source, 1)


@wrong("shift:at_least_one", caught_by="SHIFT-1")
def the_last_ratio_may_be_zero(right, ratio):
    return ratio


@wrong("shift:input_energy", caught_by="SHIFT-1")
def a_bias_adds_no_energy(right, found, layer, loop):
    return right(found, layer, replace(loop, bias=False))


@wrong("shift:shares", caught_by="SHIFT-2")
def each_layer_takes_the_whole_limit(right, loop):
    return 1


@wrong("shift:one_sample_limit", caught_by="SHIFT-2")
def one_sample_has_no_polyak_limit(right, settings):
    return settings["chi"]


@wrong("shift:halvings", caught_by="SHIFT-2")
def a_sum_at_its_limit_is_halved(right, u, v):
    return right(u + terms.fixed(Fraction(1, 2**30)), v)


@wrong("shift:scale", caught_by="SHIFT-2")
def a_power_of_two_takes_the_rates_rounding(right, n, loop):
    return Fraction(1, 2 ** max(n, 0)) if n <= 15 else Fraction(0)


@wrong("shift:halvings", caught_by="SHIFT-3")
def alpha_is_rounded_up_to_a_power_of_two(right, u, v):
    return max(right(u, v) - 1, 0)
