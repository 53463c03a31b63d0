"""A training step in fixloop against its two peers, on one core."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fixloop
from benchmarks import peer_apytypes, peer_cpp
from benchmarks.cases import CASES
from firmware.toolchain import require_compiler

APYTYPES_STEPS = 3000  # enough for a steady figure, where a step takes tens of µs


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def compiled_peers(request):
    """Compile on every core, before anything is timed on one."""
    require_compiler()
    items = [item for item in request.session.items if item.originalname == "test_ap_fixed"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(peer_cpp.compile_peer, [item.callspec.params["case"] for item in items]))


def train(case, steps, log="basic"):
    x, y, theta = case.data()
    return lambda: fixloop.train(x, y, theta=theta, steps=steps, log=log, **case.settings)


def time_steps(benchmark, call, rounds, **row):
    benchmark.group = row["case"]
    benchmark.extra_info.update(row)
    return benchmark.pedantic(call, rounds=rounds)


def test_ap_fixed(benchmark, compiled_peers, one_core, case):
    peer, steps = peer_cpp.prepare(case), case.steps
    theta = time_steps(
        benchmark, lambda: peer(steps), 2, case=str(case), runner="ap_fixed", steps=steps
    )
    np.testing.assert_array_equal(theta, train(case, steps)().theta)


def test_apytypes(benchmark, one_core, case):
    peer, steps = peer_apytypes.prepare(case), min(case.steps, APYTYPES_STEPS)
    theta = time_steps(
        benchmark, lambda: peer(steps), 2, case=str(case), runner="apytypes", steps=steps
    )
    if case.formats != "saturating":
        np.testing.assert_array_equal(theta, train(case, steps)().theta)


@pytest.mark.parametrize("log", ["basic", "full"])
def test_fixloop(benchmark, one_core, case, log):
    call = train(case, case.steps, log)
    call()  # compiles the engine, or loads it
    row = {"case": str(case), "runner": log, "steps": case.steps, "target": case.target(log)}
    run = time_steps(benchmark, call, 7, **row)
    assert run.steps == case.steps
    if case.formats == "saturating":
        assert np.sum(run.overflows["accumulator"]) > case.steps * case.batch
