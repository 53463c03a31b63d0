"""One run from its settings: known figures, data from files, and what logging may not change."""

import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.diffing.oracle_engine import OracleLearner, RealLearner
from fixloop.errors import InputError
from fixloop.studies.loading import load_study
from fixloop.studies.runner import run_cell

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {
    "layers": [3, 4, 2],
    "precision": "wide",
    "controller": "dynamic_global_throttle",
    "batch": 3,
    "steps": 330,
    "data": {"rows": 50, "held_out": 8},
    "drift": [{"kind": "ramp", "step": 7, "length": 20, "gain": 3}, {"kind": "teacher", "step": 9}],
}


def run(settings, changes=None, **options):
    return run_cell(load_study(settings, changes).cell(), **options)


@pytest.mark.parametrize(
    ("name", "verdict", "low", "high"),
    [
        # The known figures, 5e4, 83, 4e-5 and 0.006, are of the final weights on the training rows.
        ("wide-none", "diverged", 4.5e4, 5.5e4),
        ("tight-none", "diverged", 82.5, 83.5),
        ("wide-dynamic_global_throttle", "recovered", 3.5e-5, 4.5e-5),
        ("tight-dynamic_global_throttle", "recovered", 0.0055, 0.0065),
    ],
)
def test_the_known_good_experiment(name, verdict, low, high):
    cell = load_study(EXAMPLES / "known_good.toml").cell(f"{name}-seed42")
    result = run_cell(cell, logs=False)
    assert (result.verdict, round(result.summary["eta_lambda"], 2)) == (verdict, 8.66)
    (chunk,) = cell.plan().chunks(299)
    outputs = chunk.x @ result.theta.reshape(2, 4).T
    assert low < np.square(outputs - chunk.y).mean() / chunk.y.var(axis=0).mean() < high


def test_float_overflows_in_the_known_good_experiment():
    result = run_cell(load_study(EXAMPLES / "known_good.toml").cell("float-none-seed42"))
    assert (result.verdict, result.stopped, result.summary["final_error"]) == (
        "diverged",
        True,
        None,
    )
    assert f"stopped the run at step {result.steps}" in result.evidence
    assert len(result.log["loss"]) == result.steps < 300


def test_the_published_vitis_run_can_be_written_as_a_study():
    known = json.loads((files("fixloop_spec") / "vectors" / "vitis_log.json").read_text())
    data = {"teacher": known["teacher"], "float32": True, "order": known["order"]}
    result = run({**known["train"], "seeds": [42], "pretraining": {"steps": 0}, "data": data})
    printed = np.array(known["loss_every_10_steps"], float)
    last_digit = 10 ** (np.floor(np.log10(np.maximum(printed, 1e-300))) - 5)
    assert (abs(result.log["loss"][::10] - printed) <= 2**-16 + last_digit / 2).all()


def test_a_run_is_train_on_the_plans_batches():
    cell = load_study(SMALL).cell()
    plan = cell.plan()
    x, y = (np.concatenate(part) for part in list(zip(*plan.batches(), strict=True))[1:])
    plain = fixloop.train(x, y, theta=plan.theta, steps=plan.steps, **plan.loop.as_dict())
    result = run_cell(cell)
    np.testing.assert_array_equal(result.theta, plain.theta)
    np.testing.assert_equal(dict(result.log), dict(plain.log))
    assert result.drift_steps == (7, 9)


def test_logging_changes_no_verdict_and_no_total():
    dense, bare = run(SMALL, {"precision": "tight"}), run(SMALL, {"precision": "tight"}, logs=False)
    sparse = run(SMALL, {"precision": "tight", "log": {"every": 7, "hessian_every": 14}})
    assert dense.summary == bare.summary == sparse.summary
    assert dense.lost_updates == sparse.lost_updates == dense.log["lost_updates"].sum() > 0
    for name, column in dense.log.items():
        np.testing.assert_array_equal(sparse.log[name], column[::7], name)
    np.testing.assert_array_equal(
        np.isfinite(sparse.log["lambda_max"]), sparse.log["step"] % 14 == 0
    )


def test_a_runs_settings_are_a_study_that_repeats_it():
    first = run(SMALL, {"seeds": [5]})
    again = run(json.loads(json.dumps(first.settings)))
    np.testing.assert_array_equal(again.theta, first.theta)


