"""The operators of a tensor and the keywords of a tracer, as docs/datapaths.md describes them."""

import operator

import numpy as np
import pytest

from fixloop.errors import InputError
from fixloop.formats.fixed import FLOAT
from fixloop.program import tensor
from fixloop.program.evaluation import Evaluation
from fixloop.program.program import Counted, Word
from fixloop.program.tracing import Draft, Tracer

A, B = np.array([[1.0, -2, 3], [4, 0.5, -6]]), np.array([[1.0, 5, -0.25]])


@pytest.fixture
def t():
    return Tracer(Draft(), layer=1)


def value_of(t, result):
    t.draft.mark("result", [result])
    program = t.draft.finish()
    return Evaluation(program, [FLOAT] * len(program.words), {}).run()[program.marks["result"][0]]


def node_of(found):
    return found.graph.nodes[found.node]


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_an_operator_is_numpys_whichever_side_the_tensor_is_on(t, name):
    function = getattr(operator, name)
    for left, right in [(t.constant(A), B), (A, t.constant(B))]:
        np.testing.assert_array_equal(value_of(t, function(left, right)), function(A, B))


@pytest.mark.parametrize(
    "formula",
    [
        lambda a: -a,
        lambda a: abs(a) + a**2,
        lambda a: (a > 0) & (a < 4),
        lambda a: (a < 0) | (a > 3),
        lambda a: ~(a > 0),
        lambda a: a.T,
        lambda a: a[1:, [2, 0]],
        lambda a: a[::-1],
        lambda a: a[:, :2],
    ],
)
def test_a_formula_is_numpys(t, formula):
    result = formula(t.constant(A))
    np.testing.assert_array_equal(value_of(t, result), formula(A))
    assert (result.shape, result.size) == (formula(A).shape, formula(A).size)


@pytest.mark.parametrize("exponent", [1, 3, 2.0])
def test_only_squares_are_powers(t, exponent):
    with pytest.raises(InputError, match="only squares"):
        t.constant(A) ** exponent


@pytest.mark.parametrize(
    ("values", "floating"),
    [
        *((it, False) for it in (0, 3, 0.75, [1, 2**32], [0.25, 2**30], 2.0**-199, 2.0**199)),
        *((it, True) for it in (0.1, [1, 2**32 + 1], [0.25, 2**31], 2.0**-200, 2.0**200, 2.0**201)),
    ],
)
def test_a_constant_is_fixed_if_a_short_word_holds_it(t, values, floating):
    assert node_of(t.constant(values)).options["floating"] == floating


@pytest.mark.parametrize("value", ["3", [], [[[1]]], None])
def test_a_constant_is_a_table_of_numbers(t, value):
    with pytest.raises(InputError, match="expected a tensor, a number or a table"):
        t.constant(value)


def test_a_tensor_serves_only_its_own_tracing(t):
    with pytest.raises(InputError, match="another tracing"):
        t.constant(1) + Tracer(Draft()).constant(1)


def test_equal_arithmetic_is_one_node_but_casts_states_and_random_bits_are_not(t):
    a = t.constant(A)
    assert (a + 1).node == (a + 1).node
    for make in (
        lambda: t.cast("weight", a),
        lambda: t.state("weight"),
        lambda: t.random((1, 1), 4),
    ):
        assert make().node != make().node


def test_the_limits_on_nodes_and_elements(t, monkeypatch):
    assert t.setting("most", (10_000, 5_000)).size == 50_000_000
    with pytest.raises(InputError, match="over 50,000,000 elements"):
        t.setting("more", (16_666_667, 3))
    monkeypatch.setattr(tensor, "MAX_NODES", 2)
    t.constant(1)
    with pytest.raises(InputError, match="over 2 operations"):
        t.constant(2)


def test_unnamed_casts_are_numbered_within_their_layer(t):
    for tracer in (t, t, Tracer(t.draft, 0), t, Tracer(t.draft)):
        tracer.cast("weight", 1)
    t.cast("weight", 1, traced=False)
    t.cast("ap_fixed<8,4>", 1)
    t.cast("ap_fixed<8,4>", 1, "mine", pressed=False)
    assert {str(place): it.pressed for place, it in t.draft.tensors.items()} == {
        **dict.fromkeys(["weight.1", "weight_2.1", "weight.0", "weight_3.1", "weight"], True),
        "mine.1": False,
    }


