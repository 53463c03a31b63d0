"""How a learner's settings are read, refused, stored and rebound."""

import json

import numpy as np
import pytest

import fixloop
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.formats.fixed import parse_format
from fixloop.formats.roles import Role
from fixloop.program.tracing import Draft, Tracer

X = np.random.default_rng(0).normal(size=(12, 3))
LABELS = X.argmax(axis=1)
Y = np.eye(3)[LABELS]
CALL = {"layers": [3, 4, 3], "steps": 4, "precision": "wide"}
EVERYTHING = {
    "activation": [{"name": "leaky_relu", "slope": 0.25}],
    "output_activation": "sigmoid",
    "optimizer": {"name": "adam", "weight_decay": 0.01},
    "frozen": [0],
    "weight_rounding": "stochastic",
    "schedule": {"name": "step", "steps": 2},
}
LMS = {"layers": [3, 3], "datapath": "lms"}
NORMALISED = LMS | {"datapath": {"name": "lms", "normalised": True}}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"activation": "tan"}, "did you mean 'tanh'"),
        ({"activation": ["relu", "tanh"]}, "belongs in output_activation"),
        ({"activation": {"name": "tanh", "table_size": 100}}, "power of two"),
        ({"activation": {"slope": 0.1}}, "'name' is missing"),
        ({"optimizer": {"name": "momentum", "beta": 1}}, "momentum: beta: .*less than 1"),
        ({"optimizer": {"name": "adam", "beta": 0.9}}, "unknown key 'beta'"),
        ({"schedule": "linear"}, "steps"),
        ({"frozen": [2]}, "they are 0 to 1"),
        ({"frozen": [0, 1], "controller": "clip_norm"}, "every layer is frozen"),
        ({"loss": "cross_entropy", "output_activation": "sigmoid"}, "takes logits"),
        ({"loss": "cross_entropy", "layers": [3, 1]}, "at least two"),
        ({"loss": "cross_entropy", "datapath": "enabol"}, "its loss is half_sse"),
        ({"activation": "tanh", "datapath": "enabol"}, "has no `activation`"),
        ({"frozen": [0], "datapath": "eclair"}, "has no `frozen`"),
        (LMS | {"optimizer": "momentum"}, "has no `optimizer`"),
        (LMS | {"output_activation": "tanh"}, "has no `output_activation`"),
        ({"optimizer": "adam", "controller": "margin_throttle"}, "a step of adam"),
        (NORMALISED | {"controller": "streaming_throttle"}, "normalised LMS"),
        ({"weight_rounding": "residual", "precision": {"weight": "ap_ufixed<8,1>"}}, "signed"),
        ({"weight_rounding": "stochastic", "seed": -1}, "seed must be"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(settings, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        fixloop.train(X, Y, **CALL | settings)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (LABELS + 1, "class numbers from 0 to 2"),
        (LABELS - 1, "is -1"),
        (LABELS + 0.5, r"y\[0\] is \d.5"),
        (2 * Y - 1, "no one-hot row"),
        (Y[:, :2], "has shape"),
    ],
)
def test_bad_labels_are_refused(y, cause):
    with pytest.raises(fixloop.InputError, match=cause):
        fixloop.train(X, y, loss="cross_entropy", **CALL)


def test_class_numbers_stand_for_one_hot_rows():
    runs = [fixloop.train(X, y, loss="cross_entropy", **CALL) for y in (Y, LABELS, LABELS[:, None])]
    assert runs[0].theta.tolist() == runs[1].theta.tolist() == runs[2].theta.tolist()


def test_the_defaults_spelt_out_change_nothing():
    spelt = {"activation": ["relu"], "optimizer": {"name": "sgd"}, "weight_rounding": "plain"}
    plain, same = Loop.build(layers=[3, 4, 3]), Loop.build(layers=[3, 4, 3], **spelt)
    assert same.program is plain.program
    assert same.as_dict() == plain.as_dict()


def test_constants_are_data_so_a_sweep_has_one_program():
    first, second = (
        Loop.build(
            layers=[3, 3],
            optimizer={"name": "adam", "beta2": number, "weight_decay": number},
            schedule={"name": "step", "steps": steps, "factor": number},
        )
        for number, steps in ((0.5, 3), (0.9, 7))
    )
    assert first.program is second.program


@pytest.mark.parametrize("start", [{}, {"theta": np.linspace(-1, 1, 31)}])
def test_stored_settings_repeat_the_run_and_its_random_bits(start):
    run, other = (fixloop.train(X, Y, **CALL | EVERYTHING | start, seed=seed) for seed in (5, 6))
    again = fixloop.train(X, Y, **json.loads(json.dumps(run.settings)))
    assert again.theta.tolist() == run.theta.tolist() != other.theta.tolist()


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_other_formats_give_the_loop_that_would_be_built_with_them(activation):
    floating_layer = {"preset": "wide", "layers": {0: {"activation": "float"}}}
    precisions = ["wide", "float", floating_layer, {"activated": "ap_fixed<6,2>"}]
    loops = [Loop.build(layers=[3, 4, 3], activation=activation, precision=it) for it in precisions]
    for loop in loops:
        assert [loop.with_precision(it) for it in precisions] == loops
    assert len(set(loops)) == len(loops)


