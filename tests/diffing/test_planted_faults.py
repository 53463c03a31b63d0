"""A diff must find a planted fault, and name its step, layer, tensor, index and clause."""

from fractions import Fraction

import numpy as np
import pytest

from fixloop.diffing import sampling
from fixloop.diffing.study import diff_study
from fixloop.engine.learner import Learner
from fixloop_oracle import (
    activations,
    backpass,
    controllers,
    cosine,
    curvature,
    datapath,
    hessian,
    logs,
    rails,
)
from fixloop_oracle import throttle as throttling


def diff(study, engine=Learner):
    return diff_study(study, sampling.every_step(study), engine=engine)


@pytest.mark.parametrize("controller", controllers.laws())
def test_engine_and_oracle_agree_under_every_law(small_study, controller):
    result = diff(small_study(controller=controller, sweep={"precision": ["tight", "float"]}))
    assert result.mismatches == []
    assert result.compared["steps"] == 24
    assert result.compared["complete"]


@pytest.mark.parametrize(
    ("tensor", "layer", "index", "lsb", "clause"),
    [
        ("input", 0, (2, 1), 2**-8, "DATAPATH-2"),
        ("accumulator", 1, (0, 1), 2**-14, "DATAPATH-3"),
        ("activation", 0, (1, 3), 2**-8, "DATAPATH-4"),
        ("delta", 1, (2, 0), 2**-12, "BACKPASS-1"),
        ("delta", 0, (2, 0), 2**-12, "BACKPASS-2"),
        ("weight_gradient", 1, (0, 3), 2**-12, "BACKPASS-4"),
        ("raw_bias_update", 0, (2,), 2**-14, "DATAPATH-6"),
        ("weight_update", 0, (3, 2), 2**-14, "DATAPATH-7"),
        ("bias", 1, (1,), 2**-10, "DATAPATH-8"),
    ],
)
def test_one_wrong_bit_in_one_step_is_located(small_study, tensor, layer, index, lsb, clause):
    class Glitch(Learner):
        def step(self, x, y):
            opened = super().step(x, y)
            if opened["log"]["step"] == 7:
                opened[tensor][layer][index] -= lsb
            return opened

    (run,) = diff(small_study(), Glitch).runs
    found = run.first
    assert (found.step, found.layer, found.tensor, found.index) == (7, layer, tensor, index)
    assert (found.clause, found.lsbs) == (clause, -1)
    assert (run.differing_steps, run.free) == (1, None)


@pytest.mark.parametrize(
    ("module", "function", "twist", "clause", "tensor"),
    [
        (activations, "relu", lambda a: a * 2, "DATAPATH-3", "accumulator"),
        (backpass, "loss_factor", lambda k: k * 2, "BACKPASS-1", "delta"),
        (backpass, "is_active", lambda active: True, "BACKPASS-2", "delta"),
        (backpass, "input_gradient", lambda rows: rows[::-1], "BACKPASS-3", "input_gradient"),
        (datapath, "loss", lambda loss: loss * 2, "DATAPATH-5", "loss"),
        (curvature, "proxy", lambda c: c * (1 + 2**-52), "CURVATURE-1", "curvature"),
        (curvature, "instability", lambda s: s * 2, "CURVATURE-2", "instability"),
        (throttling, "alpha", lambda alpha: alpha / 2, "THROTTLE-1", "alpha"),
        (rails, "cast_scale", lambda s: s / 2, "DATAPATH-8 or RAIL-3", "weight"),
        (cosine, "update_cosine", lambda c: c - 1e-12, "COSINE-1", "cosine"),
        (logs, "percentile", lambda p: p + Fraction(1, 2**30), "LOG-4", "activation_p05"),
        (logs, "is_lost", lambda lost: True, "LOG-2", "lost_updates"),
        (hessian, "radius", lambda rho: rho + 1e-6, "HESSIAN-2", "spectral_radius"),
    ],
)
def test_a_wrong_formula_is_told_by_its_cause_and_not_by_its_effects(
    small_study, monkeypatch, module, function, twist, clause, tensor
):
    right = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *given: twist(right(*given)))
    study = small_study(controller={"name": "loose_kappa_plus_throttle", "k_max": 1}, steps=6)
    (found,) = diff(study).mismatches
    assert (found.clause, found.tensor) == (clause, tensor)


def test_a_fault_between_steps_is_found_free_running(small_study):
    class Forgetful(Learner):
        def advance(self, *given, **named):
            self.state = self.state | {"instability": 0.0}
            return super().advance(*given, **named)

    (run,) = diff(small_study(), Forgetful).runs
    assert (run.first.clause, run.first.step, run.differing_steps) == ("CURVATURE-2", 4, 0)
    assert run.first.replay.endswith("--all")


def test_a_wrong_starting_cast_is_found(small_study):
    def shifted(loop, theta, *logging, **named):
        return Learner(loop, theta + 2**-10 * (np.arange(len(theta)) == 17), *logging, **named)

    (found,) = diff(small_study(), shifted).mismatches
    assert (found.clause, found.step, found.layer, found.index) == ("DATAPATH-2", 0, 1, (0, 1))


def test_a_sample_includes_the_step_on_which_a_run_stops(small_study, monkeypatch):
    study = small_study(
        precision="float", controller="none", layers=[3, 2], learning_rate=50, steps=900
    )
    samples = [sampling.Sample(study.cell(), (range(2), range(898, 900)))]
    result = diff_study(study, samples)
    (run,) = result.runs
    assert result.passed
    assert run.stopped
    assert 2 < run.stretches[-1].start < 898

    monkeypatch.setattr("fixloop_oracle.step.finite", lambda value: value)
    void_step = [sampling.Sample(study.cell(), (range(898, 900),))]
    (found,) = diff_study(study, void_step).mismatches
    assert (found.clause, found.step) == ("DATAPATH-9", run.stretches[-1].start)


def test_a_failing_run_is_not_compared_to_its_end(small_study, monkeypatch):
    monkeypatch.setattr(backpass, "is_active", lambda z: True)
    (run,) = diff(small_study(steps=5000)).runs
    assert run.differing_steps > 1
    assert run.steps < 100
