import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import fixloop
from firmware.toolchain import simulate
from fixloop import InputError
from fixloop.cli import main
from fixloop.studies.loading import load_study
from models.projects import write_project

EXPORTED = Path(__file__).parent / "exported"
WEIGHT, BIAS = np.array([[2.0, -1.0]]), np.array([0.5])
STUDY = """
model = "m.npz"
batch = 4
learning_rate = 1e-6
data = { file = "rows.npy", inputs = [0, 1], targets = [2] }
"""


@pytest.fixture
def study(tmp_path, draws):
    """The model is exact on the file, whose columns are far from standard."""
    x = draws.integers(50, 150, (80, 2))
    np.save(tmp_path / "rows.npy", np.hstack([x, x @ WEIGHT.T + BIAS]))
    np.savez(tmp_path / "m.npz", weight=WEIGHT, bias=BIAS)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_model_is_neither_pre_trained_nor_given_rescaled_data(study):
    plan = load_study(study).cell().plan()
    assert plan.theta.tolist() == [2, -1, 0.5]
    assert np.array_equal(plan.data.stream.x, np.load(study.with_name("rows.npy"))[:, :2])
    asked = {"pretraining": {"rows": 40, "steps": 5}, "data.scaling": "standard"}
    assert load_study(study, asked).cell().plan().theta.tolist() != [2, -1, 0.5]


def test_a_models_own_scaler_is_the_studys_scaling(study, draws):
    model = EXPORTED / "scikit_regressor.onnx"
    x = draws.normal(10, 3, (40, 4))
    y = fixloop.train(x, x[:, :2], model=model, steps=0).predict(x)
    np.save(study.with_name("rows.npy"), np.hstack([x, y]))
    changes = {"model": model, "data.inputs": [0, 1, 2, 3], "data.targets": [4, 5]}
    plan = load_study(study, changes).cell().plan()
    assert abs(plan.data.stream.x).max() < 2
    assert fixloop.sweep(study, changes=changes, workers=1).rows[0]["final_error"] < 1e-20
    again = load_study(plan.as_dict()).cell().plan()
    assert np.array_equal(again.data.stream.x, plan.data.stream.x)
    with pytest.raises(InputError, match="already scales the inputs"):
        load_study(study, changes | {"data.scaling": "standard"})


def test_a_classifiers_labels_keep_their_outputs_where_the_file_lacks_one(study, draws):
    model, x = EXPORTED / "scikit_logistic.onnx", draws.normal(10, 3, (120, 4))
    answers = fixloop.train(x, [0] * 120, model=model, steps=0).predict(x).argmax(axis=1)
    rows = np.column_stack([x, np.array(["cat", "dog", "eel"])[answers]])[answers > 0]
    np.savetxt(study.with_name("rows.csv"), rows, "%s", ",", header="a,b,c,d,pet", comments="")
    data = {"file": "rows.csv", "inputs": list("abcd"), "targets": "pet"}
    results = fixloop.sweep(study, changes={"model": model, "data": data}, workers=1)
    assert results.rows[0]["final_accuracy"] == 1


def test_a_worker_needs_no_file(study):
    sent = pickle.dumps(load_study(study).cell())
    study.with_name("m.npz").unlink()
    assert pickle.loads(sent).plan().theta.tolist() == [2, -1, 0.5]


@pytest.mark.parametrize("swept", [False, True])
def test_results_do_not_tell_where_the_model_is(study, tmp_path, swept):
    paths = [tmp_path / "m.npz", shutil.copy(tmp_path / "m.npz", tmp_path / "other.npz")]
    changes = {"sweep": {"model": paths}} if swept else {"model": {"file": paths[0]}}
    fixloop.sweep(study, changes=changes, out=tmp_path / "out", workers=1)
    files = [it for it in (tmp_path / "out").rglob("*") if it.is_file()]
    assert len(files) > 3
    for file in files:
        assert tmp_path.name not in str(file.relative_to(tmp_path))
        assert tmp_path.name.encode() not in file.read_bytes(), file


def test_an_edited_model_is_noticed_on_resuming(study, tmp_path):
    for _ in range(2):
        fixloop.sweep(study, out=tmp_path / "out", workers=1)
    np.savez(tmp_path / "m.npz", weight=WEIGHT, bias=BIAS + 1)
    with pytest.raises(InputError, match="the model's digest"):
        fixloop.sweep(study, out=tmp_path / "out", workers=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layers": [2, 4, 1]}, r"layers is \[2, 4, 1\], but the model's is \[2, 1\]"),
        ({"theta": "random"}, "the model gives θ"),
        ({"model": "absent.onnx"}, r"absent\.onnx: no such file"),
        ({"model": ["m.npz"]}, "expected a path"),
    ],
)
def test_a_fault_names_the_study(study, changes, message):
    with pytest.raises(InputError, match=rf"study\.toml: .*{message}"):
        load_study(study, changes)


@pytest.mark.nightly
def test_an_hls4ml_project_goes_through_every_command(tmp_path, draws):
    types = {"dense0": {"accum": "auto", "result": "auto"}}
    default = "fixed<16,6,RND,SAT>"
    write_project(
        tmp_path / "project", (3, 4, 4, 2), ["tanh", "leaky_relu", ""], types, default=default
    )
    x = draws.uniform(-1, 1, (800, 3))
    y = fixloop.train(x, x[:, :2], model=tmp_path / "project", steps=0).predict(x)
    np.save(tmp_path / "rows.npy", np.hstack([x, y]))
    study = tmp_path / "study.toml"
    study.write_text(
        'model = "project"\nbatch = 4\nlearning_rate = 0.01\ndrift = { step = 20, gain = 1.2 }\n'
        'data = { file = "rows.npy", inputs = [0, 1, 2], targets = [3, 4] }\n'
    )
    assert "recovered" in command("run", study, "--out", tmp_path / "run")
    command("diff", study)
    command("size", study)
    command("export", study, "--out", tmp_path / "bench")
    exported = json.loads((tmp_path / "bench/export.json").read_text())["settings"]
    inferred = exported["precision"]["accumulator"].replace(",AP_TRN,AP_WRAP", "")
    assert f"{inferred} dense0_accum_t" in (tmp_path / "project/firmware/defines.h").read_text()
    simulate(tmp_path / "bench")
    command("verify", tmp_path / "bench")
