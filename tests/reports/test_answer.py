"""The answer at the head of a user's report."""

import os
from pathlib import Path

import pytest

import fixloop
from fixloop.studies.advice.baselines import DIVISORS, MOST_CASES
from fixloop.studies.results import ANSWER

ROOT = Path(__file__).parents[2]
STUDY = {
    "layers": [2, 1],
    "steps": 300,
    "batch": 4,
    "precision": "wide",
    "learning_rate": 0.5,
    "drift": {"step": 20, "gain": 3},
    "pretraining": {"steps": 200},
    "keep": "summaries",
}


def advised(baselines=True, **changes):
    results = fixloop.sweep(STUDY | changes, workers=1, baselines=baselines)
    assert results.findings[0].question == ANSWER
    return results, results.findings[0].answer.split("\n")


def test_a_baseline_is_the_run_that_the_user_would_get_at_that_rate():
    results, lines = advised(controller="dynamic_global_throttle", seeds=[7])
    assert [row["learning_rate"] for row in results.baselines] == [0.5 / it for it in DIVISORS]
    direct, _ = advised(False, learning_rate=0.05, seeds=[7])
    assert results.baselines[3]["stream_error"] == direct.rows[0]["stream_error"]
    assert len(results.rows) == 1
    assert "one seed" in lines[-1]


def test_a_design_that_names_its_controllers_roles_gets_baselines_too():
    precision = {"preset": "wide", "stiffness": "ap_ufixed<26,16,AP_TRN,AP_SAT>"}
    named, preset = (
        advised(controller="shift_throttle", precision=it)[0] for it in (precision, "wide")
    )
    errors = [[row["stream_error"] for row in it.baselines] for it in (named, preset)]
    assert errors[0] == errors[1] != []


def test_a_lower_rate_is_recommended_where_the_studys_own_fails():
    results, lines = advised()
    assert results.rows[0]["verdict"] != "recovered"
    assert lines[0].startswith("Nothing in the study recovers, but this does: no controller")
    rate = float(lines[0].split()[-1].rstrip("."))
    assert advised(False, learning_rate=rate)[0].rows[0]["verdict"] == "recovered"


def test_it_says_first_that_nothing_recovers():
    assert advised(error_target=1e-12)[1][0].startswith("Nothing recovers. The nearest is")


def test_no_design_is_named_if_all_blow_up():
    _, lines = advised(precision="float", learning_rate=500)
    assert lines[0] == "Nothing recovers: every choice blows up, down to a learning_rate of 10."


def test_it_says_first_that_learning_gains_nothing():
    _, lines = advised(theta="teacher", pretraining={"steps": 0}, drift=[], data={"noise": 0.1})
    assert lines[0].startswith("Keep the frozen model")


@pytest.mark.parametrize(
    "axis",
    [
        {"drift.gain": [1.5, 3]},
        {"data.noise": [0, 0.1]},
        {"weather": {"calm": {"drift.gain": 1.5}, "storm": {"drift.gain": 3}}},
        {"bias": [True, False]},  # the generated targets change with it
    ],
)
def test_a_condition_is_never_recommended(axis):
    results, lines = advised(False, sweep=axis | {"learning_rate": [0.05, 0.5]})
    assert lines[0] == "Use no controller, learning_rate 0.05."
    assert f"every {next(iter(axis))}, as you cannot choose" in results.findings[0].answer


def test_a_tie_is_called_one_and_goes_to_fewer_bits_but_never_to_float():
    words = {"long": "ap_fixed<24,8,AP_RND,AP_SAT>", "short": "ap_fixed<20,8,AP_RND,AP_SAT>"}
    cases = {name: {"precision": it} for name, it in (words | {"float": "float"}).items()}
    results, lines = advised(False, learning_rate=0.05, sweep={"words": cases})
    assert lines[0].startswith("Use words short,")
    assert "a tie with words long" in results.findings[0].answer


def test_baselines_stay_few_however_many_the_conditions():
    results, _ = advised(learning_rate=0.05, sweep={"drift.gain": {"linear": [2, 3], "count": 30}})
    assert len(results.baselines) == MOST_CASES * (len(DIVISORS) - 1)


def test_a_study_with_its_own_ladder_gets_no_baselines():
    results, _ = advised(sweep={"learning_rate": [0.001, 0.01, 0.05, 0.5]})
    assert not results.baselines
    assert results.findings[1].answer.startswith("Of 4 rates, 0.05 does best")


def test_stored_results_give_the_same_page_again(tmp_path):
    results = fixloop.sweep(STUDY, out=tmp_path / "out", workers=1)
    loaded = fixloop.load(tmp_path / "out")
    loaded.write_report(tmp_path / "again.html")
    assert loaded.baselines == results.baselines != []
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "out/report.html").read_bytes()


def test_results_of_the_first_release_say_that_they_have_no_baselines(tmp_path):
    fixloop.load(ROOT / "tests/storage/version-1/results").write_report(tmp_path / "old.html")
    assert "They have no baselines" in (tmp_path / "old.html").read_text("utf-8")


def test_on_the_turbine_a_plain_lower_rate_comes_close_to_the_throttle():
    data = Path(os.environ.get("FIXLOOP_DATA", "."), "gt_2011.csv")
    if not data.exists():
        pytest.skip("needs gt_2011.csv in FIXLOOP_DATA")
    study, changes = ROOT / "examples/gas_turbine.toml", {"keep": "summaries", "precision": "wide"}
    results = fixloop.sweep(study, data=data, changes=changes, workers=1, baselines=True)
    assert "A rate of 0.01 with no controller does almost as well." in results.findings[0].answer
    assert not any("ReLU" in finding.question for finding in results.findings)
