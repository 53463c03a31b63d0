"""Gathers every test that uses pytest-benchmark's `benchmark` fixture into one report.

The first line of a test's docstring, with its parameters filled in, labels its row. A test may set
`benchmark.extra_info["target_seconds"]`, and `["note"]` for a figure that is not a time.
"""

import os
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from benchmarks import report

RESULTS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--report", type=Path, help="folder for benchmarks.json and benchmarks.md")


@pytest.fixture
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def one_core(one_thread):
    if not hasattr(os, "sched_setaffinity"):
        yield  # pinning only steadies the figures
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.fixture(autouse=True)
def gather(request, benchmark):
    yield
    if benchmark.stats:
        title = (request.function.__doc__ or request.node.name).splitlines()[0].rstrip(".")
        label = title.format(**(benchmark.params or {}))
        result = {"label": label, "seconds": benchmark.stats["min"], **benchmark.extra_info}
        request.config.stash.setdefault(RESULTS, []).append(result)


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    summary = report.summarise(config.stash.get(RESULTS, []))
    terminalreporter.write_line(report.tables(summary))
    if config.getoption("report", None) and exitstatus == pytest.ExitCode.OK:
        report.write(summary, config.getoption("report"))