def test_the_oracle_runs_a_study_to_the_same_bits():
    short = {"steps": 14, "log": {"every": 3, "hessian_every": 6}}
    compiled, exact = run(SMALL, short), run(SMALL, short, engine=OracleLearner)
    np.testing.assert_array_equal(exact.theta, compiled.theta)
    np.testing.assert_array_equal(exact.log["loss"], compiled.log["loss"])
    assert exact.evidence == compiled.evidence
    real = run(SMALL, short, engine=RealLearner)
    assert 0 < abs(real.theta - compiled.theta).max() < 0.1


def test_variants_share_their_data_and_pre_training():
    study = load_study("exp002")
    one, other = (study.cell(f"exp002-{it}-none-full-seed1").plan() for it in ("wide", "tight"))
    assert one.data is other.data
    assert one.theta is other.theta
    assert not np.array_equal(one.theta, study.cell("*-wide-none-full-seed2").plan().theta)


@pytest.mark.parametrize("layers", [[1, 1], [4, 64, 2], [40, 16, 16, 3]])
@pytest.mark.parametrize("high", [1, 30])
def test_default_pre_training_learns_at_any_scale(layers, high):
    changes = {"steps": 1, "data.range": [0, high], "data.teacher_layers": [layers[0], layers[-1]]}
    errors = [
        run({"layers": layers}, changes | {"pretraining.steps": steps}).summary["error_before"]
        for steps in (0, 2000)
    ]
    assert errors[1] < errors[0] / 2


def test_pre_training_that_diverges_says_so():
    with pytest.raises(InputError, match=r"lower pretraining\.learning_rate"):
        run({"layers": [4, 2], "pretraining": {"learning_rate": 5}})


def test_a_throttle_that_holds_one_value_is_flagged():
    pinned = {"controller": {"name": "dynamic_global_throttle", "beta": 1e9, "alpha_min": 0.25}}
    assert run(SMALL, pinned).summary["held_alpha"] == 0.25
    assert run(SMALL).summary["held_alpha"] is None


def test_the_evidence_names_what_went_wrong():
    line = {"layers": [4, 2], "precision": "wide", "drift": {"gain": 2}, "steps": 200}
    clipped = run(line, {"precision.batch_accumulator": "ap_fixed<20,1,AP_RND,AP_SAT>"})
    assert "the batch accumulator overflowed" in clipped.evidence
    narrow = run(line, {"precision.input": "ap_fixed<12,1,AP_RND,AP_SAT>"})
    assert (narrow.verdict, "most in the input" in narrow.evidence) == ("railed", True)
    assert "barely raised" in run(line, {"drift.gain": 1.001}).evidence
    assert "barely raised" not in run(line).evidence


def test_a_file_is_scaled_on_its_pre_training_rows_and_the_rest_are_learnt(tmp_path):
    x = np.column_stack([np.arange(200.0), np.full(200, 0.1)])
    np.savez(tmp_path / "rows.npz", x=x, y=np.sin(x[:, 0]))
    data = {"file": tmp_path / "rows.npz", "inputs": "x", "targets": "y"}
    settings = {"layers": [2, 1], "batch": 6, "pretraining": {"rows": 50}, "data": data}
    plan = load_study(settings).cell().plan()

    def row_numbers(rows):
        return np.rint(rows[:, 0] * x[:50, 0].std() + x[:50, 0].mean()).tolist()

    assert row_numbers(plan.data.pretraining.x) == list(range(50))
    assert row_numbers(np.concatenate([it for _, it, _ in plan.batches()])) == list(range(50, 200))
    assert not plan.data.stream.x[:, 1].any()  # a constant column is not blown up
    scaling = run_cell(load_study(settings).cell()).scaling
    raw = plan.data.source.x * scaling["input_divisor"] + scaling["input_offset"]
    assert raw == pytest.approx(x)


@pytest.mark.parametrize(
    ("study", "file", "rows", "dropped"),
    [("gas_turbine", "gt_2011.csv", 7411, 0), ("air_quality", "AirQualityUCI.csv", 7344, 2013)],
)
def test_the_public_data_sets_run_as_they_are(data_dir, study, file, rows, dropped):
    loaded = load_study(EXAMPLES / f"{study}.toml", data=data_dir / file)
    cell = loaded.cell("wide-streaming_throttle-seed1")
    assert (len(cell.file.samples), cell.file.dropped) == (rows, dropped)
    row = run_cell(cell, logs=False).summary
    assert (row["verdict"], row["dropped_rows"]) == ("recovered", dropped)
    assert row["final_error"] < row["error_at_drift"]
