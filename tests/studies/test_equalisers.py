"""An equaliser's study says when its delay is wrong, and when errors came in a long burst."""

import numpy as np
import pytest

import fixloop

ROWS = 2400
STUDY = """
datapath = "lms"
layers = [11, 1]
bias = false
learning_rate = 0.125
pretraining.rows = 200
data = { file = "capture.npy", inputs = 0, targets = 1, taps = 11, target_delay = 23 }
"""


@pytest.fixture
def study_of(tmp_path):
    def study_of(first_lag, second_lag, gain=300):
        draws = np.random.default_rng(0)
        sent = draws.choice([-3, -1, 1, 3], ROWS)
        echoed = np.convolve(sent, [1, 0.3])[:ROWS]
        early, late = np.roll(echoed, first_lag), np.roll(echoed, second_lag)
        codes = gain * np.where(np.arange(ROWS) < ROWS // 2, early, late) + draws.normal(0, 9, ROWS)
        np.save(tmp_path / "capture.npy", np.column_stack([codes.round(), sent]))
        (tmp_path / "study.toml").write_text(STUDY)
        return tmp_path / "study.toml"

    return study_of


def result_of(study, delay=23):
    results = fixloop.sweep(study, changes={"data.target_delay": delay}, workers=1)
    return results.rows[0], str(results.findings)


@pytest.mark.parametrize("delay", [0, 40])
def test_a_delay_that_the_taps_cannot_reach_is_told_with_one_that_works(study_of, delay):
    row, findings = result_of(study_of(18, 18), delay)
    assert row["verdict"] != "recovered"
    assert "The inputs come 18 rows after their targets" in findings
    assert "try data.target_delay = 23" in findings
    row, findings = result_of(study_of(18, 18), 23)
    assert row["verdict"] == "recovered"
    assert "reach" not in findings
    assert "missed" not in row["evidence"] + findings


def test_inputs_that_lead_their_targets_get_no_negative_delay(study_of):
    _, findings = result_of(study_of(-30, -30))
    assert "30 rows before their targets" in findings
    assert "try data" not in findings


def test_inputs_that_are_only_noise_get_no_delay(study_of):
    assert "reach" not in result_of(study_of(0, 0, gain=0))[1]


def test_a_good_end_does_not_hide_a_bad_first_half(study_of):
    row, findings = result_of(study_of(5, 18))
    assert row["verdict"] == "recovered"
    assert row["recovery_steps"] > 900
    assert f"missed the goal for {row['recovery_steps']:,} steps in a row" in row["evidence"]
    assert "missed it for over a quarter of the file" in findings
    assert "In part of the file the inputs come 5 rows after" in findings
