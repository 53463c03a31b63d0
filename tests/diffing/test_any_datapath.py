"""Diffs, precision loss and runs on the oracle, for built-in datapaths and for a user's own."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import fixloop
from fixloop.cli import main
from fixloop.diffing import oracle_engine, sampling
from fixloop.diffing.oracle_engine import OracleLearner
from fixloop.diffing.precision_loss import measure_run
from fixloop.diffing.study import diff_study
from fixloop.engine import choosing
from fixloop.engine.codegen import numbers, routes
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.storage.validation import validate
from fixloop_oracle.program import sums

ROSETTA_FILE = Path(__file__).parents[2] / "examples" / "datapaths" / "rosetta.py"
ONE_SAMPLE = {"batch": 1, "controller": "none", "learning_rate": 0.0625}
ROSETTA = ONE_SAMPLE | {"datapath": f"{ROSETTA_FILE}:step", "layers": [3, 2], "bias": False}
TABLE = {"name": "enabol_table", "order": 1, "chi": 0.2}
DATAPATHS = {
    "late": {"datapath": {"name": "default", "delay": 2, "sums": "fused"}},
    "enabol": {"datapath": "enabol", "batch": 2, "controller": TABLE},
    "absent biases": {"datapath": "enabol", "batch": 2, "controller": TABLE, "bias": False},
    "linear": {"datapath": {"name": "enabol", "hidden": "linear"}, "batch": 2},
    "eclair": ONE_SAMPLE | {"datapath": "eclair"},
    "lms": {"datapath": "lms", "layers": [3, 2], "batch": 1},
    "rosetta": ROSETTA,
    "shift": {"controller": {"name": "shift_throttle", "chi": 0.2}},
    "momentum": {"optimizer": "momentum", "weight_rounding": "stochastic", "activation": "tanh"},
}
COARSE = "ap_fixed<7,5,AP_RND,AP_SAT>"


@pytest.mark.parametrize("name", DATAPATHS)
def test_every_datapath_agrees_across_gaps_in_its_sample(small_study, name):
    study = small_study(**DATAPATHS[name], sweep={"precision": ["tight", "float"]})
    whole = sampling.every_step(study)
    samples = [sampling.Sample(it.cell, (range(2), range(4, 8)), it.hessian_step) for it in whole]
    result = diff_study(study, samples)
    assert result.mismatches == []
    assert result.compared["steps"] == 12


@pytest.mark.parametrize("controller", ["loose_kappa_plus_throttle", "clip_value"])
def test_the_exact_evaluator_carries_a_controller(small_study, monkeypatch, controller):
    monkeypatch.setattr(oracle_engine, "is_hand_written", lambda loop: False)
    study = small_study(controller=controller, precision="tight")
    assert diff_study(study, [sampling.Sample(study.cell(), (range(2), range(4, 6)))]).passed


def test_a_difference_in_a_users_datapath_names_their_line(small_study, monkeypatch):
    monkeypatch.setattr(sums, "places", lambda order, count: [0] * count)
    study = small_study(**ROSETTA, steps=5)
    (found,) = diff_study(study, sampling.every_step(study)).mismatches
    lines = ROSETTA_FILE.read_text().splitlines()
    assert (found.tensor, found.step) == ("activation", 0)
    assert "t.mac(" in lines[int(found.clause.rpartition(":")[2]) - 1]


@pytest.mark.usefixtures("every_evaluator")
def test_a_fault_in_generated_code_alone_is_found_and_told(study_file, monkeypatch):
    arguments = ["diff", study_file(**ROSETTA, steps=5), "--json"]
    sound = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert sound["passed"]
    assert sound["compared"]["steps_by"] == {"fast": 5, "careful": 5, "numpy": 5}

    def forget_numbers():
        choosing.kernels_of.cache_clear()
        numbers.numbers_of.cache_clear()

    forget_numbers()
    monkeypatch.setitem(routes.NUDGES, "AP_RND", routes.NUDGES["AP_TRN"])
    try:
        (run,) = json.loads(CliRunner().invoke(main, arguments).stdout)["runs"]
    finally:
        forget_numbers()
    assert run["differing_evaluators"] == ["fast", "careful"]
    assert run["free_running"]["step"] == 0


@pytest.mark.parametrize(
    ("name", "role"),
    [("enabol", "grad_in_t"), ("eclair", "input_t"), ("lms", "input"), ("rosetta", "DataType")],
)
def test_precision_loss_ranks_a_datapaths_own_roles(small_study, name, role):
    study = small_study(**DATAPATHS[name] | {"precision": {"preset": "wide", role: COARSE}})
    loss = measure_run(sampling.Sample(study.cell(), (range(3),))).as_dict()
    assert (loss["formats"][0]["role"], loss["formats"][0]["format"]) == (role, COARSE)
    assert {"input", "delta", "weight"} <= {row["tensor"] for row in loss["tensors"]}


def test_a_users_datapath_answers_on_the_oracle_as_on_the_engine(small_study):
    plan = small_study(**ROSETTA, precision="tight").cell().plan()
    both = [kind(plan.loop, plan.theta, "full", 2) for kind in (Learner, OracleLearner)]
    x, y = 9 * plan.probe.x[:7], plan.probe.y[:7]
    for steps in (0, 5):
        np.testing.assert_equal(*(learner.advance(x, y, steps) for learner in both))
    for name in ("theta", "state", "overflows", "lost_updates", "controller", "steps_done"):
        np.testing.assert_equal(*(getattr(learner, name) for learner in both))
    assert any(map(any, both[1].overflows.values()))
    np.testing.assert_equal(*(learner.predict(x) for learner in both))
    np.testing.assert_equal(*(learner.step(x[:1], y[:1]) for learner in both))


def test_a_users_datapath_keeps_every_bit_of_a_long_word():
    settings = ROSETTA | {"layers": [1, 1], "learning_rate": 2**-40}
    learner = OracleLearner(Loop.build(**settings, precision="ap_fixed<130,4>"), [1])
    learner.advance([[1]], [[0]], 3)
    assert learner.exact.theta == [(1 - Fraction(1, 2**40)) ** 3]


def test_a_study_of_a_users_datapath_runs_on_the_oracle(study_file, tmp_path):
    study, thetas = study_file(**ROSETTA, precision="ap_fixed<120,20,AP_RND,AP_SAT>"), []
    for engine in ("oracle", "oracle-real"):
        out = tmp_path / engine
        result = CliRunner().invoke(main, ["run", study, "--out", str(out), "--engine", engine])
        assert result.exit_code == 0, result.output
        assert validate(out).passed
        thetas.append(fixloop.load(out / "my_study-seed1").theta)
    np.testing.assert_equal(*thetas)
