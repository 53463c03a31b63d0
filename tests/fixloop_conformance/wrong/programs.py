"""Tempting mistakes in evaluating a program."""

import math

from fixloop_conformance.wrong import wrong
from fixloop_oracle.program import casts, elements, views


@wrong("program.sources:step", caught_by="PROGRAM-1")
def steps_count_from_one(right, given):
    return right(given._replace(step=given.step + 1))


@wrong("program.evaluation:next_state", caught_by="PROGRAM-2")
def states_move_on_one_after_another(right, nodes, values):
    values = list(values)
    for at, node in enumerate(nodes):
        if node["op"] == "state":
            values[at] = values[node["next"]]
    return {at: values[at] for at in right(nodes, values)}


@wrong("program.operations:combine", caught_by="PROGRAM-3")
def fixed_arithmetic_is_done_in_binary64(right, operation, a, b):
    found = right(operation, a, b)
    return found if found.floating else elements.fixed(elements.floating(found.value).value)


@wrong("program.casts:cast", caught_by="PROGRAM-4")
def a_cast_sees_the_rounded_result(right, v, *, word):
    return right(elements.settled(v), word=word)


@wrong("program.sums:places", caught_by="PROGRAM-5")
def a_mac_ignores_its_order(right, order, count):
    return right(None, count)


@wrong("program.sums:term", caught_by="PROGRAM-5")
def a_mac_is_always_fused(right, a, b, word, fused):
    return right(a, b, word, True)


@wrong("program.sums:total", caught_by="PROGRAM-6")
def a_sum_runs_down_the_columns(right, values, start, *, word):
    return right(views.transpose(values), start, word=word)


@wrong("program.operations:select", caught_by="PROGRAM-7")
def a_negative_condition_is_false(right, condition, a, b):
    return right(elements.fixed(int(condition.value > 0)), a, b)


@wrong("program.elements:whole_part", caught_by="PROGRAM-8")
def an_index_wraps_round(right, element, least, most):
    return least + (right(element, -(2**60), 2**60) - least) % (most - least + 1)


@wrong("program.operations:floor_log2", caught_by="PROGRAM-9")
def the_leading_one_counts_from_one(right, size):
    return right(size) + 1


@wrong("formats:root_stand_in", caught_by="PROGRAM-10")
def a_root_is_truncated_before_its_cast(right, square, lsb):
    return right(square, lsb) // lsb * lsb


@wrong("program.sources:random", caught_by="PROGRAM-11")
def random_bits_repeat_in_every_step(right, given, **options):
    return right(given._replace(step=0), **options)


@wrong("program.views:take", caught_by="PROGRAM-12")
def columns_are_taken_in_rising_order(right, v, *, columns):
    return right(v, columns=sorted(columns))


@wrong("program.functions:floor", caught_by="PROGRAM-13")
def floor_rounds_toward_zero(right, v):
    return math.copysign(right(abs(v)), v)


@wrong("program.evaluation:tensors_are_finite", caught_by="PROGRAM-14")
def an_infinite_tensor_does_not_stop_a_run(right, tensors, values):
    return True


@wrong("program.sums:accumulate", caught_by="PROGRAM-15")
def a_sum_is_checked_only_at_its_end(right, start, terms, word):
    if casts.is_floating(word):
        return right(start, terms, word)
    return casts.cast(elements.fixed(start.value + sum(it.value for it in terms)), word=word)
