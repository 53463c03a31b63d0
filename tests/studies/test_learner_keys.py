"""Activations, losses, optimisers and the like, as keys and axes of a study."""

import numpy as np
import pytest

import fixloop
from fixloop.learners.activations import ACTIVATIONS
from fixloop.studies.loading import load_study
from fixloop.studies.runner import run_cell

SMALL = {"layers": [2, 3, 2], "steps": 8, "batch": 4, "pretraining": {"steps": 8}}


def plans(**keys):
    return [cell.plan() for cell in load_study(SMALL | keys).cells()]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_teacher_is_a_network_of_the_students_kind(activation):
    keys = {"activation": activation, "output_activation": activation, "theta": "teacher"}
    row = fixloop.sweep(SMALL | keys | {"pretraining": {"steps": 0}}).rows[0]
    assert row["error_before"] < 1e-25


def test_a_teacher_of_its_own_kind_gives_every_student_the_same_task():
    sweep = {"activation": ["relu", "tanh"]}
    relu, tanh = plans(sweep=sweep, data={"teacher_activation": "sigmoid"})
    assert np.array_equal(relu.data.stream.y, tanh.data.stream.y)
    assert not np.array_equal(relu.theta, tanh.theta)


@pytest.mark.parametrize(
    ("key", "value", "word", "has_eta_lambda"),
    [
        ("optimizer", {"name": "momentum", "beta": 0.5}, "momentum_beta_0.5", False),
        ("frozen", [0], "frozen_0", False),
        ("weight_rounding", "residual", "residual", True),
        ("schedule", {"name": "linear", "steps": 9}, "linear_steps_9", False),
    ],
)
def test_how_a_run_learns_changes_its_name_and_not_its_start(key, value, word, has_eta_lambda):
    (plain,), (varied,) = plans(), plans(sweep={key: [value]})
    assert varied.name == f"{word}-seed1"
    assert np.array_equal(varied.theta, plain.theta)
    assert np.isfinite(varied.curvature) == has_eta_lambda


def test_an_option_is_an_axis_and_an_axis_of_cases_may_have_a_keys_name():
    found = plans(optimizer="momentum", sweep={"optimizer": {"beta": [0.5, 0.75]}})
    assert [plan.loop.optimizer.beta for plan in found] == [0.5, 0.75]
    found = plans(sweep={"schedule": {"fast": {"steps": 2}, "slow": {"steps": 5}}})
    assert [(plan.name, plan.steps) for plan in found] == [("fast-seed1", 2), ("slow-seed1", 5)]


def test_each_seed_rounds_by_its_own_random_bits_and_is_repeated():
    keys = {"precision": "tight", "weight_rounding": "stochastic", "learning_rate": 0.25}
    keys |= {"seeds": 2, "theta": [0.5] * 17, "pretraining": {}, "data": {"seed": 1}}
    first, second = map(run_cell, load_study(SMALL | keys).cells())
    assert not np.array_equal(first.theta, second.theta)
    assert np.array_equal(fixloop.sweep(second.settings)[0].theta, second.theta)
