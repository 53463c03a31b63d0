"""A trained model on a file that does not suit it: the slips that would give a wrong result."""

from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.errors import InputError
from fixloop.studies.loading import load_study

CLASSES = ["walk", "idle", "run"]
CENTRES = np.array([[0.0, 3], [3, 0], [-3, -3]])


def recording(path, labels=CLASSES, noise=0.7):
    draws = np.random.default_rng(0)
    modes = draws.integers(0, 3, 800)
    x = CENTRES[modes] + draws.normal(0, noise, (800, 2))
    lines = [f"{a:.3f},{b:.3f},{labels[mode]}\n" for (a, b), mode in zip(x, modes, strict=True)]
    path.write_text("a,b,mode\n" + "".join(lines))
    return path


@pytest.fixture
def study(tmp_path):
    """The model answers with the nearest centre."""
    np.savez(tmp_path / "net.npz", **{"fc.weight": CENTRES, "fc.bias": -(CENTRES**2).sum(1) / 2})
    data = {"file": recording(tmp_path / "modes.csv"), "inputs": ["a", "b"], "targets": "mode"}
    return {"model": tmp_path / "net.npz", "loss": "cross_entropy", "batch": 4, "data": data}


def test_the_order_of_text_labels_is_not_guessed_for_a_trained_model(study):
    with pytest.raises(InputError, match=r"which output each of the 3 labels .* data\.classes"):
        load_study(study)
    assert fixloop.sweep(study, changes={"data.classes": CLASSES}).rows[0]["accuracy_before"] > 0.98


def test_numbers_as_labels_keep_their_order(study):
    recording(study["data"]["file"], labels=[1, 2, 3])
    assert fixloop.sweep(study).rows[0]["accuracy_before"] > 0.98


def test_classes_may_rename_a_models_labels_but_not_reorder_them(tmp_path):
    model = Path(__file__).parents[1] / "models/exported/scikit_classifier.onnx"

    def classes_of(labels):
        rows = "".join(f"{at},1,2,3,{label}\n" for at, label in enumerate(labels * 4))
        (tmp_path / "pets.csv").write_text("a,b,c,d,pet\n" + rows)
        data = {"file": tmp_path / "pets.csv", "inputs": [0, 1, 2, 3], "targets": "pet"}
        study = {"model": model, "batch": 1, "data": data | {"classes": labels}}
        return load_study(study).cell().plan().data.classes

    assert classes_of(["cat", "dog", "eel"]) == ("cat", "dog", "eel")
    assert classes_of(["Katze", "Hund", "Aal"]) == ("Katze", "Hund", "Aal")
    with pytest.raises(InputError, match=r"'dog' is output 0, but the model's output 1"):
        classes_of(["dog", "cat", "eel"])


def cautions(study, changes):
    results = fixloop.sweep(study, changes={"data.classes": CLASSES} | changes)
    return " ".join(it.answer for it in results.findings if it.question == "What needs care?")


def test_a_model_that_suits_its_file_is_not_doubted_whatever_the_drift(study):
    assert "the model" not in cautions(study, {"drift": {"step": 0, "gain": -1}})


def test_classes_in_the_wrong_order_are_put_right(study):
    said = cautions(study, {"data.classes": ["idle", "walk", "run"]})
    assert 'with data.classes = ["walk", "idle", "run"]' in said


def test_a_model_in_other_units_is_no_better_than_guessing(study):
    said = cautions(study, {"input_scaling": {"offset": [-50, 0], "divisor": [1, 1]}})
    assert "no better than guessing" in said
    assert "data.inputs" in said


def test_a_model_that_keeps_its_own_accuracy_meets_the_default_goal(study):
    recording(study["data"]["file"], noise=2)
    (run,) = fixloop.sweep(study, changes={"data.classes": CLASSES, "learning_rate": 0.001})
    assert run.verdict == "recovered"
    assert run.summary["final_accuracy"] < 0.93
    assert fixloop.sweep(run.settings)[0].evidence == run.evidence


def test_a_goal_that_the_model_never_met_is_pointed_out(study):
    recording(study["data"]["file"], noise=2)
    assert "misses the goal before it learns" in cautions(study, {"accuracy_target": 0.95})
    assert "the model" not in cautions(study, {"accuracy_target": 0.6})


def test_a_regression_on_swapped_columns_is_doubted(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 2))
    np.save(tmp_path / "rows.npy", np.column_stack([x, x @ [1, -1]]))

    def doubt(inputs):
        data = {"file": tmp_path / "rows.npy", "inputs": inputs, "targets": [2]}
        study = {"layers": [2, 1], "theta": [1, -1, 0], "batch": 4, "data": data}
        return fixloop.sweep(study).rows[0]["model_doubt"]

    assert doubt([0, 1]) is None
    assert "no better than guessing" in doubt([1, 0])


@pytest.mark.parametrize(
    ("changes", "labels", "cause"),
    [
        ({"loss": "mse"}, CLASSES, r"'mode'.* holds text; .* loss = \"cross_entropy\""),
        ({"loss": "mse"}, [0, 1, 2], r"3 outputs, but data names 1 target column; .*cross_entropy"),
        ({"data.inputs": ["a"]}, CLASSES, r"begins with 2 inputs, but data names 1 input column"),
    ],
)
def test_columns_that_do_not_fit_the_model_get_the_right_remedy(study, changes, labels, cause):
    recording(study["data"]["file"], labels)
    with pytest.raises(InputError, match=cause):
        load_study(study, changes)


def test_size_also_names_the_right_order_of_the_classes(study):
    study["data"]["classes"] = ["idle", "walk", "run"]
    sizing = fixloop.size(study | {"learning_rate": 1e-4}, seeds=1, workers=1)
    assert sizing.status == "float_fails"
    assert 'with data.classes = ["walk", "idle", "run"]' in sizing.message
