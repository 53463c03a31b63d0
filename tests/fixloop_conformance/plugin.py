"""The pytest plugin: load it with `-p fixloop_conformance.plugin`.

It is no `pytest11` entry point, because pytest would then rewrite the asserts of the whole wheel,
compiled code included.
"""

import gc
import os
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import pytest

from fixloop_conformance.harness import coverage, profiles
from fixloop_conformance.harness.clauses import GROUPS, chosen_clauses, groups_holding
from fixloop_conformance.harness.ledger import Ledger
from fixloop_conformance.harness.statuses import ResultOfTest
from fixloop_conformance.harness.subjects import Subject, load_subject

_SUBJECT = pytest.StashKey[Subject]()
_CHOSEN = pytest.StashKey[set[str]]()
_GROUPS = pytest.StashKey[tuple[str, ...]]()
_COVERAGE = pytest.StashKey[coverage.Coverage]()


def pytest_addoption(parser):
    add = parser.getgroup("fixloop conformance").addoption
    add("--impl", default="builtin", help="subject: builtin, oracle or package.module:factory")
    add("--conform-profile", default="default", choices=list(profiles.PROFILES), help="depth")
    add("--conform-seed", default=0, type=int, help="seed of every property")
    add("--clause", action="append", default=[], metavar="ID", help="only this clause or topic")
    add("--conform-group", action="append", default=[], choices=GROUPS, help="only this group")
    add("--conform-outcomes", type=Path, metavar="FILE", help="save each clause's outcome as JSON")


def pytest_configure(config):
    config.addinivalue_line("markers", "clause(*ids): the clauses of the spec that a test checks")
    config.addinivalue_line("markers", "nightly: too slow for the default run")
    option = config.option
    if ":" in option.impl:
        sys.path.insert(0, os.fspath(config.invocation_params.dir))
    config.stash[_CHOSEN] = chosen_clauses(option.clause)
    config.stash[_SUBJECT] = load_subject(option.impl)
    config.stash[_GROUPS] = _groups(config)
    profile = profiles.PROFILES[option.conform_profile]._replace(seed=option.conform_seed)
    session = ExitStack()
    session.enter_context(profiles.using(profile))
    config.add_cleanup(session.close)
    if not hasattr(config, "workerinput"):  # xdist's workers send their reports to this process
        ledger = Ledger(_describe(config), config.stash[_GROUPS], option.conform_outcomes)
        config.pluginmanager.register(ledger)


def _groups(config) -> tuple[str, ...]:
    """The groups asked for, or else those that the subject serves; and those of chosen clauses."""
    wanted = set(config.option.conform_group) or config.stash[_SUBJECT].groups()
    wanted |= groups_holding(config.stash[_CHOSEN])
    return tuple(group for group in GROUPS if group in wanted)


def pytest_ignore_collect(collection_path, config):
    left_out = set(GROUPS) - set(config.stash[_GROUPS])
    is_a_group = collection_path.parent.resolve() == Path(__file__).parent.resolve()
    return (is_a_group and collection_path.name in left_out) or None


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


def pytest_collection_modifyitems(config, items):
    if chosen := config.stash[_CHOSEN]:
        config.hook.pytest_deselected(items=[it for it in items if chosen.isdisjoint(_cited(it))])
        items[:] = [item for item in items if not chosen.isdisjoint(_cited(item))]


def pytest_collection_finish():
    """The garbage collector would otherwise walk thousands of collected tests, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    __tracebackhide__ = True
    if not _cited(item):
        return (yield)
    owed = item.config.option.impl == "builtin"
    with coverage.judged(item.stash.setdefault(_COVERAGE, coverage.Coverage()), owed):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if _cited(item) and (call.when == "call" or not report.passed):
        # Plain attributes of a report travel with it from an xdist worker.
        report.conformance = ResultOfTest(
            test=f"{item.path.name}::{item.name}",
            status=report.outcome,
            message=_message(call.excinfo.value) if call.excinfo else "",
            clauses=_cited(item),
            nightly=item.get_closest_marker("nightly") is not None,
            coverage=asdict(item.stash.get(_COVERAGE, coverage.Coverage())),
        )._asdict()
    return report


def _message(error: BaseException) -> str:
    expected = isinstance(error, AssertionError | pytest.fail.Exception | pytest.skip.Exception)
    return str(error).strip() if expected else f"{type(error).__name__}: {error}"
