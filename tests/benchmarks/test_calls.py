"""What users wait for besides training steps: single calls, the oracle, and commands."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import fixloop
from benchmarks import release
from benchmarks.cases import Case
from firmware.faults import plant, typedef
from firmware.toolchain import simulate
from fixloop.studies.study import DEFAULT_RUN
from fixloop_oracle.learner import train as oracle_train

FORMAT = "ap_fixed<16,6,AP_RND,AP_SAT>"
FIRST_RUN = """
import fixloop
run = fixloop.train(
    [[0.5] * 4], [[1.0] * 2], layers=[4, 8, 2], precision="wide", controller="streaming_throttle"
)
print(run.steps)
"""
TINY_RUN = """
import timeit, numpy, fixloop
x, y, theta = (numpy.random.default_rng(0).uniform(-1, 1, it) for it in ((10, 4), (10, 2), 58))
def train():
    return fixloop.train(
        x, y, theta=theta, steps=10, layers=[4, 8, 2], learning_rate=0.02, batch=1,
        precision="wide", controller="dynamic_global_throttle", log="full",
    )
assert len(train().log["loss"]) == 10
print(min(timeit.repeat(train, number=1, repeat=3000)))
"""


def python(*arguments, status=0, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize("count", [10, 10_000_000])
def test_quantize(benchmark, one_core, count):
    """`quantize`, {count:,} values."""
    values = np.random.default_rng(0).normal(0, 16, count)
    fixloop.quantize(values[:1], FORMAT)
    result = benchmark.pedantic(fixloop.quantize, (values, FORMAT), rounds=5 + 10_000 // count)
    assert np.abs(result - np.clip(values, -32, 32)).max() <= 2**-10


def test_tiny_train(benchmark, one_core):
    """A warm call of `train`: 4-8-2, 10 steps, full log."""
    pythons = sys.executable, release.installed()
    rounds = [[subprocess.check_output([it, "-c", TINY_RUN]) for it in pythons] for _ in range(3)]
    ours, before = np.array(rounds, float).min(axis=0).tolist()
    benchmark.pedantic(int, rounds=1)  # the children have timed themselves
    benchmark.extra_info |= {
        "seconds": ours,
        "target_seconds": before,
        "note": "0.1.0's time is the target",
    }


def test_first_compile(benchmark, tmp_path):
    """The first `train` after installing, with its imports and compiling: 4-8-2, 1,000 steps."""
    cache = {"FIXLOOP_CACHE_DIR": str(tmp_path)}
    assert benchmark.pedantic(python, ("-c", FIRST_RUN), cache, rounds=1).stdout == "1000\n"
    benchmark.extra_info["target_seconds"] = 5
    assert any(path.stat().st_size for path in tmp_path.glob("*/*"))


def test_later_start(benchmark):
    """A new process up to the end of that `train`, from the cache."""
    done = benchmark.pedantic(python, ("-c", FIRST_RUN), rounds=3, warmup_rounds=1)
    assert done.stdout == "1000\n"


@pytest.mark.parametrize(
    ("case", "steps"),
    [(Case("wide", (4, 8, 2), 1), 100), (Case("wide", (16, 64, 2), 32), 5)],
    ids=str,
)
def test_oracle(benchmark, one_core, case, steps):
    """The oracle, {steps} steps of {case}, full log."""
    x, y, theta = (array.tolist() for array in case.data())
    keywords = {"theta": theta, "steps": steps, **case.settings}
    run = benchmark.pedantic(oracle_train, (x, y), keywords, rounds=2)
    assert list(map(float, run.theta)) == fixloop.train(x, y, **keywords).theta.tolist()


def test_start_up(benchmark):
    """`fixloop --help`."""
    assert "verify" in benchmark.pedantic(python, ("-m", "fixloop", "--help"), rounds=5).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "exp002 --run exp002-wide-none-streaming-seed1 --step 50",
        f"exp002 --run {DEFAULT_RUN} --all",
    ],
    ids=["one step", "one run"],
)
def test_diff(benchmark, arguments):
    """`fixloop diff {arguments}`."""
    done = benchmark.pedantic(python, ("-m", "fixloop", "diff", *arguments.split()), rounds=1)
    assert "Engine and oracle agree" in done.stdout


def test_export(benchmark, tmp_path):
    """`fixloop export`, the default run."""
    benchmark.pedantic(python, ("-m", "fixloop", "export", "--out", tmp_path), rounds=2)
    assert (tmp_path / "config.h").exists()


@pytest.mark.parametrize("outcome", ["that passes", "with a fault to explain"])
def test_verify(benchmark, tmp_path, outcome):
    """`fixloop verify` on the default run's trace, {outcome}."""
    python("-m", "fixloop", "export", "--out", tmp_path)
    faulty = outcome != "that passes"
    if faulty:
        plant(typedef("update", "20,6,AP_RND,AP_SAT", "ap_fixed<16,6>", "", ""), tmp_path)
    simulate(tmp_path)
    command = ("-m", "fixloop", "verify", tmp_path, "--json")
    answer = json.loads(benchmark.pedantic(python, command, {"status": faulty}, rounds=1).stdout)
    benchmark.extra_info["note"] = f"{answer['values']:,} values"
    assert answer["explanation"]["causes"] if faulty else answer["passed"]
