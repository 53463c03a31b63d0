"""The search alone, against made-up cases whose needs are known."""

import random

import pytest

from fixloop.engine.loop import Loop
from fixloop.sizing.design import Design, End
from fixloop.sizing.search import Search

WIDE = Design.wide(Loop.build(layers=[1, 1]), "AP_RND", "AP_SAT")
WIDEST = WIDE.widened(12, 48)


class Judge:
    def __init__(self, passes):
        self.passes = passes

    def first_failure(self, design, cases):
        return next((case for case in cases if not self.passes(design, case)), None)

    def strains(self, designs, case):
        return [1 - self.passes(design, case) for design in designs]

    def hardest_first(self, design, cases):
        return sorted(cases, key=lambda case: self.passes(design, case))


def bits_of(design):
    return design.bits


def find(passes, cases, floors=()):
    search = Search(Judge(passes), WIDEST, lambda: None, dict(floors), bits_of)
    return search.find(cases, WIDE), search.witnesses


@pytest.mark.parametrize("most", [4, 16], ids=["wide is enough", "wide is too narrow"])
def test_independent_needs_give_exactly_the_greatest_of_each(most):
    draw = random.Random(most)
    needs = [{end: draw.randint(1, most) for end in WIDE.ends()} for _ in range(12)]
    design, _ = find(
        lambda design, case: all(design.length(end) >= bits for end, bits in needs[case].items()),
        range(12),
    )
    assert {end: design.length(end) for end in design.ends()} == {
        end: max(need[end] for need in needs) for end in WIDE.ends()
    }


@pytest.mark.parametrize("seed", range(4))
def test_no_end_can_lose_a_bit_even_where_more_bits_sometimes_hurt(seed):
    def passes(design, case):
        error = sum(2.0 ** -design.length(end) for end in design.ends())
        return error * random.Random(f"{seed} {case} {design}").uniform(0.5, 2) < 1.5

    design, witnesses = find(passes, range(6))
    assert all(passes(design, case) for case in range(6))
    assert design.bits < WIDE.bits
    for end in design.ends():
        assert not passes(design.narrowed(end), witnesses[end])


def test_no_end_goes_under_its_floor_even_one_above_wide():
    floors = {End("input", "integer"): 11, End("input", "fraction"): 3}
    design, _ = find(lambda design, case: True, range(2), floors)
    assert {end: design.length(end) for end in floors} == floors


def test_widening_adds_only_what_is_needed():
    end = End("weight", "fraction")
    search = Search(
        Judge(lambda design, case: design.length(end) >= case), WIDEST, lambda: None, {}, bits_of
    )
    assert search.widen([3, 12], WIDE) == WIDE.narrowed(end, -2)


def test_nothing_is_found_where_nothing_passes():
    assert find(lambda design, case: case != 3, range(5))[0] is None


def test_words_stay_between_one_bit_and_the_engines_widest():
    design, _ = find(lambda design, case: True, range(2))
    assert {word.width for word in design.formats.values()} == {1}
    assert {word.width for word in WIDEST.formats.values()} == {48}
    assert WIDEST.narrowed(End("weight", "fraction"), -1) is None


def test_a_dear_word_gets_the_greater_share_of_the_error():
    dear = End("weight", "fraction")

    def price(design):
        return design.bits + 100 * design.length(dear)

    def passes(design, case):
        ends = [end for end in design.ends() if end.side == "fraction"]
        has_range = all(design.length(end) >= 2 for end in design.ends() if end not in ends)
        return has_range and sum(4.0 ** -design.length(end) for end in ends) <= 1.05 * 4.0**-4

    search = Search(Judge(passes), WIDEST, lambda: None, {}, price)
    found = search.find([0], WIDE)
    cheaper = search.cheapened([0], found)
    assert passes(cheaper, 0)
    assert cheaper.length(dear) < found.length(dear)
    assert price(cheaper) < price(found)


def test_each_layer_of_a_split_role_gets_what_it_needs():
    needs = {End("weight", "fraction", 0): 3, End("weight", "fraction", 1): 7}
    judge = Judge(lambda design, case: all(design.length(end) >= it for end, it in needs.items()))
    search = Search(judge, WIDEST, lambda: None, {End("weight", "integer"): 2}, bits_of)
    design = search.find([0], WIDE.split({"weight": [0, 1]}))
    assert design.precision["weight"] == "ap_fixed<9,2,AP_RND,AP_SAT>"
    assert design.precision["layers"] == {"0": {"weight": "ap_fixed<5,2,AP_RND,AP_SAT>"}}
