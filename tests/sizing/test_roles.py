"""The roles to size follow from the program."""

from pathlib import Path

import pytest

import fixloop
from fixloop.engine.loop import Loop
from fixloop.formats.fixed import parse_format
from fixloop.sizing.design import End
from fixloop.sizing.floors import coefficient_floors
from fixloop.sizing.roles import purposes

ROSETTA = f"{Path(__file__).parents[2]}/examples/datapaths/rosetta.py:step"


def jobs(**settings):
    return {role: it.jobs for role, it in purposes(Loop.build(layers=[2, 1], **settings)).items()}


def test_a_role_has_every_job_that_its_casts_have():
    assert jobs(datapath=ROSETTA, bias=False) == {
        "DataType": {"input"},
        "FeatureType": {"target", "parameter", "forward", "rate", "update"},
    }


def test_a_role_that_follows_a_literal_format_is_left_alone():
    assert "absent_bias_t" not in jobs(datapath="enabol", bias=False)
    assert list(jobs(datapath="eclair")) == ["weight_t", "input_t", "output_t"]


def test_an_optimisers_state_gets_guard_bits_and_its_constants_keep_their_values():
    loop = Loop.build(layers=[2, 1], optimizer={"name": "momentum", "beta": 0.99})
    roles = purposes(loop)
    assert (roles["velocity"].only_updates, roles["gradient"].only_updates) == (False, True)
    floors = coefficient_floors(roles, loop, parse_format("ap_fixed<8,4,AP_RND>"))
    # 1 − β is 2.56 LSBs at 8 bits, and 5.12 at 9.
    assert floors == {End("coefficient", "integer"): 2, End("coefficient", "fraction"): 9}


def test_a_classifiers_goal_is_told_as_an_accuracy():
    study = {"layers": [2, 2], "data": {"classes": True}, "steps": 4, "pretraining": {"steps": 0}}
    sizing = fixloop.size(study | {"accuracy_target": 0.99}, workers=1)
    assert (sizing.status, sizing.accuracy_target) == ("float_fails", pytest.approx(0.99))


@pytest.mark.nightly
def test_a_classifier_is_sized_for_its_accuracy():
    study = {"layers": [2, 2], "data": {"classes": True}, "batch": 8, "steps": 100}
    sizing = fixloop.size(study | {"accuracy_target": 0.8}, seeds=2, fresh=4, workers=1)
    assert sizing.accuracy_target == pytest.approx(0.8)
    assert sizing.worst_accuracy > 0.8


def test_a_users_datapath_is_sized_and_recovers_on_new_seeds():
    study = {"layers": [2, 1], "bias": False, "datapath": ROSETTA, "learning_rate": 0.2}
    study |= {"steps": 300, "drift": {"step": 20, "gain": 2}}
    sizing = fixloop.size(study, seeds=6, fresh=10, workers=1)
    assert sizing.passed
    assert list(sizing.precision) == ["DataType", "FeatureType"]
    assert sizing.bits["saved"] > 0
    rows = fixloop.sweep(study | {"precision": sizing.precision, "seeds": [501, 502, 503]}).rows
    assert {row["verdict"] for row in rows} == {"recovered"}
