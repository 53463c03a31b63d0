"""activations.md: the activations, their tables, and the way back through them."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_compare.bounds import gamma
from fixloop_conformance.core.learner_calls import (
    check_learner,
    check_refused,
    check_tensors,
    learners,
    one_weight,
)
from fixloop_conformance.harness import clause, count, for_all, within, words
from fixloop_conformance.harness.agreement import check_run, check_trace
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.reference import loop_of
from fixloop_oracle import activations, backpass, hessian
from fixloop_oracle.arithmetic import REAL, exact
from fixloop_oracle.datapath import Forward, each

PIECEWISE, SMOOTH = ("leaky_relu", "linear", "relu"), ("tanh", "sigmoid")


def passed_through(values, function, **precision):
    """One step in which z takes each of these values."""
    x = np.reshape(values, (-1, 1))
    case = call(x, 0 * x, layers=[1, 1], theta=[1], output_activation=function)
    return case.but(precision=precision)


def two_layers(**changes):
    return call([[1.5]], [[1]], layers=[1, 1, 1], theta=[0.5, 0.5], **changes)


@clause("ACTIVATION-1")
def test_the_slope_is_cast_where_z_is_fixed(subject):
    case = passed_through([-1], {"name": "leaky_relu", "slope": 0.3}, activation="ap_fixed<32,8>")
    assert subject.trace(**case)[0]["activated"][0] == -19661 / 2**16
    assert subject.trace(**case.but(precision={}))[0]["activated"][0] == -0.3


@clause("ACTIVATION-1")
@pytest.mark.parametrize("where", ["network", "layer"])
def test_naming_the_role_gives_a_relu_its_own_cast(subject, where):
    named = {"activated": words.word(2, 1, "AP_TRN")}
    case = two_layers(precision=named if where == "network" else {"layers": {"0": named}})
    assert subject.trace(**case)[0]["activation"][1] == 0.5 * 0.5


@clause("ACTIVATION-1", "ACTIVATION-3")
@for_all(learners(activation=PIECEWISE, output_activation=PIECEWISE), examples=12)
def test_piecewise_linear_activations(subject, case):
    check_learner(subject, case)


@clause("ACTIVATION-2")
@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("table", ["ap_fixed<18,8>", "float"])
def test_a_table_at_and_between_its_entries_and_beyond_its_ends(subject, name, table):
    z = np.arange(-72, 73) / 8
    activation = {"name": name, "table_size": 32}
    formats = {"activation": "ap_fixed<16,6>", "activated": "float", "activation_table": table}
    check_trace(subject, passed_through(z, activation, **formats), "activated")
    count(len(z))


@clause("ACTIVATION-2")
@pytest.mark.parametrize("name", SMOOTH)
def test_always_table_gives_floats_the_entries_of_fixed_point(subject, name):
    z, activation = np.arange(-72, 73) / 8, {"name": name, "table_size": 32, "always_table": True}
    floating, fixed = (
        passed_through(z, activation, activation=format, activated="float")
        for format in ("float32", "ap_fixed<16,6>")
    )
    check_trace(subject, floating, "activated")
    assert np.array_equal(*(subject.trace(**it)[0]["activated"] for it in (floating, fixed)))


@clause("ACTIVATION-2", "ACTIVATION-3")
@for_all(learners(activation=SMOOTH), examples=10)
def test_tables_in_hidden_layers(subject, case):
    check_learner(subject, case)


@clause("ACTIVATION-3")
@for_all(learners(activation=(), output_activation=()), examples=10)
def test_the_tensors_of_any_activations(subject, case):
    check_tensors(subject, case)


@clause("ACTIVATION-4")
@pytest.mark.parametrize(
    ("datapath", "changes"),
    [
        ("default", {"activation": ["tanh", "tanh"]}),
        ("default", {"activation": "gelu"}),
        ("default", {"activation": {"name": "leaky_relu", "slope": 1.5}}),
        ("default", {"activation": {"name": "tanh", "table_size": 100}}),
        ("default", {"activation": {"name": "relu", "slope": 0.5}}),
        ("enabol", {"activation": "tanh"}),
        ("enabol", {"weight_rounding": "residual"}),
        ("enabol", {"optimizer": {"name": "sgd", "weight_decay": 0.5}}),
        ("eclair", {"frozen": [0]}),
        ("eclair", {"output_activation": "linear"}),
    ],
    ids=str,
)
def test_a_setting_is_never_ignored(subject, datapath, changes):
    case = two_layers(datapath=datapath, loss="mse" if datapath == "eclair" else "half_sse")
    check_refused(subject, case, **changes)


@clause("ACTIVATION-4")
def test_an_activation_without_a_hidden_layer_is_no_error(subject):
    check_run(subject, one_weight(datapath="lms", activation="tanh"), "weight")
    check_refused(subject, one_weight(datapath="lms"), optimizer="momentum")


@clause("ACTIVATION-4")
@pytest.mark.parametrize(
    ("changes", "figures"),
    [
        ({"weight_rounding": "residual"}, 4),
        ({"optimizer": "momentum"}, 2),
        ({"optimizer": {"name": "sgd", "weight_decay": 0.5}}, 2),
        ({"schedule": {"name": "linear", "steps": 4}}, 2),
        ({"activation": "leaky_relu"}, 0),
        ({"output_activation": "linear"}, 0),
        ({"frozen": [0]}, 0),
    ],
    ids=str,
)
def test_figures_of_the_hessian_are_null_where_they_have_no_meaning(subject, changes, figures):
    (step,) = check_run(subject, two_layers(hessian_every=1, **changes), *hessian.FIELDS).steps
    assert sum(step["log"][name] is not None for name in hessian.FIELDS) == figures


@clause("ACTIVATION-5")
@pytest.mark.parametrize(("name", "roundings"), [("tanh", 4), ("sigmoid", 6)])
def test_floating_tanh_and_sigmoid_are_within_their_bounds(subject, name, roundings):
    sizes = [0, 1e-300, 1e-9, *np.linspace(0.01, 40, 60), 709, 720, 800, 1e6]
    z = [sign * size for size in sizes for sign in (1, -1)]
    (step,) = subject.trace(**passed_through(z, name))
    for value, found in zip(z, np.ravel(step["activated"][0]), strict=True):
        true = activations.smooth(name, exact(value), REAL)
        within(abs(exact(found) - true), exact(gamma(roundings)) * abs(true) + Fraction(2) ** -1022)
    count(len(z))


@clause("ACTIVATION-5")
@for_all(
    st.tuples(calls(regimes=["float"], depths=[2], lanes=False), st.permutations(SMOOTH)),
    examples=7,
)
def test_floating_gradients_follow_from_the_activations_in_every_bit(subject, drawn):
    case = drawn[0].but(activation=drawn[1][0], output_activation=drawn[1][1])
    (step,), loop = subject.trace(**case), loop_of(case)
    z, a, delta = ([each(exact, m) for m in step[n]] for n in ("activation", "activated", "delta"))
    hidden, last = (Forward([], [], *pair) for pair in zip(z, a, strict=True))
    (below, above), (_, top) = loop.casts(), loop.unpack(list(map(exact, case["theta"])))
    assert delta[1] == backpass.squared_error_delta(
        loop, last, each(exact, step["target"][1]), above
    )
    assert delta[0] == backpass.delta_below(top.weight, delta[1], hidden, above, below)
