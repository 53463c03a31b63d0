"""The gate as a controller of the fixed-point training step."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.core import test_controllers as battery
from fixloop_conformance.harness import clause, for_all, premise, share, within
from fixloop_conformance.harness.laws import GATE
from fixloop_oracle.learner import Learner
from fixloop_oracle.loop import Loop


class Gated(NamedTuple):
    """A run that is long and lively enough for its tensors to get different verdicts."""

    seed: int
    precision: str
    bias: bool
    arm: str
    drift_eps: float | str

    def call(self, **controller):
        rng = np.random.default_rng(self.seed)
        gate = {"name": "observer_gate", "arm": self.arm, "drift_eps": self.drift_eps}
        return {
            "x": rng.uniform(-1, 1, (10, 2)).tolist(),
            "y": rng.uniform(-1, 1, (10, 2)).tolist(),
            "theta": rng.uniform(-0.5, 1, 12 + 5 * self.bias).tolist(),
            "steps": 12,
            "layers": [2, 3, 2],
            "bias": self.bias,
            "loss": "mse",
            "learning_rate": float(rng.choice([0.02, 0.1, 0.25])),
            "batch": 2,
            "precision": self.precision,
            "controller": controller or gate,
        }

    def oracle(self):
        call = self.call()
        x, y, theta, steps = (call.pop(key) for key in ("x", "y", "theta", "steps"))
        learner = Learner(Loop.build(**call), theta)
        return learner, learner.advance(x, y, steps)


runs = st.builds(
    Gated,
    seed=st.integers(0, 2**32),
    precision=st.sampled_from(["wide", "tight", "float"]),
    bias=st.booleans(),
    arm=st.sampled_from(["two_channel", "entropy_only"]),
    drift_eps=st.sampled_from([1e-3, 0.1, "inf"]),
)


@clause("GATE-7")
@for_all(runs, examples=15)
def test_a_gated_run_matches_the_oracle_in_every_bit(subject, run):
    learner, log = run.oracle()
    found = subject.train(**run.call())
    for field in ("alpha_least", "alpha_greatest"):
        assert list(found["log"][field]) == log[field], field
    assert list(found["theta"]) == [float(value) for value in learner.theta]
    unequal = np.not_equal(log["alpha_least"], log["alpha_greatest"])
    share("steps with unequal scales", unequal.sum(), len(unequal), at_least=0.05)


@clause("GATE-7")
@for_all(runs, examples=8)
def test_the_state_is_the_oracles_in_the_clauses_order(subject, run):
    learner, _ = run.oracle()
    premise(not learner.stopped)
    assert list(subject.gate_controller_state(**run.call())) == list(learner.state["controller"])


@clause("GATE-5", "GATE-7")
@for_all(runs, examples=8)
def test_the_arm_off_equals_no_controller(subject, run):
    off = subject.train(**run._replace(arm="off").call())
    plain = subject.train(**run.call(name="none"))
    assert list(off["theta"]) == list(plain["theta"])
    assert list(off["log"]["loss"]) == list(plain["log"]["loss"])


@clause("GATE-11")
@for_all(runs.map(lambda run: run._replace(precision="float")), examples=20)
def test_unequal_scales_turn_the_update_no_further_than_kantorovich_allows(subject, run):
    call = run.call()
    log = subject.train(**call)["log"]
    fields = (np.array(log[f], float) for f in ("alpha_least", "alpha_greatest", "budget_cosine"))
    for least, greatest, cosine in zip(*fields, strict=True):
        floor = 2 * math.sqrt(least * greatest) / (least + greatest)
        if not math.isnan(cosine):
            within(floor - cosine, (2 * len(call["theta"]) + 16) * 2.0**-53, "lost cosine")
        share("turned updates", cosine < 0.999, at_least=0.03)


@clause("GATE-7")
@pytest.mark.parametrize(
    ("test", "options"),
    [
        (battery.test_a_law_follows_its_formula, {}),
        (battery.test_scales_are_rates_between_zero_and_one, {}),
        (battery.test_a_law_stands_still_when_there_is_nothing_to_learn, {"precision": "float"}),
        (battery.test_a_law_stands_still_when_there_is_nothing_to_learn, {"precision": "wide"}),
        (battery.test_cutting_a_run_into_chunks_changes_nothing, {}),
    ],
)
def test_the_gate_faces_the_battery_of_every_controller(subject, test, options):
    test(subject=subject, name=GATE, **options)
