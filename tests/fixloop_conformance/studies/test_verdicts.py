"""verdicts.md: the rules at their thresholds, and a constructed run that earns each verdict."""

import math

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.capabilities.studies import data_file, oracle_evidence
from fixloop_conformance.harness import clause, count, for_all, within
from fixloop_oracle import verdicts

SLOW = {
    "variance": 2.0,
    "target": 0.125,
    "stopped": False,
    "held_out_error": 0.125,
    "error_at_drift": 5.0,
    "error_before": 0.125,
    "error_after_spike": 0.0,
    "stream_error": 2.0,
    "worst_error": 5.0,
    "worst_step": 100,
    "end_error": 1.0,
    "frozen_stream_error": 4.0,
    "frozen_worst_error": 5.0,
    "frozen_end_error": 5.0,
    "end_windows": 8,
    "missed_end_windows": 8,
    "missed_last_window": True,
    "longest_miss": 300,
    "blow_up_step": None,
    "learning_rate": 1.0,
    "cast_rate": 1.0,
    "tail": 100,
    "overflow_steps": 0,
    "throttled_steps": 0,
    "lost_updates": 0,
    "active_gradients": 1000,
    "path": 10.0,
    "distance": 5.0,
    "batch_accumulator_overflows": 0,
}

# For each figure, values on both sides of its thresholds.
NEAR_THRESHOLDS = {
    "held_out_error": [None, None, 0.1, 0.25, 40.0, math.nan],
    "frozen_end_error": [0.0, 0.9, 0.91, 2.0, 2.01, 15.0],
    "missed_end_windows": [2, 3],
    "missed_last_window": [False, False, True],
    "blow_up_step": [None, None, None, 0],
    "cast_rate": [0.94, 0.96, 1.06],
    "end_error": [0.002, 0.24, 0.25, 1.0, 20.0, 20.5, 30.0, 30.5, math.inf],
    "error_at_drift": [0.2, 0.25, 0.5, 0.51, 15.0],
    "error_before": [0.01, 0.25],
    "error_after_spike": [0.0, 3.0],
    "stopped": [False, False, False, True],
    "classifies": [False, False, True],
    "overflow_steps": [0, 24, 25],
    "throttled_steps": [0, 49, 50],
    "lost_updates": [0, 899, 900],
    "distance": [1.0, 1.01, 5.0],
    "batch_accumulator_overflows": [0, 1],
}

# y = x/2 + 1/4 on [0, 1], from the teacher's own weights. λ_max is about 2.5.
LINE = {
    "layers": [1, 1],
    "theta": "teacher",
    "learning_rate": 0.5,
    "batch": "full",
    "steps": 110,
    "precision": "wide",
    "pretraining": {"steps": 0},
    "data": {"teacher": [{"weight": [[0.5]], "bias": [0.25]}], "rows": 4, "held_out": 8},
    "drift": [{"step": 5, "gain": 0.5, "offset": -0.25}],
}
NARROW_WEIGHT = {"preset": "wide", "weight": "ap_fixed<12,0,AP_RND,AP_SAT>"}
COARSE_UPDATE = {"preset": "wide", "update": "ap_fixed<6,6,AP_RND,AP_SAT>"}
SHORT_BATCH_SUM = {"preset": "wide", "batch_accumulator": "ap_fixed<16,-1,AP_RND,AP_SAT>"}
PINNED_THROTTLE = {"name": "dynamic_global_throttle", "beta": 1e9}
RUNS = {
    "diverged": LINE | {"drift": [{"step": 5, "gain": 4}]},
    "recovered": LINE | {"learning_rate": 0.9},
    "railed": LINE | {"precision": NARROW_WEIGHT},
    "frozen by rounding": LINE | {"precision": COARSE_UPDATE},
    "frozen by the throttle": LINE | {"controller": PINNED_THROTTLE},
    "oscillating": LINE
    | {"drift": [{"step": 5, "gain": 4}], "controller": {"name": "clip_norm", "max_norm": 0.3}},
    "slow": LINE | {"learning_rate": 0.01},
    "worse": LINE | {"drift": [], "batch": 1, "data": LINE["data"] | {"rows": 110, "noise": 1.0}},
    "unstable": LINE | {"learning_rate": 0.6, "drift": [{"kind": "spike", "step": 9, "gain": 30}]},
}