def test_a_run_resumes_from_its_state():
    loop = Loop.build(layers=[3, 4, 3], precision="wide", **EVERYTHING)
    whole, first, second = (Learner(loop, np.linspace(-1, 1, 31), "basic") for _ in range(3))
    whole.advance(X, Y, 6)
    first.advance(X, Y, 3)
    second.state = first.state
    second.advance(X, Y, 3)
    assert second.theta.tolist() == whole.theta.tolist()


def test_a_python_controller_sees_the_scheduled_rate_and_zeros_for_a_frozen_layer():
    seen = []

    def watching(settings, state, observation):
        seen.append(observation)
        return np.ones(len(observation.theta)), state

    call = CALL | {"frozen": [0], "learning_rate": 0.25, "schedule": {"name": "step", "steps": 2}}
    run = fixloop.train(X, Y, controller=watching, **call)
    assert run.theta.tolist() == fixloop.train(X, Y, **call).theta.tolist()
    assert [it.learning_rate for it in seen] == [0.25, 0.25, 0.125, 0.125]
    assert not seen[1].gradient[:16].any()
    assert seen[1].gradient.any()
    assert seen[2].previous_gradient.tolist() == seen[1].gradient.tolist()


@pytest.mark.parametrize(
    ("settings", "null"),
    [
        ({"weight_rounding": "residual"}, []),
        ({"optimizer": "momentum"}, ["spectral_radius"]),
        (NORMALISED, ["spectral_radius"]),
        ({"activation": "tanh"}, ["lambda_max", "spectral_radius"]),
        ({"loss": "cross_entropy"}, ["lambda_max", "spectral_radius"]),
    ],
)
def test_hessian_figures_without_a_meaning_are_null(settings, null):
    log = fixloop.train(X, Y, hessian_every=1, **CALL | settings).log
    assert [it for it in ("lambda_max", "spectral_radius") if np.isnan(log[it]).any()] == null


@pytest.mark.parametrize("hidden", [1, 2, 3, 4])
def test_a_list_of_activations_has_one_for_each_hidden_layer(hidden):
    keys = {"layers": [2] * (hidden + 2), "learning_rate": 0.1, "batch": 1}
    assert len(Loop.build(**keys, activation=["relu"] * hidden).layers) == hidden + 2
    with pytest.raises(fixloop.InputError, match=f"hidden layers is {hidden}"):
        Loop.build(**keys, activation=["relu"] * (hidden + 1))


def test_a_lone_number_is_no_row_of_data():
    with pytest.raises(fixloop.InputError, match=r"x has shape"):
        fixloop.train(1.0, [1.0], layers=[1, 1], learning_rate=0.1, steps=1)


@pytest.mark.parametrize("named", [{}, {"activated": "ap_fixed<8,2>"}])
def test_a_relu_has_a_cast_of_its_own_only_if_a_format_names_it(named):
    precision = {"preset": "wide", "layers": {"0": {"weight": "ap_fixed<9,2>"} | named}}
    loop = Loop.build(layers=[2, 2, 1], learning_rate=0.1, batch=1, precision=precision)
    assert ("activated" in loop.program.used_roles) == bool(named)


@pytest.mark.parametrize(
    ("more", "format"),
    [
        ({"integer_bits": 3, "fraction_bits": 1}, "ap_fixed<12,5>"),
        ({"doubled": True, "integer_bits": 1, "fraction_bits": 3}, "ap_fixed<20,5>"),
    ],
)
def test_a_role_adds_its_bits_to_those_of_its_leader(more, format):
    found = Role("own", "weight", **more).following(parse_format("ap_fixed<8,2>"))
    assert found == parse_format(format)


def test_a_controller_is_told_the_rate_after_its_cast():
    precision = {"preset": "wide", "rate": "ap_fixed<8,2,AP_RND,AP_SAT>"}
    call = CALL | {"controller": {"name": "streaming_throttle"}, "precision": precision, "steps": 9}
    alphas = (fixloop.train(4 * X, Y, **call, learning_rate=it).log["alpha"] for it in (0.5, 0.505))
    np.testing.assert_equal(*alphas)


def test_a_program_that_spells_out_its_formats_has_no_standard_roles():
    t = Tracer(Draft())
    t.cast("ap_fixed<8,2>", t.state("ap_fixed<9,2>", (1, 1)), "result")
    assert t.draft.finish().roles.names == ()
