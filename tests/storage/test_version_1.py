"""What version 1 wrote must open in every later release. Never remake these files."""

import json
from pathlib import Path

import numpy as np

import fixloop
from fixloop.storage.validation import validate

STORED = Path(__file__).parent / "version-1"
THROTTLED = "dynamic_global_throttle-seed1"


def test_the_results_are_valid():
    validation = validate(STORED)
    assert (validation.passed, validation.records, validation.rows) == (True, 3, 8)


def test_the_results_load():
    run = fixloop.load(STORED / "results")[THROTTLED]
    assert (run.verdict, run.drift_steps, run.lost_updates) == ("railed", (2,), 24)
    assert run.log["loss"].tolist() == [0.0048828125, 0.00390625, 2.8564453125, 3.19921875]
    assert np.isnan(run.log["lambda_max"]).tolist() == [False, True, False, True]
    assert run.log["overflow_gradient"].sum(axis=0).tolist() == run.overflows["gradient"] == [4, 4]


def test_the_results_can_be_drawn(tmp_path):
    results = fixloop.load(STORED / "results")
    results.write_report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 3
    assert results[THROTTLED].plot().axes


def test_the_study_file_and_the_stored_settings_still_give_the_same_bits():
    stored = fixloop.load(STORED / "results" / THROTTLED)
    from_file = fixloop.sweep(STORED / "study.toml", workers=1)[THROTTLED]
    for again in (from_file, fixloop.sweep(stored.settings)[0]):
        assert again.theta.tolist() == stored.theta.tolist()
        assert again.log["alpha"].tolist() == stored.log["alpha"].tolist()


def test_the_verdicts_and_their_meaning_stay_as_stored(tmp_path):
    results = fixloop.load(STORED / "results")
    assert results.rows == json.loads((STORED / "results" / "study.json").read_bytes())["rows"]
    results.write_report(tmp_path / "report.html")
    assert "of format version 1" in (tmp_path / "report.html").read_text("utf-8")


def test_a_run_can_be_saved_again_in_the_newest_version(tmp_path):
    stored = fixloop.load(STORED / "results" / THROTTLED)
    stored.save(tmp_path)
    assert json.loads((tmp_path / "run.json").read_bytes())["schema_version"] == 2
    np.testing.assert_equal(dict(fixloop.load(tmp_path).log), dict(stored.log))
