"""verdicts.md: the rules at their thresholds, and a constructed run that earns each verdict."""

import math

import pytest
from hypothesis import strategies as st

from fixloop_conformance.capabilities.studies import oracle_evidence
from fixloop_conformance.harness import clause, count, for_all, within
from fixloop_oracle import verdicts

SLOW = {
    "variance": 2.0,
    "error": 1.0,
    "error_at_drift": 5.0,
    "error_before": 0.125,
    "error_after_spike": 0.0,
    "stopped": False,
    "target": 0.125,
    "window": 100,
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
    "error": [0.24, 0.25, 1.0, 20.0, 20.5, 30.0, 30.5, math.inf, math.nan],
    "error_at_drift": [0.2, 0.25, 0.5, 0.51, 15.0],
    "error_before": [0.01, 0.25],
    "error_after_spike": [0.0, 3.0],
    "stopped": [False, False, False, True],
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
    found = subject.study_run(study)["evidence"]
    for name, expected in oracle_evidence(study).items():
        # Each figure is a sum of at most 100 non-negative terms, each rounded a few times.
        within(abs(found[name] - expected), 128 * 2**-53 * expected, name)
    count(1)


@clause("VERDICT-2")
def test_diverged(subject):
    earns(subject, "diverged")
    assert judged(subject, error=20.5) == "diverged"
    assert judged(subject, error=20.0) == "slow"
    assert judged(subject, error=30.0, error_at_drift=15.0) == "slow"
    assert judged(subject, error=math.nan) == "diverged"
    assert judged(subject, error=0.0, stopped=True) == "diverged"


@clause("VERDICT-3")
def test_recovered(subject):
    earns(subject, "recovered")
    assert judged(subject, error=0.24, overflow_steps=100) == "recovered"
    assert judged(subject, error=0.25) == "slow"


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
    count(4)
