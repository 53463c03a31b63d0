"""A training step in fixloop against its peers, on one core."""

import os
import platform
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from benchmarks import peer_cpp
from benchmarks.cases import CASES
from benchmarks.side_by_side import micros_a_step
from firmware.toolchain import require_compiler

AVX2 = "haswell"
RUNS = [(case, "native") for case in CASES]
if platform.machine() == "x86_64":
    RUNS += [(case, AVX2) for case in CASES if case.peers]


def runners(case, processor):
    return ("basic", "plain") if processor == AVX2 else ("basic", "full", *case.peers)


@pytest.fixture(scope="module", autouse=True)
def _compiled_peers(request):
    """Compile on every core, before anything is timed on one."""
    require_compiler()
    chosen = [it.callspec.params for it in request.session.items if it.originalname == "test_step"]
    builds = [
        (it["case"], kind, it["processor"])
        for it in chosen
        for kind in runners(**it)
        if kind in peer_cpp.KINDS
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda build: peer_cpp.compile_peer(*build), builds))


@pytest.fixture(scope="module")
def workers():
    """A process for each processor, as fixloop chooses its own once."""
    spawn = get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as native, ProcessPoolExecutor(1, spawn) as avx2:
        yield {"native": native, AVX2: avx2}


@pytest.mark.parametrize(("case", "processor"), RUNS, ids=str)
def test_step(benchmark, one_core, workers, monkeypatch, case, processor):
    # A worker starts at its first job, and inherits this and the core.
    monkeypatch.setenv("FIXLOOP_CPU", AVX2 if processor == AVX2 else "")
    job = workers[processor].submit(micros_a_step, case, runners(case, processor), processor)
    micros = benchmark.pedantic(job.result, rounds=1)
    benchmark.extra_info.update(case=str(case), processor=processor, goal=case.goal, micros=micros)
