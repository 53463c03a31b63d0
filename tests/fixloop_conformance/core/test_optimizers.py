"""optimizers.md: weight decay, momentum, Adam, frozen layers and rate schedules."""

import numpy as np
import pytest

from fixloop_conformance.core.learner_calls import (
    check_learner,
    check_refused,
    check_tensors,
    learners,
    one_weight,
    thetas,
)
from fixloop_conformance.harness import clause, for_all, share, words
from fixloop_conformance.harness.agreement import trained
from fixloop_conformance.harness.calls import call
from fixloop_conformance.harness.laws import NAMES, controllers

ANY_LAW, ORDINARY = controllers(*NAMES), ("roomy", "snug", "cramped", "uneven")


@clause("OPTIMIZER-1")
def test_decay_shrinks_weights_and_biases_that_have_nothing_to_learn(subject):
    case = call([[1]], [[3]], layers=[1, 1], theta=[1, 2], bias=True)
    run = trained(subject, case.but(optimizer={"name": "sgd", "weight_decay": 0.5}))
    assert run["theta"].tolist() == [0.75, 1.5]


@clause("OPTIMIZER-1")
@for_all(learners(optimizer=("sgd",)), examples=7)
def test_weight_decay(subject, case):
    check_learner(subject, case)


@clause("OPTIMIZER-2")
def test_the_velocity_is_not_damped(subject):
    """G is −1 and then −1/2, so v is −1 and then −1."""
    assert thetas(subject, one_weight(optimizer={"name": "momentum", "beta": 0.5}), 2) == [0.5, 1]


@clause("OPTIMIZER-2")
@for_all(learners(optimizer=("momentum",)), examples=10)
def test_momentum(subject, case):
    check_learner(subject, case)


@clause("OPTIMIZER-3")
def test_a_second_moment_that_underflows_makes_no_large_step(subject):
    """G is one LSB, whose square is lost. The divisor is then that LSB, and the step is η."""
    formats = {"gradient": words.word(12, 4), "second_moment": words.word(12, 4)}
    assert thetas(subject, one_weight(0, 2**-8, optimizer="adam", precision=formats), 1) == [0.5]


@clause("OPTIMIZER-3")
@for_all(learners(optimizer=("adam",)), examples=15)
def test_adam(subject, case):
    check_learner(subject, case)


@clause("OPTIMIZER-1", "OPTIMIZER-2", "OPTIMIZER-3")
@for_all(learners(optimizer=()), examples=7)
def test_the_tensors_of_any_optimiser(subject, case):
    check_tensors(subject, case)


@clause("OPTIMIZER-4")
@pytest.mark.parametrize(
    ("name", "role"),
    [("momentum", "velocity"), ("adam", "first_moment"), ("adam", "second_moment")],
)
def test_only_what_was_not_zero_underflows(subject, name, role):
    """Of the three gradients one is 0, one is too small and one is not."""
    case = call([[0, 2**-6, 1]], [[1]], layers=[3, 1], theta=[0, 0, 0], optimizer=name)
    run = trained(subject, case.but(precision={role: words.word(8, 4)}))
    assert list(run["underflows"][role]) == [1]
    assert not np.any(list(run["overflows"].values()))


@clause("OPTIMIZER-4")
@for_all(learners(regimes=["cramped", "brim"], optimizer=("momentum", "adam")), examples=5)
def test_underflows_are_counted_by_role_and_layer(subject, case):
    underflows = check_learner(subject, case).learner.underflows
    share("runs that underflow", any(map(any, underflows.values())), at_least=0.1)


@clause("OPTIMIZER-5")
@pytest.mark.parametrize(
    "changes", [{}, {"loss": "cross_entropy"}, {"weight_rounding": "residual"}], ids=str
)
def test_a_network_that_is_all_frozen_only_runs_forward(subject, changes):
    case = call([[3]], [[0, 1]], layers=[1, 2], theta=[9, 2], frozen=[0], precision="tight")
    expected = check_learner(subject, case.but(steps=2, **changes))
    assert [step["log"]["curvature"] for step in expected.steps] == [None, None]


@clause("OPTIMIZER-5")
def test_a_rail_puts_the_whole_excess_on_the_layers_that_learn(subject):
    case = call([[1]], [[4]], layers=[1, 1, 1], theta=[2, 2], frozen=[0])
    rail = {"name": "global_static_kappa_scale", "k_max": 1}
    assert trained(subject, case.but(controller=rail))["theta"].tolist() == [2, 0.5]


@clause("OPTIMIZER-5")
@for_all(learners(frozen=()), examples=10)
def test_frozen_layers(subject, case):
    check_learner(subject, case)


@clause("OPTIMIZER-5")
@for_all(learners("default", ANY_LAW, ORDINARY, frozen=()), examples=15, exercised=0.3)
def test_frozen_layers_under_any_controller(subject, case):
    check_learner(subject, case)


@clause("OPTIMIZER-6")
@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ({"name": "step", "steps": 2}, [1, 1, 1 / 2, 1 / 2, 1 / 4]),
        ({"name": "step", "steps": 1, "factor": 0.25, "floor": 0.125}, [1, 1 / 4, 1 / 8, 1 / 8]),
        ({"name": "inverse_time", "steps": 2}, [1, 2 / 3, 2 / 4, 2 / 5]),
        ({"name": "linear", "steps": 2}, [1, 1 / 2, 0, 0]),
    ],
    ids=str,
)
def test_the_rate_at_each_step(subject, schedule, factors):
    steps = subject.trace(**one_weight(schedule=schedule, steps=len(factors)))
    assert [2 * np.ravel(step["learning_rate"])[0] for step in steps] == factors


@clause("OPTIMIZER-6")
@pytest.mark.parametrize("name", ["default", "lms", "enabol", "eclair"])
@for_all(lambda name: learners(name, schedule=()), examples=5)
def test_schedules_under_every_datapath(subject, name, case):
    check_learner(subject, case)


@clause("OPTIMIZER-6")
@for_all(learners("default", ANY_LAW, ORDINARY, schedule=()), examples=10)
def test_controllers_see_the_scheduled_rate(subject, case):
    check_learner(subject, case)


@clause("OPTIMIZER-7")
@pytest.mark.parametrize(
    "law", ["margin_throttle", "streaming_throttle", "shift_throttle", "enabol_table"]
)
@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": "adam"},
        {"datapath": {"name": "lms", "normalised": True}},
        {"datapath": {"name": "lms", "sign_error": True}},
    ],
    ids=str,
)
def test_laws_of_curvature_need_a_gradient_step(subject, law, changes):
    trained(subject, one_weight(controller={"name": "clip_norm"}, **changes))
    check_refused(subject, one_weight(controller={"name": law}), **changes)


@clause("OPTIMIZER-1", "OPTIMIZER-2", "OPTIMIZER-3", "OPTIMIZER-5", "OPTIMIZER-6")
@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": {"name": "sgd", "weight_decay": -0.1}},
        {"optimizer": {"name": "sgd", "beta": 0.5}},
        {"optimizer": {"name": "momentum", "beta": 1}},
        {"optimizer": {"name": "adam", "epsilon": 0}},
        {"frozen": [1]},
        {"frozen": [-1]},
        {"frozen": [0], "controller": {"name": "clip_norm"}},
        {"schedule": "linear"},
        {"schedule": {"name": "step", "steps": 0}},
        {"schedule": {"name": "step", "steps": 1, "factor": 0}},
    ],
    ids=str,
)
def test_settings_out_of_range_are_refused(subject, changes):
    check_refused(subject, one_weight(), **changes)
