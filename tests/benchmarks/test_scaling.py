"""Whole commands, each in a process of its own: time, peak memory and disk."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from benchmarks import release
from fixloop.cores import available_cores

MAP = Path(__file__).parents[2] / "examples" / "stability_map.toml"
ROUNDS = 3
MODEL = 'layers = [4, 8, 2]\nprecision = "wide"\ncontroller = "dynamic_global_throttle"\n'
# The page is timed elsewhere. Here it would hide how the runs scale.
WITHOUT_THE_PAGE = """
import sys, time
from fixloop import sweep
start = time.perf_counter()
sweep(sys.argv[1], out=sys.argv[2], workers=int(sys.argv[3]), overwrite=True, report=False)
print(time.perf_counter() - start)
"""
# A child's peak memory starts at its parent's, so a small process stands between it and pytest.
MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process."""


def cost_of(*arguments, python=sys.executable):
    command = [sys.executable, "-S", "-c", MEASURED, *map(str, (python, *arguments))]
    seconds, kilobytes = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
    return Cost(float(seconds), int(kilobytes) / 1024)


def beside_the_release(benchmark, ours, *arguments):
    """Time `ours` in turns with 0.1.0's command. Gives our last cost, and 0.1.0's least time."""
    python, seconds = release.installed(), []

    def earlier():
        seconds.append(cost_of("-m", "fixloop", *arguments, python=python).seconds)

    earlier()  # compiles
    return benchmark.pedantic(ours, setup=earlier, rounds=ROUNDS), min(seconds)


@pytest.fixture
def fixloop_run(tmp_path):
    def run(*arguments):
        return cost_of("-m", "fixloop", "run", *arguments, "--out", tmp_path / "out", "--overwrite")

    return run


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    """It starts empty, so what each study compiles is the same on every machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIXLOOP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


def test_built_in_study(benchmark, fixloop_run, tmp_path):
    """`fixloop run`: the built-in study, with its logs and report."""
    cold = fixloop_run()
    earlier = "run", "--out", tmp_path / "earlier", "--overwrite"
    cost, before = beside_the_release(benchmark, fixloop_run, *earlier)
    disk = sum(path.stat().st_size for path in (tmp_path / "out").rglob("*")) / 1e6
    note = f"{cost.megabytes:.0f} MB in the largest process, {disk:.0f} MB of disk"
    note += f"; {cold.seconds:.1f} s with an empty cache"
    benchmark.extra_info |= {"target_seconds": before / 2, "note": note}
    assert disk < 200
    assert cost.megabytes < 1000 / 3  # the command and two workers


def test_map(benchmark, fixloop_run, tmp_path):
    """`fixloop run`: a 41 × 41 map for three controllers, 1,000 steps each, with its report."""
    note = f"{fixloop_run(MAP).seconds:.1f} s with an empty cache"
    earlier = "run", MAP, "--out", tmp_path / "earlier", "--overwrite"
    _, before = beside_the_release(benchmark, lambda: fixloop_run(MAP), *earlier)
    benchmark.extra_info |= {"target_seconds": before / 2, "note": note}
    assert len((tmp_path / "out" / "summary.csv").read_bytes().splitlines()) == 1 + 41 * 41 * 3


def test_size(benchmark):
    """`fixloop size exp002`."""
    arguments = "-m", "fixloop", "size", "exp002"
    ours, theirs = (
        json.loads(subprocess.check_output([python, *arguments, "--json"]))
        for python in (sys.executable, release.installed())
    )
    _, before = beside_the_release(benchmark, lambda: cost_of(*arguments), *arguments[2:])
    benchmark.extra_info |= {
        "target_seconds": before / 2 * ours["runs"] / theirs["runs"],
        "note": f"{ours['runs']:,} runs; 0.1.0 takes {before:.1f} s for {theirs['runs']:,}",
    }
    assert ours["status"] == "confirmed"


@pytest.mark.skipif(available_cores() < 2, reason="needs two cores")
def test_two_workers(benchmark, tmp_path):
    """`fixloop.sweep`: that map on two workers, start-up included."""
    seconds = {"1": [], "2": []}

    def sweep(workers):
        command = [sys.executable, "-c", WITHOUT_THE_PAGE, MAP, tmp_path / workers, workers]
        start = time.perf_counter()
        call = float(subprocess.check_output(command))
        seconds[workers].append((time.perf_counter() - start, call))

    benchmark.pedantic(lambda: sweep("2"), setup=lambda: sweep("1"), rounds=ROUNDS)
    whole, call = np.min(seconds["1"], axis=0) / np.min(seconds["2"], axis=0)
    note = f"{whole:.2f}× one worker (target 1.7×); {call:.2f}× for the call without start-up"
    benchmark.extra_info["note"] = note
    summaries = {(tmp_path / it / "summary.csv").read_bytes() for it in seconds}
    assert len(summaries) == 1


def study_of(thing, count, folder):
    if thing == "steps":
        return f"{MODEL}batch = 1\nlearning_rate = 0.01\nsteps = {count}\nlog.every = 1001"
    if thing == "runs":
        return f"{MODEL}batch = 8\nsteps = 300\nseeds = 10\n" + (
            f"sweep.drift.gain = {{ linear = [1, 8], count = {count // 10} }}"
        )
    rows = np.random.default_rng(0).normal(size=(count, 6))
    np.savetxt(folder / "rows.csv", rows, "%.4f", ",", header="a,b,c,d,y,z", comments="")
    data = 'data = { file = "rows.csv", inputs = [0, 1, 2, 3], targets = [4, 5] }'
    return f"{MODEL}log.every = 101\n{data}"


@pytest.mark.parametrize(("thing", "count"), [("steps", 10**7), ("runs", 5000), ("rows", 10**6)])
def test_ten_times_the_job(benchmark, fixloop_run, tmp_path, thing, count):
    """`fixloop run`: {count:,} {thing}."""
    study = tmp_path / "study.toml"
    study.write_text(study_of(thing, count // 10, tmp_path))
    fixloop_run(study)  # compiles
    small = fixloop_run(study)
    study.write_text(study_of(thing, count, tmp_path))
    large = benchmark.pedantic(fixloop_run, (study,), rounds=1)
    benchmark.extra_info["note"] = (
        f"{large.megabytes:.0f} MB; a tenth of it takes {small.seconds:.1f} s "
        f"and {small.megabytes:.0f} MB"
    )
    assert large.megabytes < (500 if thing == "steps" else 10 * small.megabytes)
