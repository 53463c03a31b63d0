"""The cost estimate, and the proofs that a tensor cannot overflow."""

import numpy as np
import pytest

from fixloop.engine.loop import Loop
from fixloop.formats.quantize import quantize
from fixloop.formats.roles import STANDARD_ROLES
from fixloop.program.evaluation import Evaluation
from fixloop.sizing.bounds import numbers_of, safe_tensors
from fixloop.sizing.cost import cost_of_loop, needs_floating_point
from fixloop.sizing.roles import purposes

WORDS = {"preset": "wide", "input": "ap_fixed<7,2>", "weight": "ap_fixed<9,3>"}


def loop_of(**settings):
    plain = {"layers": [3, 1], "bias": False, "batch": 1, "learning_rate": 0.25}
    return Loop.build(**plain | {"precision": WORDS, "controller": "none"} | settings)


def test_a_filter_stores_its_weights_and_has_two_multipliers_for_each():
    cost = cost_of_loop(loop_of(precision=WORDS | {"gradient": "ap_fixed<10,4>"}))
    assert (cost.stored_bits, cost.multiplier_bits) == (3 * 9, 3 * (7 * 9 + 7 * 10))


def test_a_rate_that_is_no_power_of_two_takes_multipliers():
    shifted, multiplied = (cost_of_loop(loop_of(learning_rate=it)) for it in (0.25, 0.375))
    assert multiplied.multiplier_bits > shifted.multiplier_bits


@pytest.mark.parametrize(
    ("settings", "role"),
    [({"optimizer": "momentum"}, "velocity"), ({"weight_rounding": "residual"}, "weight_residual")],
)
def test_other_states_are_stored_bits(settings, role):
    loop = loop_of(**settings)
    assert cost_of_loop(loop).stored_bits == 3 * (9 + loop.precision[0][role].width)


def test_a_shift_throttle_stores_nothing_and_its_registers_are_sized():
    loop = loop_of(controller="shift_throttle")
    assert cost_of_loop(loop).stored_bits == 3 * 9
    assert {purposes(loop)[role].jobs for role in ("stiffness", "input_energy")} == {
        frozenset({"control"})
    }
    assert not needs_floating_point(loop)
    assert needs_floating_point(loop_of(controller="streaming_throttle"))


def safe_in(loop):
    return safe_tensors(loop.program, loop.formats, numbers_of(loop))


@pytest.mark.parametrize(("integer", "is_safe"), [(6, True), (5, False)])
def test_a_sum_is_safe_only_if_its_word_holds_every_product(integer, is_safe):
    """Three products of up to 2 × 4."""
    loop = loop_of(precision=WORDS | {"accumulator": f"ap_fixed<20,{integer}>"})
    safe = set(map(str, safe_in(loop)))
    assert ("accumulator.0" in safe) == is_safe
    assert safe.isdisjoint({"input", "weight.0"})


def drawn_word(draws):
    rounding = draws.choice(["AP_TRN", "AP_RND", "AP_RND_CONV"])
    overflow = draws.choice(["AP_SAT", "AP_WRAP", "AP_SAT_SYM"])
    return f"ap_fixed<{draws.integers(2, 9)},{draws.integers(-1, 7)},{rounding},{overflow}>"


def extreme_values(loop, draws):
    """Each state at one of its rails, and data beyond theirs."""
    settings, given = dict(numbers_of(loop)), {}
    for at, node in enumerate(loop.program.nodes):
        extremes = draws.choice([-1e3, 1e3], node.shape) + draws.uniform(-9, 9, node.shape)
        if node.op == "input":
            name = node.options["name"]
            given[at] = np.full(node.shape, settings[name]) if name in settings else extremes
        elif node.op == "state":
            word = loop.format_of(at)
            given[at] = quantize(extremes.clip(word.lowest, word.highest), word)
    return given


def test_no_tensor_that_is_called_safe_overflows_at_the_rails():
    draws, proved, overflowed = np.random.default_rng(0), 0, 0
    for _ in range(60):
        words = {role: drawn_word(draws) for role in STANDARD_ROLES} | {"rate": "ap_fixed<6,2>"}
        loop = loop_of(layers=[2, 2, 3], bias=True, batch=3, learning_rate=0.4, precision=words)
        nodes = [loop.program.by_place[place].node for place in safe_in(loop)]
        step = Evaluation(loop.program, loop.formats, extreme_values(loop, draws)).run()
        assert not any(step.overflows[at] for at in nodes), words
        proved, overflowed = proved + len(nodes), overflowed + sum(step.overflows)
    assert min(proved, overflowed) > 300
