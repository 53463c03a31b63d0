"""The oracle's evaluator of programs, against answers worked by hand."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.program.evaluation import take_step
from fixloop_oracle.randomness import random_bits

INF, NAN = math.inf, math.nan
TINY = 2.0**-60
WHOLE = "ap_fixed<4,4,AP_RND,AP_SAT>"  # −8 to 7
FINE = "ap_fixed<80,8>"


class Sketch:
    """A program under construction. Each method returns the number of its new node."""

    def __init__(self):
        self.nodes, self.formats, self.tensors = [], [], []

    def node(self, op, *operands, shape=(1, 1), word=None, **options):
        if word:
            options["word"] = len(self.formats)
            self.formats.append(word)
        self.nodes.append({"op": op, "operands": list(operands), "shape": list(shape), **options})
        return len(self.nodes) - 1

    def fixed(self, rows, floating=False):
        rows = np.atleast_2d(rows)
        values = rows.ravel().tolist()
        return self.node("constant", shape=rows.shape, values=values, floating=floating)

    def floating(self, rows):
        return self.fixed(rows, floating=True)

    def mac(self, left, right, word, start=0, wanted=1, shape=(1, 1), fused=False, order=None):
        operands = left, right, self.fixed(start), self.fixed(wanted)
        return self.node("mac", *operands, shape=shape, word=word, fused=fused, order=order)

    def run(self, state=None, inputs=None, **step_and_seed):
        program = {"nodes": self.nodes, "tensors": self.tensors}
        return take_step(program, self.formats, state or {}, inputs or {}, **step_and_seed)

    def rows(self, node):
        return self.run().values[node]

    def value(self, node):
        ((value,),) = self.rows(node)
        return value


@pytest.fixture
def p():
    return Sketch()


def test_sources(p):
    p.node("input", shape=(1, 2), name="x")
    p.node("step")
    p.node("lsb", word="ap_fixed<8,3>")
    p.node("lsb", word="float")
    found = p.run(inputs={"x": [[0.5, -INF]]}, step=7)
    assert found.values == [[[0.5, -INF]], [[7]], [[Fraction(1, 32)]], [[0]]]


def test_states_move_on_together(p):
    p.node("state", word=WHOLE, next=1, name="a", group="theta", start=None, layer=0)
    p.node("state", word=WHOLE, next=0)
    assert p.run(state={0: [[1]], 1: [[2]]}).state == {0: [[2]], 1: [[1]]}


def test_fixed_arithmetic_is_exact_and_floating_arithmetic_rounds(p):
    exact = p.node("add", p.fixed(1), p.fixed(TINY))
    assert p.value(exact) == 1 + Fraction(TINY)
    assert p.value(p.node("absolute", p.node("negate", exact))) == 1 + Fraction(TINY)
    assert p.value(p.node("subtract", exact, p.fixed(1))) == TINY
    assert p.value(p.node("subtract", exact, p.floating(1))) == 0
    assert math.isnan(p.value(p.node("multiply", p.floating(INF), p.fixed(0))))


def test_rows_and_columns_are_repeated(p):
    outer = p.node("multiply", p.fixed([[1], [2]]), p.fixed([3, 4, 5]), shape=(2, 3))
    assert p.rows(outer) == [[3, 4, 5], [6, 8, 10]]


def test_only_a_direct_cast_sees_the_unrounded_value(p):
    almost_one = p.node("subtract", p.floating(1), p.floating(TINY))
    assert p.value(almost_one) == 1
    assert p.value(p.node("cast", almost_one, word="ap_fixed<4,4>")) == 0
    for view in ("spread", "transpose", "absolute"):
        assert p.value(p.node("cast", p.node(view, almost_one), word="ap_fixed<4,4>")) == 1


def test_a_product_beyond_binary64_still_saturates(p):
    huge = p.node("multiply", p.floating(1e300), p.floating([1e300, -1e300, 0]), shape=(1, 3))
    p.node("cast", huge, shape=(1, 3), word=WHOLE)
    found = p.run()
    assert found.values[-2:] == [[[INF, -INF, 0]], [[7, -8, 0]]]
    assert found.overflows == [0, 0, 0, 2]


def test_binary32_is_rounded_twice(p):
    above_a_tie = p.node("add", p.fixed(1 + 2.0**-24), p.fixed(TINY))
    assert p.value(p.node("cast", above_a_tie, word="float32")) == 1
    assert p.value(p.node("cast", p.floating(1e39), word="float32")) == INF
    assert p.value(p.node("cast", p.floating(3 * 2.0**-150), word="float32")) == 2.0**-148


def test_a_fused_sum_does_not_cast_its_products(p):
    left, right = p.fixed([3, 3]), p.fixed([[-2], [4]])
    cast, fused = (p.mac(left, right, WHOLE, fused=fused) for fused in (False, True))
    assert (p.value(cast), p.run().overflows[cast]) == (1, 1)  # −6 + 7
    assert (p.value(fused), p.run().overflows[fused]) == (6, 0)  # −6 + 12


def test_a_fused_product_with_a_floating_operand_is_rounded(p):
    a, b = 1 + 2.0**-30, 1 - 2.0**-30
    assert p.value(p.mac(p.fixed(a), p.fixed(b), FINE, start=-1, fused=True)) == -TINY
    assert p.value(p.mac(p.floating(a), p.fixed(b), FINE, start=-1, fused=True)) == 0


def test_order_matters_under_saturation(p):
    left, right = p.fixed([7, 7, -7]), p.fixed([[1], [1], [1]])
    assert p.value(p.mac(left, right, WHOLE)) == 0
    assert p.value(p.mac(left, right, WHOLE, order=[2, 0, 1])) == 7


def test_an_unwanted_sum_casts_nothing(p):
    right = p.floating([NAN, 9])
    sums = p.mac(p.fixed(1), right, WHOLE, start=9, wanted=[0, 1], shape=(1, 2))
    assert (p.rows(sums), p.run().overflows[sums]) == ([[0, 7]], 3)


def test_a_sum_runs_in_row_order_and_does_not_cast_its_terms(p):
    total = p.node("sum", p.fixed([[7, 7], [-12, 0]]), p.fixed(0), word=WHOLE)
    assert (p.value(total), p.run().overflows[total]) == (-5, 1)


def test_maximum_passes_over_nan(p):
    values = p.floating([[NAN, -2, -3], [NAN, NAN, NAN]])
    assert p.rows(p.node("maximum", values, shape=(2, 1), by_row=True)) == [[-2], [-INF]]
    assert p.value(p.node("maximum", values, by_row=False)) == -2


@pytest.mark.parametrize(
    ("relation", "expected"),
    [("less", [1, 0, 0, 0]), ("at_most", [1, 1, 0, 0]), ("equal", [0, 1, 0, 0])],
)
def test_compare_takes_a_fixed_operand_through_binary64(p, relation, expected):
    above_one = p.node("add", p.fixed(1), p.fixed(TINY))
    others = p.floating([0, 1, INF, NAN])
    found = p.node("compare", others, above_one, shape=(1, 4), relation=relation)
    assert p.rows(found) == [expected]


def test_select_is_floating_if_either_choice_is(p):
    above_one = p.node("add", p.fixed(1), p.fixed(TINY))
    found = p.node("select", p.floating([NAN, 0, -2]), above_one, p.floating(5), shape=(1, 3))
    assert p.rows(found) == [[1, 5, 1]]
    assert p.value(p.node("select", p.floating(1), above_one, p.fixed(5))) == 1 + Fraction(TINY)


def test_lookup_floors_and_clamps(p):
    found = p.node("lookup", p.fixed([4, 5, 6]), p.fixed([[-0.5, 1.9], [2, 99]]), shape=(2, 2))
    assert p.rows(found) == [[4, 5], [6, 6]]


def test_leading_one(p):
    values = p.floating([0, 1, -7.9, 8, 0.3, 5e-324])
    assert p.rows(p.node("leading_one", values, shape=(1, 6), zero=9)) == [[9, 0, 2, 3, -2, -1074]]


def test_shift(p):
    amounts, limits = p.fixed([-0.5, 9, -2000]), {"least": -1100, "most": 2}
    exact = p.node("shift", p.fixed(3), amounts, shape=(1, 3), **limits)
    assert p.rows(exact) == [[1.5, 12, Fraction(3, 2**1100)]]
    rounded = p.node("shift", p.floating([[3], [INF]]), amounts, shape=(2, 3), **limits)
    assert p.rows(rounded) == [[1.5, 12, 0], [INF] * 3]


def test_divide(p):
    exact = p.node("divide", p.fixed([1, -1, 99]), p.fixed([3, 2, 2]), shape=(1, 3), word=WHOLE)
    assert (p.rows(exact), p.run().overflows[exact]) == ([[0, 0, 7]], 1)
    third = p.node("divide", p.fixed(1), p.fixed(3), word=FINE)
    assert p.value(third) == Fraction(2**72 // 3, 2**72)
    assert p.value(p.node("divide", p.fixed(1), p.fixed(3), word="float")) == 1 / 3
    assert math.isnan(p.value(p.node("divide", p.fixed(1), p.fixed(0), word="float")))


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [("AP_TRN", [2, 2, 2, 2, 3]), ("AP_RND", [2, 3, 3, 3, 3]), ("AP_RND_CONV", [2, 2, 3, 3, 3])],
)
def test_square_roots_at_and_beside_a_tie(p, rounding, expected):
    nudges = p.fixed([-TINY, 0, TINY, -TINY, 0])
    squares = p.node("add", p.fixed([6.25, 6.25, 6.25, 9, 9]), nudges, shape=(1, 5))
    roots = p.node("square_root", squares, shape=(1, 5), word=f"ap_fixed<4,4,{rounding}>")
    assert p.rows(roots) == [expected]


def test_floating_square_roots(p):
    assert p.value(p.node("square_root", p.fixed(2), word="float")) == math.sqrt(2)
    assert math.isnan(p.value(p.node("square_root", p.fixed(-1), word="float")))


def mix_in_uint32(v):
    for _ in range(2):
        v = v * np.uint32(1025)
        v = (v ^ (v // 64)) * np.uint32(9)
        v = (v ^ (v // 2048)) * np.uint32(32769)
    return v


def test_random_bits_match_32_bit_words(p):
    # Jenkins's hash of "a" is published as 0xCA2E9442: one round of the mix, from 97.
    once = np.array([97], np.uint32) * np.uint32(1025)
    once = (once ^ (once // 64)) * np.uint32(9)
    assert (once ^ (once // 2048)) * np.uint32(32769) == 0xCA2E9442
    golden = np.array([0x9E3779B9], np.uint32)
    key = mix_in_uint32(mix_in_uint32(np.array([11], np.uint32)) + 5).astype(np.uint64)
    patterns = mix_in_uint32(np.array([3], np.uint32)) + golden * np.arange(6, dtype=np.uint32)
    twice = key * (2**32 + 1)  # a rotation is a window on two copies
    a, b, c = (twice >> 32 - patterns // 2**low % 32 for low in (27, 22, 17))
    words = ((patterns ^ a ^ b ^ c) % 2**32).reshape(2, 3)
    for bits in (32, 5):
        p.node("random", shape=(2, 3), stream=3, bits=bits)
    assert p.run(step=5, seed=11).values == [words.tolist(), (words >> 27).tolist()]


def test_random_bits_of_different_elements_streams_and_steps_are_unrelated():
    steps = 1500
    drawn = np.array(
        [
            [random_bits(1, stream, step, place, 8) for stream in (0, 1) for place in range(16)]
            for step in range(steps + 1)
        ]
    )
    correlations = np.corrcoef(np.hstack([drawn[1:], drawn[:-1]]).T)[np.triu_indices(64, 1)]
    assert np.mean(abs(correlations) > 4 / steps**0.5) < 0.01
    assert abs(drawn.mean(axis=0) - 127.5).max() < 4 * 74 / steps**0.5


def test_views(p):
    matrix = p.fixed([[1, 2, 3], [4, 5, 6]])
    assert p.rows(p.node("transpose", matrix, shape=(3, 2))) == [[1, 4], [2, 5], [3, 6]]
    assert p.rows(p.node("take", matrix, shape=(2, 2), columns=[2, 0])) == [[3, 1], [6, 4]]
    assert p.rows(p.node("spread", p.fixed([[1], [2]]), shape=(2, 2))) == [[1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("floor", [-0.5], -1),
        ("floor", [-INF], -INF),
        ("exp", [1000], INF),
        ("exp", [-INF], 0),
        ("log", [0], -INF),
        ("log", [-1], NAN),
        ("tanh", [-INF], -1),
        ("power", [0, -1], INF),
        ("power", [-8, 0.5], NAN),
        ("power", [-10, 401], -INF),
        ("power", [NAN, 0], 1),
        ("singular_value", [[[3, 0], [0, -4], [0, 0]]], 4),
        ("singular_value", [[[-INF, 1]]], INF),
        ("singular_value", [[[INF], [NAN]]], NAN),
    ],
)
def test_functions_at_their_edges(p, name, arguments, expected):
    op, options = (name, {}) if name == "singular_value" else ("function", {"name": name})
    found = p.value(p.node(op, *map(p.floating, arguments), **options))
    assert found == expected or (math.isnan(found) and math.isnan(expected))


@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_functions_are_within_two_ulp(p, name):
    found = p.value(p.node("function", p.fixed(0.7), name=name))
    with mpmath.workdps(40):
        assert abs(getattr(mpmath, name)(0.7) - float(found)) <= 2 * math.ulp(found)


VOID_STEPS = {
    "tensor": lambda p: p.tensors.append({"name": "z", "layer": 0, "node": 0}),
    "cast": lambda p: p.node("cast", 0, word=WHOLE),
    "mac": lambda p: p.mac(0, p.fixed(0), WHOLE),
    "sum": lambda p: p.node("sum", 0, p.fixed(0), word=WHOLE),
    "index": lambda p: p.node("lookup", p.fixed([1, 2]), 0),
    "amount": lambda p: p.node("shift", p.fixed(1), 0, least=0, most=1),
    "leading_one": lambda p: p.node("leading_one", 0, zero=0),
    "infinite divisor": lambda p: p.node("divide", p.fixed(1), 0, word=WHOLE),
    "zero divisor": lambda p: p.node("divide", p.fixed(1), p.fixed(0), word=WHOLE),
    "negative square": lambda p: p.node("square_root", p.fixed(-TINY), word=WHOLE),
}


@pytest.mark.parametrize("cause", VOID_STEPS)
def test_void_steps(p, cause):
    p.node("cast", p.floating(INF), word="float")
    assert p.run() is not None
    VOID_STEPS[cause](p)
    assert p.run() is None


@pytest.mark.parametrize(
    ("op", "operands", "options", "message"),
    [
        ("cube", [0], {}, "unknown primitive"),
        ("negate", [0], {"name": "z"}, "no option 'name'"),
        ("maximum", [0], {}, "needs the option 'by_row'"),
        ("add", [0], {}, "does not take 1"),
        ("negate", [1], {}, "earlier"),
        ("compare", [0, 0], {"relation": "more"}, "unknown relation"),
        ("function", [0], {"name": "sin"}, "no function"),
        ("negate", [0], {"shape": (1, 3)}, "does not fit"),
    ],
)
def test_refusals_name_the_node(p, op, operands, options, message):
    p.fixed([1, 2])
    p.node(op, *operands, **{"shape": (1, 2)} | options)
    with pytest.raises(Refusal, match=f"node 1: .*{message}"):
        p.run()
