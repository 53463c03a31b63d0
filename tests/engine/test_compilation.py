"""All evaluators give the same bits, the quick ones are really used, and the cache is safe."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fixloop
from fixloop.engine.choosing import kernels_of
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta
from fixloop.learners.controllers.registry import CONTROLLERS

X = np.random.default_rng(0).uniform(-3, 3, (20, 3))
LONG_WORDS = "ap_fixed<48,3,AP_RND_CONV,AP_WRAP>"
RUN = """
import numpy as np, fixloop
x = np.random.default_rng(0).uniform(-1, 1, (20, 2))
print(fixloop.train(x, x, layers=[2, 2], steps=5000, precision="tight").theta.tolist())
"""


@pytest.fixture
def learner_on(monkeypatch):
    def learner(evaluator, **settings):
        monkeypatch.setenv("FIXLOOP_EVALUATOR", evaluator)
        loop = Loop.build(**settings)
        return Learner(loop, starting_theta(loop, 0))

    return learner


def assert_evaluators_agree(learner_on, evaluators, x, y, steps, **settings):
    results = []
    for evaluator in ("numpy", *evaluators):
        learner = learner_on(evaluator, **settings)
        log = learner.advance(x, y, steps)
        results.append({**log, **learner.state, **learner.overflows, "lost": learner.lost_updates})
        # A binary32 run may diverge to infinity. All must then stop at the same step of `state`.
        diverged = learner.stopped and log["loss"][-1] > 1e19
        assert learner.steps_done == steps or diverged
        assert (learner.steps_by["numpy"] == 0) == (evaluator != "numpy")
    for found in results[1:]:
        np.testing.assert_equal(found, results[0])


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_generated_code_gives_numpys_bits_under_every_controller(learner_on, controller):
    precision = ("wide", "float", LONG_WORDS)[list(CONTROLLERS).index(controller) % 3]
    settings = {"layers": [3, 11, 3], "batch": 7, "precision": precision, "controller": controller}
    assert_evaluators_agree(learner_on, ["fast"], X, X, 4, learning_rate=0.2, **settings)


@pytest.mark.nightly
@pytest.mark.parametrize("seed", range(150))
def test_generated_code_gives_numpys_bits_for_any_learner(learner_on, seed):
    draws = np.random.default_rng(seed)

    def pick(*choices):
        return choices[draws.integers(len(choices))]

    layers = [pick(1, 2, 3, 4, 5, 8, 9, 16, 33) for _ in range(pick(2, 3, 3, 4))]
    datapath = pick("default", "default", "enabol", "eclair", {"name": "default", "sums": "fused"})
    batch = (
        1 if datapath == "eclair" else pick(1, 2, 16) if datapath == "enabol" else pick(1, 3, 40)
    )
    controllers = [*CONTROLLERS, {"name": "global_static_kappa_scale", "gain_norm": "spectral"}]
    x, y = (draws.uniform(-1, 1, (57, layers[end])) * pick(1, 1, 6) for end in (0, -1))
    assert_evaluators_agree(
        learner_on,
        ["fast", "careful"],
        x,
        y,
        5,
        layers=layers,
        batch=batch,
        bias=pick(True, True, False),
        datapath=datapath,
        learning_rate=0.0625,
        controller="none" if datapath == "eclair" else pick(*controllers),
        precision=pick("wide", "tight", "float", "float32", "ap_fixed<16,6>", "ap_fixed<32,12>"),
    )


@pytest.mark.parametrize(
    ("precision", "gain", "evaluator"),
    [("wide", 0.3, "fast"), ("float", 0.3, "fast"), ("wide", 100, "careful")],
)
def test_checks_are_made_only_in_a_run_that_overflows(learner_on, precision, gain, evaluator):
    learner = learner_on("fast", layers=[3, 4, 3], precision=precision)
    learner.advance(X * gain, X, 300)
    assert learner.steps_by[evaluator] == 300
    assert any(map(any, learner.overflows.values())) == (evaluator == "careful")


def test_a_run_that_calms_down_returns_to_the_fast_kernel(learner_on):
    learner = learner_on("fast", layers=[3, 4, 3], precision="wide", learning_rate=2**-14)
    for gain in (100, 0.1, 0.1):
        learner.advance(X * gain, X, 3)
    assert learner.steps_by == {"numpy": 0, "careful": 6, "fast": 3}


def test_short_runs_wait_for_no_compiler_and_long_ones_use_it(learner_on):
    learner = learner_on("auto", layers=[3, 7, 3], precision="wide")
    learner.advance(X, X, 2)
    learner.advance(X, X, 5000)
    assert learner.steps_by["numpy"] == 2


def test_rates_and_word_lengths_are_data_to_the_careful_kernel():
    def kernel_name(width, rate):
        precision = {"preset": "wide", "weight": f"ap_fixed<{width},3,AP_RND,AP_SAT>"}
        controller = {"name": "dynamic_global_throttle", "beta": rate}
        loop = Loop.build(
            layers=[3, 4, 3], precision=precision, learning_rate=rate, controller=controller
        )
        return kernels_of(loop.program, loop.formats)["general"].name

    assert len({kernel_name(width, 1 / width) for width in range(4, 24)}) == 1


def start(**environment):
    command = [sys.executable, "-c", RUN]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env={**os.environ, **environment}, **pipes)


def output_of(process):
    out, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return out


def test_two_cold_processes_share_a_cache_and_a_damaged_one_is_passed_over(tmp_path):
    cache = {"FIXLOOP_CACHE_DIR": str(tmp_path)}
    first, second = map(output_of, [start(**cache), start(**cache)])
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:-40] + bytes(40))
    assert first == second == output_of(start(**cache))


@pytest.mark.nightly
def test_the_cache_notices_a_change_in_the_code_generator(tmp_path):
    shutil.copytree(Path(fixloop.__file__).parent, tmp_path / "fixloop")
    copy = {"PYTHONPATH": str(tmp_path), "FIXLOOP_CACHE_DIR": str(tmp_path / "cache")}
    before = output_of(start(**copy))
    casts = tmp_path / "fixloop/engine/codegen/casts.py"
    casts.write_text(casts.read_text("utf-8").replace('nudge"])', 'nudge"] * -1.0)'), "utf-8")
    assert output_of(start(**copy)) != before
