"""The pytest plugin: load it with `-p fixloop_conformance.plugin`.

It is no `pytest11` entry point, because pytest would then rewrite the asserts of the whole wheel,
compiled code included.
"""

import json
import os
import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import pytest

from fixloop.errors import InputError
from fixloop_conformance.harness import profiles, tally
from fixloop_conformance.harness.outcomes import Outcome, judge_clauses
from fixloop_conformance.harness.properties import without_source_constants
from fixloop_conformance.harness.subjects import Subject, load_subject

_SUBJECT = pytest.StashKey[Subject]()
_TALLY = pytest.StashKey[tally.Tally]()


def pytest_addoption(parser):
    add = parser.getgroup("fixloop conformance").addoption
    add("--impl", default="builtin", help="subject: builtin, oracle or package.module:factory")
    add("--conform-profile", default="default", choices=list(profiles.PROFILES), help="depth")
    add("--conform-seed", default=0, type=int, help="seed of every property")
    add("--conform-outcomes", type=Path, metavar="FILE", help="save each clause's outcome as JSON")


def pytest_configure(config):
    config.addinivalue_line("markers", "clause(*ids): the clauses of the spec that a test checks")
    config.addinivalue_line("markers", "nightly: too slow for the default run")
    option = config.option
    if ":" in option.impl:
        sys.path.insert(0, os.fspath(config.invocation_params.dir))
    try:
        config.stash[_SUBJECT] = load_subject(option.impl)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    profile = profiles.PROFILES[option.conform_profile]._replace(seed=option.conform_seed)
    session = ExitStack()
    session.enter_context(profiles.using(profile))
    session.enter_context(without_source_constants())
    config.add_cleanup(session.close)
    if not hasattr(config, "workerinput"):  # xdist's workers send their reports to this process
        config.pluginmanager.register(_Ledger(config))


def pytest_report_header(config):
    return _describe(config)


def _describe(config) -> str:
    option = config.option
    return f"subject {option.impl}, profile {option.conform_profile}, seed {option.conform_seed}"


@pytest.fixture(scope="session")
def subject(pytestconfig):
    """The implementation named by --impl."""
    return pytestconfig.stash[_SUBJECT]


def _cited(item) -> list[str]:
    return [id_ for mark in item.iter_markers("clause") for id_ in mark.args]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    __tracebackhide__ = True
    if not _cited(item):
        return (yield)
    with tally.judged(item.stash.setdefault(_TALLY, tally.Tally())):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if _cited(item) and (call.when == "call" or not report.passed):
        # Plain attributes of a report travel with it from an xdist worker.
        report.conformance = Outcome(
            test=item.nodeid.rpartition("fixloop_conformance/")[2],
            status=report.outcome,
            message=_message(call.excinfo.value) if call.excinfo else "",
            clauses=_cited(item),
            nightly=item.get_closest_marker("nightly") is not None,
            tally=asdict(item.stash.get(_TALLY, tally.Tally())),
        )._asdict()
    return report


def _message(error: BaseException) -> str:
    expected = isinstance(error, AssertionError | pytest.fail.Exception | pytest.skip.Exception)
    return str(error) if expected else f"{type(error).__name__}: {error}"


class _Ledger:
    """Gathers the outcomes of a session, and sums them up by clause."""

    def __init__(self, config):
        self.config = config
        self.outcomes: list[Outcome] = []
        self.other_failures: list[dict[str, str]] = []

    def pytest_runtest_logreport(self, report):
        if hasattr(report, "conformance"):
            self.outcomes.append(Outcome(**report.conformance))
        elif report.failed:
            self.other_failures.append({"test": report.nodeid, "message": report.longreprtext})

    def pytest_collectreport(self, report):
        self.pytest_runtest_logreport(report)

    def pytest_sessionfinish(self):
        if path := self.config.option.conform_outcomes:
            found = {"clauses": judge_clauses(self.outcomes), "other_failures": self.other_failures}
            path.write_text(json.dumps(found), encoding="utf-8")

    def pytest_terminal_summary(self, terminalreporter):
        if not self.outcomes:
            return
        judged = judge_clauses(self.outcomes)
        terminalreporter.section(f"conformance: {_describe(self.config)}")
        for entry in judged:
            if entry["status"] == "failed":
                terminalreporter.line(f"{entry['id']} failed: {entry['reason']}", red=True)
        tell = Counter(entry["status"] for entry in judged)
        terminalreporter.line(
            f"clauses: {tell['passed']} passed, {tell['failed']} failed, "
            f"{tell['not_tested']} not tested"
        )
