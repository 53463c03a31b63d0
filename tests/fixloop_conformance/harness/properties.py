"""Hypothesis properties that follow the active profile and record what they covered.

Examples are drawn from seeded bytes through `fuzz_one_input`, and a failure is then shrunk as
usual. Hypothesis's own generator also draws constants from the source of whatever has been
imported, so with it a failure in a whole run could vanish when its test is run alone.
"""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from random import Random

import hypothesis
import pytest
from hypothesis import HealthCheck, Phase
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.strategies import SearchStrategy

from fixloop_conformance.harness import coverage, profiles

_FAILURES = (Exception, pytest.fail.Exception)
_BYTES_AN_EXAMPLE = 1 << 15
_DRAWS_AN_EXAMPLE = 10  # at most, as a draw may be filtered out or repeat an earlier one

# One fault fails many tests, and each of them shrinks. So shrinking ends after this many tries in a
# row that gain nothing, and sooner once the counterexample is short.
SHORT_ENOUGH = 240  # characters
_PATIENCE = 1000
_PATIENCE_WHEN_SHORT = 60


def for_all(
    strategy: SearchStrategy | Callable[..., SearchStrategy],
    *,
    examples: int = 50,
    exercised: float = 0.5,
) -> Callable:
    """Like `hypothesis.given`: the test's last parameter takes each example of `strategy`.

    For a parametrized test, `strategy` may be a function from its parameters to a strategy.
    `examples` is for the default profile. The test fails if under the share `exercised` of them
    met its `premise`. An example's `repr` is its counterexample, and must tell it from others.
    """

    def decorate(test):
        *others, drawn = inspect.signature(test).parameters.values()

        @wraps(test)
        def search(**arguments):
            __tracebackhide__ = True
            parameters = {name: v for name, v in arguments.items() if name != "subject"}
            _search(
                lambda case: test(**arguments, **{drawn.name: case}),
                strategy if isinstance(strategy, SearchStrategy) else strategy(**parameters),
                profiles.scaled(examples),
                name=f"{test.__name__} {[v for v in parameters.values() if isinstance(v, str)]}",
            )
            seen = coverage.current()
            total = seen.examples + seen.vacuous
            coverage.share("premise met", seen.examples, total, at_least=exercised)

        search.__signature__ = inspect.Signature(others)
        return search

    return decorate


class _EnoughShrinking(BaseException):
    """Passes through Hypothesis, which has no setting for when to stop."""


class _Tries:
    """Checks each distinct example once, and keeps the failure with the shortest example."""

    def __init__(self, check: Callable):
        self._check = check
        self.passed = {}  # keeps the examples alive, so that a repr with an address stays unique
        self.failure: BaseException | None = None
        self._shortest, self._patience = "", math.inf

    def run(self, case) -> None:
        __tracebackhide__ = True
        self._patience -= 1
        if self._patience < 0:
            raise _EnoughShrinking
        if (text := repr(case)) in self.passed:
            return
        try:
            with coverage.example():
                self._check(case)
        except hypothesis.errors.UnsatisfiedAssumption:
            coverage.current().vacuous += 1
            raise
        except _FAILURES as failure:
            self._note(failure, text)
            raise
        self.passed[text] = case

    def _note(self, failure: BaseException, text: str) -> None:
        if self.failure is not None and type(failure) is not type(self.failure):
            return  # shrinking has strayed to another fault
        if self.failure is None or len(text) < len(self._shortest):
            self._patience = _PATIENCE if len(text) > SHORT_ENOUGH else _PATIENCE_WHEN_SHORT
        if self.failure is None or len(text) <= len(self._shortest):
            self.failure = failure
            self._shortest = coverage.current().counterexample = text


def _search(check: Callable, strategy: SearchStrategy, examples: int, name: str) -> None:
    __tracebackhide__ = True
    # Seeding by name as well keeps tests that share a strategy from sharing their examples.
    seed, tries = f"{profiles.seed()} {name}", _Tries(check)

    @_shrinking_settings()
    @hypothesis.seed(seed)
    @hypothesis.given(strategy)
    def run(case):
        __tracebackhide__ = True
        tries.run(case)

    source = Random(seed)
    try:
        for _ in range(examples * _DRAWS_AN_EXAMPLE):
            if len(tries.passed) < examples:
                run.hypothesis.fuzz_one_input(source.randbytes(_BYTES_AN_EXAMPLE))
    except _FAILURES:
        if tries.failure is None:
            raise  # the strategy itself is broken
    if tries.failure is not None:
        if profiles.active().shrink:
            with suppress(_EnoughShrinking, *_FAILURES):
                run()  # finds the failure in its database, and shrinks it
        tries.failure.add_note(f"example: {coverage.current().counterexample}")
        raise tries.failure


def _shrinking_settings() -> hypothesis.settings:
    return hypothesis.settings(
        phases=[Phase.reuse, Phase.shrink],
        database=InMemoryExampleDatabase(),
        deadline=None,  # a first call may compile
        derandomize=False,
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
