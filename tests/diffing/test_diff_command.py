import json
import shlex

import pytest
from click.testing import CliRunner

from fixloop.cli import main
from fixloop.diffing import sampling
from fixloop_oracle import throttle


def diff(*arguments):
    return CliRunner().invoke(main, ["diff", *arguments], catch_exceptions=False)


@pytest.fixture
def _late_fault(monkeypatch):
    """The oracle's throttle goes wrong from step 6 on."""
    right = throttle.decide

    def wrong(settings, state, seen):
        decision = right(settings, state, seen)
        return decision._replace(alpha=decision.alpha - 2**-14 * (seen.step >= 6))

    monkeypatch.setattr(throttle, "decide", wrong)


@pytest.mark.usefixtures("_late_fault")
def test_workers_change_no_report(study_file):
    path = study_file(seeds=8, steps=7)
    alone, shared = (json.loads(diff(path, "--json", "--workers", it).stdout) for it in "12")
    assert len(shared["mismatches"]) == 8
    for report in alone, shared:
        del report["compared"]["steps_by"]
    assert alone == shared


def test_agreement_says_how_much_was_compared(study_file):
    result = diff(study_file(seeds=2))
    assert result.exit_code == 0
    assert result.stdout.startswith("Compared 2 of 2 runs and 24 of their 24 steps")
    assert "sample" not in result.stdout


@pytest.mark.usefixtures("every_evaluator")
def test_without_arguments_the_built_in_study_is_sampled(monkeypatch):
    monkeypatch.setattr(sampling, "BUDGET", 200_000)
    report = json.loads(diff("--json").stdout)
    compared = report["compared"]
    assert report["passed"]
    assert not compared["complete"]
    assert 0 < compared["runs"] == len(report["runs"]) < compared["of_runs"]
    spans = [span for run in report["runs"] for span in run["compared_steps"]]
    assert compared["steps"] == sum(last - first + 1 for first, last in spans)


@pytest.mark.nightly
@pytest.mark.usefixtures("every_evaluator")
def test_the_default_sample_agrees():
    result = diff()
    assert result.exit_code == 0
    assert "This is a sample" in result.stdout


@pytest.mark.usefixtures("_late_fault")
def test_a_difference_exits_with_1_and_its_replay_shows_it_again(study_file):
    result = diff(study_file())
    assert result.exit_code == 1
    _, place, values, replay, extent, *_ = result.stdout.splitlines()
    assert place.startswith("THROTTLE-1 failed at step 6: alpha")
    assert values.endswith("1 LSB high")
    assert "6 of 12 steps differ; free-running: first differs at step 6" in extent
    again = diff(*shlex.split(replay.removeprefix("  replay: fixloop diff")))
    assert again.exit_code == 1
    assert again.stdout.splitlines()[1:4] == [place, values, replay]
    assert diff(study_file(), "--step", "5").exit_code == 0


@pytest.mark.usefixtures("_late_fault")
def test_a_changed_setting_is_compared_and_goes_into_the_replay(study_file):
    unthrottled = study_file(controller="none")
    assert diff(unthrottled).exit_code == 0
    result = diff(unthrottled, "--set", "controller=dynamic_global_throttle", "--json")
    replay = json.loads(result.stdout)["mismatches"][0]["replay"]
    assert diff(*shlex.split(replay)[2:]).exit_code == 1


@pytest.mark.usefixtures("_late_fault")
def test_a_difference_in_json(study_file):
    result = diff(study_file(seeds=2), "--json", "--run", "*seed2")
    (mismatch,) = json.loads(result.stdout)["mismatches"]
    assert result.exit_code == 1
    assert (mismatch["step"], mismatch["lsbs"], mismatch["clause"]) == (6, 1, "THROTTLE-1")
    assert mismatch["run"].endswith("seed2")


def test_real_names_where_precision_is_lost(study_file):
    study = study_file(precision={"target": "ap_fixed<6,4>"}, steps=6)
    ranking = diff(study, "--real").stdout.partition("worst first")[2]
    assert "target" in ranking
    report = json.loads(diff(study, "--real", "--step", "3", "--json").stdout)
    assert (report["steps"], [row["role"] for row in report["formats"]]) == (1, ["target"])


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({}, ["--step", "12"], "ends at step 11"),
        ({}, ["--step", "1", "--all"], "not both"),
        ({}, ["--run", "nonesuch"], "unknown run"),
        ({"seeds": 2}, ["--real", "--run", "*"], "matches 2 runs"),
        ({"precision": "ap_fixed<64,8>"}, [], "48 bits"),
        (
            {"precision": "float", "controller": "none", "learning_rate": 1e200},
            ["--real", "--step", "11"],
            "not finite",
        ),
    ],
)
def test_bad_input_is_one_line_and_exit_2(study_file, changes, options, cause):
    result = diff(study_file(**changes), *options)
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert cause in line