def earns(subject, name):
    assert subject.study_run(RUNS[name])["verdict"] == name.split()[0]
    count(1)


def judged(subject, **changes):
    count(1)
    return subject.judge(SLOW | changes)["verdict"]


@clause("VERDICT-1")
@pytest.mark.parametrize(
    "study",
    [
        RUNS["railed"],
        RUNS["frozen by the throttle"] | {"batch": 3},
        RUNS["oscillating"] | {"steps": 40, "precision": "tight"},
        LINE
        | {"precision": SHORT_BATCH_SUM, "steps": 30, "error_target": 0.3}
        | {
            "drift": [
                {"kind": "spike", "step": 9, "gain": 9},
                {"kind": "ramp", "step": 3, "gain": 2, "length": 12},
            ]
        },
    ],
    ids=["railed", "throttled", "short window", "ramp and spike"],
)
def test_evidence(subject, study):
    check_evidence(subject, study)


def check_evidence(subject, study):
    found = subject.study_run(study)["evidence"]
    for name, expected in oracle_evidence(study).items():
        if isinstance(expected, float):
            # Each is a sum of about 100 non-negative terms, each rounded a few times.
            within(abs(found[name] - expected), 128 * 2**-53 * expected, name)
        else:
            assert found[name] == expected, name
    count(1)
    return found


@clause("VERDICT-1", "VERDICT-9")
@pytest.mark.parametrize(
    "changes",
    [{}, {"steps": 47, "drift": [{"step": 9, "gain": 1.25}]}, {"pretraining": {"rows": 0}}],
    ids=["one pass", "going round", "no pre-training"],
)
@pytest.mark.parametrize("idle_rows", [0, 30, 60])
def test_evidence_on_a_file(subject, changes, idle_rows):
    x = np.random.default_rng(1).uniform(3, 5, 90)
    x[90 - idle_rows :] = 4
    study = {"layers": [1, 1], "batch": 2, "precision": "tight", "learning_rate": 0.3}
    with data_file(np.column_stack([x, x * np.where(x > 4.5, 2, 3)])) as data:
        study |= {"data": data | {"scaling": "minmax"}, "pretraining": {"rows": 11, "steps": 20}}
        check_evidence(subject, study | changes)


@clause("VERDICT-9")
def test_scores_leave_out_label_noise_and_the_cast_of_the_targets(subject):
    narrow = {"preset": "wide", "target": "ap_fixed<2,1,AP_RND,AP_SAT>"}
    check_evidence(subject, RUNS["worse"] | {"precision": narrow, "batch": 3, "steps": 70})


@clause("VERDICT-10")
def test_a_blow_up_is_what_learning_did(subject):
    assert check_evidence(subject, RUNS["unstable"])["blow_up_step"] is not None


@clause("VERDICT-10")
def test_a_shock_is_no_blow_up_even_where_the_frozen_model_is_right(subject):
    x = np.random.default_rng(2).uniform(-1, 1, 480)
    y = x + np.repeat([0, 20, 0], [20, 100, 360])
    study = {"layers": [1, 1], "theta": [1, 0], "batch": 4, "learning_rate": 0.2}
    with data_file(np.column_stack([x, y])) as data:
        study |= {"data": data, "precision": "wide"}
        assert check_evidence(subject, study)["blow_up_step"] is None
        assert subject.study_run(study)["verdict"] == "recovered"


