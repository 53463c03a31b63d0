"""Classifiers and adaptive filters, from a user's file to the report."""

from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.errors import InputError
from fixloop.studies.loading import load_study

NAMES = np.array(["walk", "idle", "run fast"])


def study_of(path, classes=True, outputs=3, **data):
    data = {"file": path, "inputs": ["a", "b"], "targets": "mode", "classes": classes} | data
    return {"layers": [2, outputs], "batch": 4, "pretraining": {"rows": 100}, "data": data}


@pytest.fixture
def recording(tmp_path):
    draws = np.random.default_rng(0)
    modes = draws.integers(0, 3, 900)
    x = np.array([[0, 3], [3, 0], [-3, -3]])[modes] + draws.normal(0, 0.7, (900, 2))
    lines = [f"{a:.3f},{b:.3f},{name}\n" for (a, b), name in zip(x, NAMES[modes], strict=True)]
    (tmp_path / "modes.csv").write_text("a,b,mode\n" + "".join(lines))
    np.savez(tmp_path / "modes.npz", a=x[:, 0].round(3), b=x[:, 1].round(3), mode=NAMES[modes])
    return tmp_path / "modes.csv"


def test_text_labels_are_learnt_reported_and_repeated(recording, tmp_path):
    study = study_of(recording) | {"drift": {"step": 20, "offset": [4, 0]}, "accuracy_target": 0.96}
    (run,) = fixloop.sweep(study, out=tmp_path / "out")
    assert run.settings["data"]["classes"] == ["idle", "run fast", "walk"]
    assert run.verdict == "recovered"
    assert run.summary["frozen_end_accuracy"] < 0.9 < 0.96 < run.summary["final_accuracy"]
    assert "(goal: over 96.0%)" in run.evidence
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert f"accuracy {run.summary['final_accuracy']:.1%}" in page
    assert fixloop.sweep(run.settings).rows[0]["evidence"] == run.evidence
    from_numpy = fixloop.sweep(study, data=recording.with_suffix(".npz"))
    assert from_numpy.rows[0]["evidence"] == run.evidence


def test_a_file_sorted_by_class_is_not_called_recovered(recording):
    header, *lines = recording.read_text().splitlines(keepends=True)
    recording.write_text(header + "".join(sorted(lines, key=lambda line: line.split(",")[2])))
    (row,) = fixloop.sweep(study_of(recording)).rows
    assert row["verdict"] is None
    assert "sorted by class" in row["error"]


def test_a_gap_drops_its_row_and_a_numeric_mark_is_no_label(recording):
    recording.write_text(recording.read_text() + "1,1,\n1,1,N/A\n1,1,2\n")
    assert load_study(study_of(recording, missing=["n/a", 2])).cell().file.dropped == 3


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            {"outputs": 2},
            r"modes.csv: has 3 labels \('idle', 'run fast', 'walk'\), but .* 2 outputs",
        ),
        (
            {"classes": ["walk", "idle", "run"]},
            "data.classes lacks the label 'run fast', first in full row 1;",
        ),
        ({"classes": ["walk", "idle"]}, "an output for each of the 2 classes"),
        ({"classes": ["walk", "walk", "idle"]}, "a label twice"),
        ({"classes": 3}, "expected true or a list"),
        ({"outputs": 1}, "two or more classes"),
        ({"classes": False, "outputs": 1}, "is not a number"),
        ({"taps": 2}, "with 2 taps; .* begin with 4"),
    ],
)
def test_labels_and_taps_that_do_not_fit_are_refused(recording, keys, cause):
    with pytest.raises(InputError, match=cause):
        load_study(study_of(recording, **keys))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("layers", [[4, 2], [6, 8, 5]])
def test_a_random_teacher_has_every_class_and_noise_is_a_share_of_the_labels(layers, bias):
    study = {"layers": layers, "bias": bias, "seeds": 5, "data": {"classes": True, "noise": 0.2}}
    for cell in load_study(study).cells():
        data = cell.plan().data
        assert data.held_out.y.mean(axis=0).min() > 0.25 / layers[-1]
        # Four standard deviations of a share of 1,000 rows.
        assert data.stream.noise.any(axis=1).mean() == pytest.approx(0.2, abs=0.05)


def test_generated_taps_are_one_signal_delayed():
    x = load_study({"layers": [4, 1], "data": {"taps": 4}}).cell().plan().data.stream.x
    assert np.array_equal(x[1:, 1:], x[:-1, :-1])


def test_the_equaliser_follows_its_channel():
    rows = fixloop.sweep(Path(__file__).parents[2] / "examples/equaliser.toml", workers=1).rows
    verdicts = {row["precision"]: row["verdict"] == "recovered" for row in rows}
    assert verdicts == {"float": True, "wide": True, "tight": False}
    assert all(row["error_before"] < 0.1 < 1 < row["frozen_end_error"] for row in rows)