@pytest.mark.parametrize(("layer", "counted_in"), [(2, 2), (None, 0)])
@pytest.mark.parametrize(
    ("role", "keywords", "counter"),
    [
        ("weight", {}, "weight"),
        ("weight", {"counter": "mine"}, "mine"),
        ("weight", {"counter": False}, None),
        ("ap_fixed<8,4>", {}, "literal"),
        ("float32", {}, None),
    ],
)
def test_where_overflows_are_counted(role, keywords, counter, layer, counted_in):
    t = Tracer(Draft(), layer)
    result = t.cast(role, 1, **keywords)
    assert t.draft.counted == ([Counted(result.node, counter, counted_in)] if counter else [])


def test_a_role_has_a_word_in_each_layer_and_a_format_one_for_all(t):
    for tracer in (t, Tracer(t.draft)):
        tracer.cast("weight", 1, rounding="AP_TRN")
        tracer.cast("float32", 1)
    words = [Word("weight", 1, "AP_TRN"), Word("float32"), Word("weight", 0, "AP_TRN")]
    assert list(t.draft.graph.words) == words


def test_a_role_that_follows_one_of_the_whole_network_is_one_too(t):
    for name, follows in [("a", "rate"), ("b", "a"), ("c", "weight"), ("d", "c"), ("a", "rate")]:
        t.role(name, follows)
    for follows in ("weight", "rate"):
        t.role(f"after_{follows}", follows, network=True)
    assert [it.network for it in t.draft.roles.values()] == [True, True, False, False, True, True]
    assert t.draft.roles["c"] == ("c", "weight", False, 0, 0, False)


@pytest.mark.parametrize(
    ("name", "follows", "cause"),
    [
        *((it, "weight", "cannot be the name") for it in ("float", "gewäß", "preset", "layers")),
        ("new", "wieght", "did you mean 'weight'"),
        ("new", "ap_fixed<8>", "ap_fixed<8>"),
        *(("taken", it, "already declared") for it in ("accumulator", "weight")),
    ],
)
def test_a_bad_role_is_refused(t, name, follows, cause):
    t.role("taken", "input")
    with pytest.raises(InputError, match=cause):
        t.role(name, follows)


def test_sums_start_from_zero_and_a_mac_is_wanted_everywhere(t):
    np.testing.assert_array_equal(value_of(t, t.mac("float", A, B.T)), A @ B.T)
    assert value_of(t, t.sum("float", A)) == A.sum()
    assert value_of(t, t.total([A, B])) == A.sum() + B.sum()
    assert not node_of(t.mac("float", A, B.T)).options["fused"]


def test_extremes_and_the_leading_one(t):
    np.testing.assert_array_equal(value_of(t, t.larger(A, B)), np.maximum(A, B))
    np.testing.assert_array_equal(value_of(t, t.smaller(A, B)), np.minimum(A, B))
    assert value_of(t, t.maximum(A)).tolist() == [[4]]
    assert value_of(t, t.leading_one([0, 5, -0.3])).tolist() == [[0, 2, -2]]


def test_a_fixed_value_beyond_binary64_rounds_to_the_infinity_of_its_sign(t):
    assert value_of(t, t.shift([3, -3], 1100, 0, 1100)).tolist() == [[np.inf, -np.inf]]


def test_the_leading_one_of_a_value_that_binary64_would_round_up(t):
    just_under = t.constant([8, -0.25]) - t.constant([2.0**-70, -(2.0**-70)])
    assert value_of(t, t.leading_one(just_under)).tolist() == [[2, -3]]


def test_a_long_shift_is_exact(t):
    far = t.shift([3, -5], [200, -150], -200, 200)
    assert value_of(t, far).tolist() == [[3 * 2.0**200, -5 * 2.0**-150]]


def test_a_register_starts_at_zero_and_stands_still_until_it_is_assigned(t):
    register = t.state("weight", (2, 3))
    assert node_of(register).options["start"] == node_of(t.previous(register)).options["start"] == 0
    assert t.assigned(register).node == register.node
    new = t.assign(register, B)
    assert (t.assigned(register).node, new.shape) == (new.node, (2, 3))
    assert (t.draft.counted, t.draft.tensors) == ([Counted(new.node, "weight", 1)], {})


def test_a_value_is_cast_to_its_register_unless_it_has_that_word(t):
    before, register = t.cast("input", 1), t.state("weight")
    same, after = t.cast("weight", 1), t.cast("gradient", 1)
    uncast = [t.assign(register, it).node == it.node for it in (before, same, after)]
    assert uncast == [False, True, False]


def test_what_nothing_needs_is_dropped(t):
    t.constant(7) * 3
    t.name("kept", t.constant(1) + 2)
    assert [it.op for it in t.draft.finish().nodes] == ["constant", "constant", "add", "cast"]