@clause("VERDICT-10")
def test_a_controller_has_the_shock_in_which_to_react(subject):
    study = LINE | {"controller": "dynamic_global_throttle", "drift": [{"step": 0, "gain": 3}]}
    found = check_evidence(subject, study)
    assert found["worst_error"] > max(10 * found["variance"], 2 * found["frozen_worst_error"])
    assert found["blow_up_step"] is None


@clause("VERDICT-11")
def test_unstable(subject):
    earns(subject, "unstable")
    assert judged(subject, end_error=0.0, blow_up_step=0) == "unstable"


@clause("VERDICT-12")
def test_worse(subject):
    earns(subject, "worse")
    assert judged(subject, frozen_end_error=0.9, distance=0.0) == "worse"
    assert judged(subject, frozen_end_error=0.91) == "slow"


@clause("VERDICT-2")
def test_diverged(subject):
    earns(subject, "diverged")
    assert judged(subject, end_error=20.5) == "diverged"
    assert judged(subject, held_out_error=20.5) == "diverged"
    assert judged(subject, held_out_error=20.0) == "slow"
    assert judged(subject, held_out_error=30.0, error_at_drift=15.0) == "slow"
    assert judged(subject, held_out_error=30.0, frozen_end_error=15.0) == "slow"
    assert judged(subject, held_out_error=math.nan) == "diverged"
    assert judged(subject, end_error=0.0, stopped=True) == "diverged"


@clause("VERDICT-3")
def test_recovered(subject):
    earns(subject, "recovered")
    assert judged(subject, end_error=0.24, overflow_steps=100) == "recovered"
    assert judged(subject, end_error=0.25) == "slow"
    assert judged(subject, end_error=0.0, held_out_error=0.25) == "slow"


@clause("VERDICT-3")
def test_a_run_on_a_file_recovers_if_it_tracks(subject):
    tracking = {"held_out_error": None, "missed_end_windows": 2, "missed_last_window": False}
    assert judged(subject, **tracking) == "recovered"
    for change in (
        {"held_out_error": 0.0},
        {"missed_end_windows": 3},
        {"missed_last_window": True},
        {"frozen_end_error": 2.0},
    ):
        assert judged(subject, **tracking | change) == "slow"


@clause("VERDICT-4")
def test_railed(subject):
    earns(subject, "railed")
    assert judged(subject, overflow_steps=25, lost_updates=1000) == "railed"
    assert judged(subject, overflow_steps=24) == "slow"


@clause("VERDICT-5")
def test_frozen(subject):
    earns(subject, "frozen by rounding")
    earns(subject, "frozen by the throttle")
    assert judged(subject, lost_updates=900, distance=0.0) == "frozen"
    assert judged(subject, active_gradients=0) == "frozen"
    assert judged(subject, throttled_steps=50) == "frozen"
    assert judged(subject, lost_updates=899, throttled_steps=49) == "slow"


@clause("VERDICT-6")
def test_oscillating(subject):
    earns(subject, "oscillating")
    assert judged(subject, distance=1.0) == "oscillating"
    assert judged(subject, distance=1.01) == "slow"


@clause("VERDICT-7")
def test_slow(subject):
    earns(subject, "slow")


@clause("VERDICT-7", "VERDICT-8")
@for_all(
    st.fixed_dictionaries({name: st.sampled_from(it) for name, it in NEAR_THRESHOLDS.items()}),
    examples=200,
)
def test_the_first_rule_that_applies_wins(subject, changes):
    evidence = SLOW | changes
    assert subject.judge(evidence) == {
        "verdict": verdicts.verdict(evidence),
        **verdicts.remarks(evidence),
    }


