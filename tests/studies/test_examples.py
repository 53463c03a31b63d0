"""Each shipped study shows what its comments say, and the findings follow from the runs."""

from pathlib import Path

import pytest

import fixloop
from fixloop.studies.enabol_questions import MORE_LAYERS, ONE_LAYER, enabol_findings
from fixloop.studies.loading import load_study

EXAMPLES = Path(__file__).parents[2] / "examples"


def rows_of(study, run):
    loaded = load_study(EXAMPLES / f"{study}.toml", {"keep": "summaries"})
    return fixloop.sweep(loaded.select(f"{run}-seed*"), workers=1).rows


@pytest.mark.parametrize(
    ("study", "failing", "verdicts", "cured"),
    [
        ("stress_high_rate", "*2-none", {"diverged"}, "*2-streaming_throttle"),
        ("stress_high_rate", "*4-dynamic*", {"unstable"}, "*1-dynamic_global_throttle"),
        ("stress_shift", "offset1-none-*", {"diverged"}, "offset1-streaming_throttle-*"),
        ("stress_spike", "gain30-none", {"unstable"}, "gain30-clip_norm"),
        ("stress_rail_saturation", "*-to_2", {"railed"}, "none-to_8"),
        ("stress_dead_zone", "*-8_bits", {"frozen"}, "*-14_bits"),
        ("stress_projection", "gain0.3-legacy*", {"oscillating", "slow"}, "gain0.3-none"),
        ("gate_arms", "exp001-*_off", {"diverged"}, "exp001-dynamic_global_throttle"),
    ],
)
def test_a_stress_study_shows_its_failure_and_a_cure(study, failing, verdicts, cured):
    assert {row["verdict"] for row in rows_of(study, failing)} <= verdicts
    assert {row["verdict"] for row in rows_of(study, cured)} == {"recovered"}


def test_the_map_is_stable_below_its_line_and_not_well_above():
    study = load_study(EXAMPLES / "stability_map.toml")
    assert len(study.names) == 41 * 41 * 3
    rows = rows_of("stability_map", "*-gain4-none")
    assert {row["verdict"] == "diverged" for row in rows if row["eta_lambda"] < 1.8} == {False}
    assert {row["verdict"] for row in rows if 2.2 < row["eta_lambda"] < 30} == {"diverged"}


def test_enabols_proposed_sensor_misses_a_fast_divergence_and_moved_locks_at_zero():
    study = EXAMPLES / "enabol_sensors.toml"
    runs = fixloop.sweep(study, run="exp001-float-learning_rate0.4-*-seed1", workers=1).runs
    proposed = runs["exp001-float-learning_rate0.4-full-proposed-seed1"]
    assert proposed.summary["eta_lambda"] > 3
    assert (proposed.verdict, set(proposed.log["alpha"][100:])) == ("diverged", {1})
    assert runs["exp001-float-learning_rate0.4-full-moved-seed1"].verdict == "recovered"
    assert not runs["exp001-float-learning_rate0.4-streaming-moved-seed1"].log["alpha"][100:].any()


def answers(study, **changes):
    results = fixloop.sweep(study, changes={"keep": "summaries", **changes}, workers=1)
    found = results.findings if study == "builtin" else enabol_findings(results)
    return {finding.question: finding.answer for finding in found}, results.rows


def test_the_built_in_study_answers_both_questions_from_its_runs():
    found, rows = answers("builtin")
    for question, experiment in ((ONE_LAYER, "exp001"), (MORE_LAYERS, "exp002")):
        recovered = {
            row["name"]: row["verdict"] == "recovered"
            for row in rows
            if row["experiment"] == experiment and row["precision"] != "float"
        }
        failed = [name for name in recovered if "-none-" in name and not recovered[name]]
        rescued = sum(recovered[it.replace("none", "dynamic_global_throttle")] for it in failed)
        assert len(failed) > 6, "the drift must make the baseline fail"
        assert f"{len(failed)} of 12 fixed-point runs fail" in found[question]
        assert f"recovers in {rescued} of those" in found[question]
        assert "tight streaming (3 frozen)" in found[question]
    assert "cosine" in found[MORE_LAYERS]


@pytest.mark.parametrize(
    ("changes", "beginning", "phrase"),
    [
        ({}, "Yes.", "curvature alone is enough"),
        ({"drift.gain": 1.5}, "Not put to the test", "curvature alone does no harm"),
        ({"controller.beta": 0, "sweep.controller": ["dynamic_global_throttle"]}, None, None),
        ({"error_target": 1e-5}, "No.", "its failures above come from quantisation"),
    ],
)
def test_the_answer_changes_with_the_runs(changes, beginning, phrase):
    found, _ = answers(EXAMPLES / "known_good.toml", **changes)
    if beginning is None:  # no baseline, so nothing to compare
        assert ONE_LAYER not in found
    else:
        assert found[ONE_LAYER].startswith(beginning)
        assert phrase in found[ONE_LAYER]


def test_a_second_setting_of_the_throttle_counts_no_baseline_twice():
    controllers = [
        "none",
        "dynamic_global_throttle",
        {"name": "dynamic_global_throttle", "beta": 0},
    ]
    found, _ = answers(EXAMPLES / "known_good.toml", **{"sweep.controller": controllers})
    assert found[ONE_LAYER].startswith("Yes. Without a controller 2 of 2 ")
    assert "the first of the study's settings" in found[ONE_LAYER]
