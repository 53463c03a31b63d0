"""`datapath` as a key and an axis of a study."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.errors import InputError
from fixloop.reports.study.families import panels
from fixloop.studies.loading import load_study
from fixloop.studies.runner import run_cell

ROSETTA = Path(__file__).parents[2] / "examples/datapaths/rosetta.py"
STUDY = """
layers = [2, 1]
bias = false
steps = 60
learning_rate = 0.25
precision = "wide"
pretraining.steps = 100
drift = { step = 10, gain = 1.5 }
sweep.datapath = ["default", "lms", "mine.py:step"]
"""
MINE = "mine.py_step-seed1"
SMALL = {"layers": [2, 1], "bias": False, "steps": 40, "pretraining": {"steps": 20}}


@pytest.fixture
def study(tmp_path):
    shutil.copy(ROSETTA, tmp_path / "mine.py")
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def edit(study, old, new):
    file = study.parent / "mine.py"
    file.write_text(file.read_text().replace(old, new))


def negating(gain=1):
    """No dense network, and it names no gradient."""

    def step(t, x, y):
        t.require(t.batch == 1, "its batch is 1")
        w, a = t.parameter("weight"), t.cast("input", -x)
        output = t.mac("accumulator", a, w.T, "activation")
        t.output(output)
        t.assign(w, w + t.cast("update", gain * t.scale(w) * t.rate() * (y - output).T * a))

    return step


def test_results_hold_the_program_and_no_path_and_repeat_without_the_file(study, tmp_path):
    changes = {"sweep.datapath": ["default", "lms", f"{tmp_path}/mine.py:step"]}
    fixloop.sweep(study, changes=changes, out=tmp_path / "out", workers=2)
    (tmp_path / "mine.py").unlink()
    files = [it for it in (tmp_path / "out").rglob("*") if it.is_file()]
    assert not [it for it in files if tmp_path.name.encode() in it.read_bytes()]
    results = fixloop.load(tmp_path / "out")
    assert [run.settings["batch"] for run in results] == [32, 1, 1]
    assert {run.verdict for run in results} == {"recovered"}
    again = fixloop.sweep(results[MINE].settings)[0]
    assert np.array_equal(again.theta, results[MINE].theta)


def test_an_edit_is_noticed_in_the_same_process_and_on_resuming(study, tmp_path):
    options = {"out": tmp_path / "out", "report": False, "workers": 1}
    first, resumed = fixloop.sweep(study, **options)[MINE].theta, []
    edit(study, "def step", "# A remark.\ndef step")
    fixloop.sweep(study, on_resume=lambda *counts: resumed.append(counts), **options)
    assert resumed == [(3, 3)]
    edit(study, "w - t.rate", "w - 0.5 * t.rate")
    with pytest.raises(InputError, match="the datapath's program"):
        fixloop.sweep(study, **options)
    assert not np.array_equal(fixloop.sweep(study, overwrite=True, **options)[MINE].theta, first)


def test_a_mistake_names_its_line_and_not_the_batch(study):
    edit(study, "output - target", "output - targett")
    with pytest.raises(InputError, match=r"mine\.py, line \d+: NameError"):
        load_study(study)


def test_datapaths_of_one_network_start_alike_and_eta_lambda_follows_their_gain(study):
    names = ["default", "lms", {"name": "eclair", "feedback_gain": 4}, "mine.py:step"]
    plans = [cell.plan() for cell in load_study(study, {"sweep.datapath": names}).cells()]
    assert len({plan.theta.tobytes() for plan in plans}) == 1
    default, lms, eclair, mine = (plan.loop.effective_rate * plan.curvature for plan in plans)
    assert (lms, eclair) == pytest.approx((default / 2, default * 2))
    assert np.isnan(mine)


def test_another_network_is_pre_trained_by_its_own_step_wherever_it_runs():
    cell = load_study(SMALL | {"datapath": negating(), "controller": "none"}).cell()
    run = run_cell(cell)
    assert run.summary["error_before"] < 1e-3
    sent = run_cell(pickle.loads(pickle.dumps(cell)))
    assert np.array_equal(sent.theta, run.theta)
    assert run_cell(load_study(cell.settings).cell()).settings == sent.settings


def test_under_a_controller_such_a_run_is_repeated_from_its_settings():
    def step(t, x, y):
        w, a = t.parameter("weight"), t.cast("input", -x)
        output = t.mac("accumulator", a, w.T, "activation")
        t.output(output)
        gradient = t.mac("gradient", (output - y).T, a, "weight_gradient")
        raw = t.cast("update", -t.rate() * gradient, "raw_weight_update")
        t.assign(w, w + t.scale(w) * raw)

    keys = SMALL | {"datapath": step, "batch": 1, "controller": "clip_norm"}
    run = fixloop.sweep(keys)[0]
    assert np.array_equal(fixloop.sweep(run.settings)[0].theta, run.theta)


@pytest.mark.parametrize(("gain", "verdict"), [(0.01, "slow"), (0, "frozen")])
def test_without_a_gradient_only_standing_still_is_frozen(gain, verdict, tmp_path):
    keys = SMALL | {"datapath": negating(gain), "pretraining": {"steps": 0}}
    (run,) = fixloop.sweep(keys, out=tmp_path)
    assert (run.verdict, run.summary["lost_updates"]) == (verdict, None)
    assert "gradient" not in run.evidence
    assert not [it.title for it in panels(run.log) if it.title.startswith(("Gradient", "Lost"))]


def test_an_option_is_an_axis_and_a_given_batch_is_kept():
    study = load_study(SMALL | {"sweep": {"datapath.sums": ["cast", "fused"]}})
    assert [cell.plan().loop.datapath.options["sums"] for cell in study.cells()] == [
        "cast",
        "fused",
    ]
    with pytest.raises(InputError, match="its batch is 1, not 32"):
        load_study(SMALL | {"datapath": "lms", "batch": 32})


def test_a_literal_format_does_not_make_a_float_run_fixed():
    assert fixloop.sweep(SMALL | {"datapath": "enabol"}).rows[0]["arithmetic"] == "float"