@clause("VERDICT-8")
def test_remarks(subject):
    plain = subject.study_run(RUNS["recovered"])
    assert (plain["mild_drift"], plain["batch_accumulator_binds"]) == (False, False)
    assert subject.study_run(LINE | {"drift": [{"step": 5, "gain": 1.01}]})["mild_drift"]
    assert subject.study_run(LINE | {"precision": SHORT_BATCH_SUM})["batch_accumulator_binds"]
    assert not subject.judge(SLOW | {"error_at_drift": 0.2, "error_after_spike": 3.0})["mild_drift"]
    assert not subject.judge(SLOW | {"error_at_drift": 0.2, "held_out_error": None})["mild_drift"]
    assert not plain["rate_moved"]
    coarse = {"preset": "wide", "rate": "ap_fixed<5,2,AP_RND,AP_SAT>"}
    assert subject.study_run(LINE | {"precision": coarse, "learning_rate": 0.3})["rate_moved"]
    count(7)


THREE_CLASSES = {
    "layers": [2, 3],
    "theta": "teacher",
    "learning_rate": 0.25,
    "batch": 4,
    "steps": 50,
    "precision": "tight",
    "pretraining": {"steps": 0},
    "drift": [{"step": 5, "gain": [0.5, 1]}],
    "data": {"teacher": [{"weight": [[1, 0], [0, 1], [-1, -1]]}], "range": [-1, 1]}
    | {"classes": True, "rows": 30, "held_out": 20, "noise": 0.2},
}


@clause("VERDICT-13")
@pytest.mark.parametrize(
    "changes",
    [{"accuracy_target": 0.83}, {"drift": [{"step": 9, "offset": [1, 0], "targets": "follow"}]}],
    ids=["own goal", "new labels"],
)
def test_a_classifier_is_judged_by_its_wrong_classes(subject, changes):
    check_evidence(subject, THREE_CLASSES | changes)


@clause("VERDICT-13")
def test_a_classifier_that_learning_makes_mostly_wrong_is_unstable(subject):
    spike = {"kind": "spike", "step": 9, "gain": 10}
    study = THREE_CLASSES | {"precision": "wide", "steps": 120, "drift": [spike]}
    study |= {"data": study["data"] | {"noise": 0}}
    assert check_evidence(subject, study)["blow_up_step"] is not None


@clause("VERDICT-13")
def test_a_classifier_on_a_file_is_measured_against_guessing_at_its_end(subject):
    x = np.random.default_rng(3).uniform(-1, 1, (120, 2))
    x[90:, 0] += 0.8
    with data_file(np.column_stack([x, (x > 0).sum(axis=1)])) as data:
        study = {"layers": [2, 3], "batch": 4, "precision": "tight", "theta": [0.25] * 9}
        check_evidence(subject, study | {"data": data | {"classes": True}})


@clause("VERDICT-13")
@pytest.mark.parametrize(("every", "has_room"), [(1000, False), (8, True), (3, False)])
def test_the_default_goal_leaves_room_for_a_fair_models_own_mistakes(subject, every, has_room):
    x = np.random.default_rng(3).uniform(-1, 1, (128, 1))
    mislabelled = np.arange(1, 129)[:, None] % every == 0
    with data_file(np.column_stack([x, (x > 0) ^ mislabelled])) as data:
        study = {"layers": [1, 2], "batch": 4, "precision": "tight", "theta": [-1, 1, 0, 0]}
        evidence = check_evidence(subject, study | {"data": data | {"classes": True}})
    assert (evidence["target"] > 0.1) == has_room


@clause("VERDICT-13")
def test_a_classifiers_thresholds(subject):
    fair = {"classifies": True, "variance": 0.5, "target": 0.2, "held_out_error": 0.0}
    fair |= {"error_at_drift": 0.125, "frozen_end_error": 0.0}
    assert judged(subject, **fair, end_error=0.51) == "diverged"
    assert judged(subject, **fair, end_error=0.5) == "worse"
    assert subject.judge(SLOW | fair | {"end_error": 0.011})["worse_than_frozen"]
    assert not subject.judge(SLOW | fair | {"end_error": 0.009})["worse_than_frozen"]
