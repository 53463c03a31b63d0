"""The roles to size follow from the program."""

from pathlib import Path

import fixloop
from fixloop.engine.loop import Loop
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


def test_a_users_datapath_is_sized_and_recovers_on_new_seeds():
    study = {"layers": [2, 1], "bias": False, "datapath": ROSETTA, "learning_rate": 0.2}
    study |= {"steps": 300, "drift": {"step": 20, "gain": 2}}
    sizing = fixloop.size(study, seeds=6, fresh=10, workers=1)
    assert sizing.passed
    assert list(sizing.precision) == ["DataType", "FeatureType"]
    assert sizing.bits["saved"] > 0
    rows = fixloop.sweep(study | {"precision": sizing.precision, "seeds": [501, 502, 503]}).rows
    assert {row["verdict"] for row in rows} == {"recovered"}
