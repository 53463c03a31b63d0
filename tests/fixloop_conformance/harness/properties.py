"""Hypothesis properties that follow the active profile and keep a coverage."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from unittest import mock

import hypothesis
import pytest
from hypothesis import HealthCheck, Phase
from hypothesis.internal.conjecture import providers
from hypothesis.strategies import SearchStrategy

from fixloop_conformance.harness import coverage, profiles


def for_all(
    strategy: SearchStrategy | Callable[..., SearchStrategy],
    *,
    examples: int = 50,
    exercised: float = 0.5,
) -> Callable:
    """Like `hypothesis.given`: the test's last parameter takes each example of `strategy`.

    For a parametrized test, `strategy` may be a function from its parameters to a strategy.
    `examples` is for the default profile. The test fails if under the share `exercised` of them
    met its `premise`. The search is set up at each call, so one process can aim the same test at
    many subjects, each with its own profile.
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
                examples,
                name=f"{test.__name__} {[v for v in parameters.values() if isinstance(v, str)]}",
            )
            seen = coverage.current()
            total = seen.examples + seen.vacuous
            coverage.share("premise met", seen.examples, total, at_least=exercised)

        search.__signature__ = inspect.Signature(others)
        return search

    return decorate


def _search(check, strategy, examples, name):
    __tracebackhide__ = True

    # Seeding by name as well keeps tests that share a strategy from sharing their examples.
    @hypothesis.seed(f"{profiles.seed()} {name}")
    @_settings(examples)
    @hypothesis.given(strategy)
    def run(case):
        __tracebackhide__ = True
        try:
            with coverage.example():
                check(case)
        except hypothesis.errors.UnsatisfiedAssumption:
            coverage.current().vacuous += 1
            raise
        except (Exception, pytest.fail.Exception):
            # Hypothesis ends by replaying the smallest failure, so the last one kept is shrunk.
            coverage.current().counterexample = repr(case)
            raise

    run()


def _settings(examples):
    shrink = [Phase.shrink] if profiles.active().shrink else []
    return hypothesis.settings(
        max_examples=profiles.scaled(examples),
        phases=[Phase.generate, *shrink],
        deadline=None,  # a first call may compile
        database=None,
        derandomize=False,
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.data_too_large],
    )


def without_source_constants() -> AbstractContextManager:
    """Let the seed alone decide the examples.

    Hypothesis also draws numbers that it finds in the source of imported modules, so a failure
    seen in a whole run could vanish when its test is run alone. It has no setting for this.
    """
    none_found = getattr(providers, "_local_constants", None)
    return mock.patch.object(  # noqa: PT008  a Mock would record every call
        providers, "_get_local_constants", lambda: none_found, create=True
    )
