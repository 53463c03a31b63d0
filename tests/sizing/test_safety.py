"""A confirmed design is tried here on runs that `size` never made."""

import numpy as np
import pytest

import fixloop

SENSOR = {
    "seeds": 3,
    "layers": [3, 1],
    "learning_rate": 0.2,
    "batch": 8,
    "steps": 150,
    "controller": "streaming_throttle",
    "error_target": 0.05,
    "drift": {"step": 10, "gain": 3},
}


def recovering(study, precision, **changes):
    keys = study | {"precision": precision, "seeds": list(range(1001, 1031)), "keep": "summaries"}
    rows = fixloop.sweep(keys | changes, workers=1).rows
    return {row["seed"] for row in rows if row["verdict"] == "recovered"}


@pytest.fixture(scope="module")
def sensor():
    return fixloop.size(SENSOR, seeds=10, fresh=5, workers=1)


@pytest.mark.parametrize(
    "changes",
    [
        {"drift": []},
        {"drift": {"step": 10, "gain": 1.5}},
        {"drift": {"step": 10, "gain": 3.45}, "steps": 600},
    ],
    ids=["no drift", "weak drift", "stronger and longer"],
)
def test_the_design_of_the_manual_recovers_where_wide_does(sensor, changes):
    assert sensor.passed
    in_wide = recovering(SENSOR, "wide", **changes)
    assert len(in_wide) > 20
    assert len(in_wide - recovering(SENSOR, sensor.precision, **changes)) <= 1


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A file and a model that already fits it, so that every seed gives the same run."""
    path = tmp_path_factory.mktemp("trained") / "fitted.csv"
    x = np.random.default_rng(0).uniform(-1, 1, (1700, 2))
    y = x @ [0.5, -0.25]
    np.savetxt(path, np.c_[x, y], delimiter=",", header="u,v,y", comments="")
    study = {
        "layers": [2, 1],
        "theta": [0.5, -0.25, 0],
        "batch": 4,
        "pretraining": {"rows": 100, "steps": 0},
        "data": {"file": str(path), "inputs": ["u", "v"], "targets": ["y"], "scaling": "none"},
    }
    return study, x, y, fixloop.size(study, seeds=8, fresh=8, workers=1)


def test_the_input_and_target_words_hold_their_data(trained):
    _, x, y, sizing = trained
    for role, values in (("input", x), ("target", y)):
        error = fixloop.quantize(values, sizing.precision[role]) - values
        assert np.abs(error).max() <= values.std() / 8


def test_a_design_can_learn_though_its_study_has_nothing_to_learn(trained):
    study, _, _, sizing = trained
    assert recovering(study, sizing.precision, seeds=[1], theta=[0.25, 0, 0.1]) == {1}


def test_seeds_that_give_one_and_the_same_run_confirm_nothing(trained):
    *_, sizing = trained
    assert "seeds" not in sizing.message
    assert "stretches" in sizing.message


def test_the_design_meets_the_goal_before_the_drift(sensor):
    rows = fixloop.sweep(SENSOR | {"precision": sensor.precision, "seeds": 20}, workers=1).rows
    assert max(row["error_before"] for row in rows) < SENSOR["error_target"]


def test_the_rate_word_keeps_the_learning_rate(sensor):
    assert fixloop.quantize(0.2, sensor.precision["rate"]) == pytest.approx(0.2, rel=0.05)


def test_guard_bits_are_on_and_the_design_has_under_half_the_bits_of_wide(sensor):
    assert min(sensor.guard_bits["weight"].values()) >= 1
    assert sensor.narrowest.bits < sensor.bits["sized"] < sensor.bits["wide"] / 2
