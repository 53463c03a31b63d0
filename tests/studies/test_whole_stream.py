"""Verdicts that a user can act on, for streams that a look at the last moment gets wrong."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.errors import InputError
from fixloop.firmware.origin import Origin
from fixloop.studies.loading import load_study
from fixloop.studies.runner import run_cell

INPUTS = Path(__file__).parent / "inputs"
EXAMPLES = Path(__file__).parents[2] / "examples"


def row_of(study, changes=None, name=None):
    study = INPUTS / f"{study}.toml" if isinstance(study, str) else study
    return run_cell(load_study(study, changes).cell(name), logs=False).summary


def table_of(name):
    return np.loadtxt(INPUTS / f"{name}.csv", delimiter=",", skiprows=1)


@pytest.fixture
def study_of(tmp_path):
    def study_of(x, y, **settings):
        np.savez(tmp_path / "rows.npz", x=x, y=y)
        data = {"file": tmp_path / "rows.npz", "inputs": "x", "targets": "y"}
        usual = {"layers": [x.shape[1], 1], "batch": 4, "precision": "wide", "data": data}
        return usual | {"pretraining": {"rows": 200}} | settings

    return study_of


def test_a_run_that_blows_up_and_comes_back_is_unstable(tmp_path):
    results = fixloop.sweep(INPUTS / "burst.toml", out=tmp_path, workers=1)
    plain, throttled = results.rows
    assert (plain["verdict"], throttled["verdict"]) == ("unstable", "recovered")
    assert plain["final_error"] < 0.001
    assert plain["worst_error"] > 100 > 1 > plain["frozen_worst_error"]
    assert 120 <= plain["blow_up_step"] <= 140  # the loud stretch begins at step 125
    assert "blew up" in str(results.findings[-1].rows)
    assert "The whole stream" in (tmp_path / "report.html").read_text("utf-8")


def test_a_run_that_tracks_each_regime_recovers():
    row = row_of("regimes")
    assert row["verdict"] == "recovered"
    assert row["stream_error"] < 0.1 < 1 < row["frozen_end_error"]
    assert 0 < row["recovery_steps"] < 100


@pytest.mark.parametrize("seed", range(4))
def test_tracking_counts_though_the_end_holds_a_change(study_of, seed):
    x = np.random.default_rng(seed).normal(size=(3000, 2))
    signs = np.repeat([1, -1, 1, -1, 1, -1], [500, 700, 600, 500, 350, 350])
    row = row_of(study_of(x, signs * (x @ [1, 2]), batch=2, learning_rate=0.03))
    assert (row["verdict"], row["final_error"] > 0.03) == ("recovered", True)


@pytest.mark.parametrize("precision", ["float", "wide"])
def test_a_short_blow_up_shows_in_a_long_run(study_of, precision):
    x = np.random.default_rng(0).normal(size=(200_000, 2))
    x[90_000:90_100] *= 6
    row = row_of(study_of(x, x @ [1, 2] + 0.01 * np.sin(x[:, 0] * 99), precision=precision))
    assert row["verdict"] == "unstable"


def test_an_idle_end_is_not_a_failure(study_of):
    x = np.random.default_rng(0).normal(size=(2000, 2))
    x[1400:] = 0
    noise = np.random.default_rng(1).normal(size=2000) / 100
    assert row_of(study_of(x, x @ [1, 2] + noise))["verdict"] == "recovered"


def test_a_run_that_ends_worse_than_never_learning_says_so(study_of):
    x = np.random.default_rng(0).normal(size=(4000, 3))
    study = study_of(x[:, :2], x @ [1, 2, 0.6], batch=1, learning_rate=0.15)
    results = fixloop.sweep(study, workers=1)
    assert (results[0].verdict, results.rows[0]["frozen_end_error"] < 0.1) == ("worse", True)
    assert "worse than never learning" in results[0].evidence
    assert "worse than never learning" in str(results.findings[-1].rows)


def test_an_overshoot_in_the_first_shock_is_no_blow_up_but_is_told():
    study = load_study(EXAMPLES / "known_good.toml").select("wide-dynamic*")
    results = fixloop.sweep(study, workers=1)
    assert results[0].verdict == "recovered"
    assert "the worst window, from step 0" in results[0].evidence
    assert "only after a shock" in str(results.findings[-1].rows)


def test_drift_acts_on_the_readings():
    plan = load_study(INPUTS / "pressure.toml").cell().plan()
    seen = np.array([x.mean() for _, x, _ in plan.batches()])
    assert abs(seen[:10].mean()) < 0.5 < 9 < seen[10:].mean() < 11
    assert row_of("pressure")["frozen_end_error"] > 80


@pytest.mark.parametrize(("changes", "steps"), [({}, 100), ({"pretraining.rows": 0}, 150)])
def test_a_given_model_is_neither_rescaled_nor_pre_trained(changes, steps):
    cell = load_study(INPUTS / "trained.toml", changes).cell()
    run = run_cell(cell)
    assert (cell.plan().theta.tolist(), run.steps, run.verdict) == ([2, 0], steps, "recovered")
    assert run.theta == pytest.approx([2, 0], abs=1e-3)
    assert fixloop.sweep(run.settings)[0].theta.tolist() == run.theta.tolist()


def test_a_given_model_is_rescaled_and_pre_trained_if_asked():
    changes = {"data.scaling": "standard", "pretraining.steps": 2000}
    plan = load_study(INPUTS / "trained.toml", changes).cell().plan()
    assert plan.theta == pytest.approx([1, 0], abs=1e-3)


def test_a_users_own_file_lines_up_with_firmware_from_step_0(study_of):
    x = np.random.default_rng(0).uniform(size=(40, 2))
    study = study_of(x, x @ [1, 2], theta=[0.5, 0.25, 0], pretraining={})
    cell = load_study(study).cell()
    own = fixloop.train(x, x @ [1, 2], theta=study["theta"], steps=10, **cell.plan().loop.as_dict())
    np.testing.assert_array_equal(run_cell(cell).log["loss"], own.log["loss"])
    phases = Origin.of_plan(cell.plan()).job.phases
    np.testing.assert_array_equal(np.concatenate([phase.x for phase in phases]), x)


def test_pre_training_on_no_rows_is_refused():
    with pytest.raises(InputError, match="nothing to pre-train on"):
        load_study({"layers": [1, 1], "pretraining": {"rows": 0, "steps": 5}})


@pytest.mark.parametrize("scaling", ["standard", "minmax"])
def test_the_unit_of_a_column_that_begins_constant_does_not_matter(study_of, scaling):
    table, changes = table_of("late_column"), {"data.scaling": scaling, "pretraining.rows": 100}
    rows = [
        row_of(study_of(table[:, :2] * [1, unit], table[:, 2], batch=2), changes)
        for unit in (1, 1e-200, 1e200)
    ]
    assert {row["verdict"] for row in [*rows, row_of("late_column")]} == {"recovered"}
    assert [row["final_error"] for row in rows] == pytest.approx([rows[0]["final_error"]] * 3)


@pytest.mark.parametrize(
    ("inputs", "targets"), [("y", "y"), ("Y", "y"), (2, "y"), ("y", 2), (2, 2)]
)
def test_a_target_that_is_also_an_input_is_refused(inputs, targets):
    changes = {"data.inputs": [0 if inputs == 2 else "a", inputs], "data.targets": [targets]}
    with pytest.raises(InputError, match=f"the target {targets!r} is also the input {inputs!r}"):
        load_study(INPUTS / "regimes.toml", changes)


def test_a_narrow_target_word_hides_no_error():
    row = row_of("regimes", {"precision.target": "ap_fixed<1,1,AP_TRN_ZERO,AP_SAT_SYM>"})
    assert row["final_error"] > 0.5


def test_a_rate_that_its_cast_moves_is_reported():
    coarse = {"layers": [2, 1], "precision": "tight", "steps": 20}
    lsb = load_study(coarse).cell().plan().loop.precision[0]["rate"].lsb
    results = fixloop.sweep(coarse | {"sweep": {"learning_rate": [1.4 * lsb, 8 * lsb]}}, workers=1)
    assert [(it["rate_moved"], it["cast_rate"]) for it in results.rows] == [
        (True, lsb),
        (False, 8 * lsb),
    ]
    assert f"becomes {lsb:.4g}" in results[0].evidence
    assert "by over 5%" in str(results.findings[-1].rows)


def test_runs_share_the_frozen_model_only_if_they_predict_alike():
    sweep = {"precision": ["wide", "tight"], "drift.gain": [2, 3], "learning_rate": [0.1, 0.2]}
    study = {"layers": [3, 1], "steps": 40, "seeds": 2, "data": {"seed": 1}, "sweep": sweep}
    rows = fixloop.sweep(study | {"pretraining": {"steps": 5}}, workers=1).rows
    assert len({row["frozen_stream_error"] for row in rows}) == len(rows) / 2


def test_scoring_a_long_run_takes_flat_memory():
    def peak(steps):
        tracemalloc.start()
        row_of({"layers": [1, 1], "batch": 1, "steps": steps, "log": {"every": steps}})
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)  # loads the engine
    # The windows reach their greatest number at 524,288 steps.
    assert peak(2_400_000) < 1.5 * peak(600_000)


def test_the_turbines_final_error_does_not_hang_on_its_last_rows(data_dir):
    study = load_study(EXAMPLES / "gas_turbine.toml", data=data_dir / "gt_2011.csv")
    for name in study.select("wide-streaming_throttle-*").names:
        whole, cut = (row_of(study, {"data.rows": rows}, name) for rows in (7411, 7337))
        assert cut["final_error"] == pytest.approx(whole["final_error"], rel=0.15)
