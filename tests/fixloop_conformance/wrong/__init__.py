"""Named wrong implementations, which prove that the suite can fail.

Each replaces one function of the oracle while the subject is being called. The tests' own calls of
the oracle stay right. Modules here are found by themselves.
"""

import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import NamedTuple

import pytest

from fixloop_conformance.harness import profiles
from fixloop_conformance.harness.citations import citations
from fixloop_conformance.harness.subjects import Subject, adapters, oracle


class Wrong(NamedTuple):
    name: str
    target: str
    caught_by: str
    replacement: Callable

    def subject(self) -> Subject:
        list(adapters("Oracle"))  # imports every adapter, so that their references can be found
        right = pkgutil.resolve_name(f"fixloop_oracle.{self.target}")

        def override(*arguments, **keywords):
            return self.replacement(right, *arguments, **keywords)

        setters = list(_references(right))
        return Subject(self.name, oracle(), partial(_swapped, setters, right, override))

    def catch(self) -> str | None:
        """The first failed assertion among the tests of `caught_by`. A crash is not a catch."""
        subject = self.subject()
        tests = [test for test in citations() if self.caught_by in test.clauses and test.can_catch]
        with profiles.using(profiles.active()._replace(shrink=False, strict=False)):
            for test in tests:
                try:
                    test.run(subject)
                except (AssertionError, pytest.fail.Exception) as failure:
                    return f"{test.name}: {failure}"
                except pytest.skip.Exception:
                    continue
        return None


_catalogue: list[Wrong] = []


def wrong(target: str, *, caught_by: str) -> Callable:
    """Enter `replacement(right, *arguments)` for the oracle's `module:function` or method."""

    def enter(replacement):
        _catalogue.append(Wrong(replacement.__name__, target, caught_by, replacement))
        return replacement

    return enter


def catalogue() -> list[Wrong]:
    for found in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{found.name}")
    return sorted(_catalogue, key=lambda entry: entry.name)


def _references(function: Callable) -> Iterator[Callable]:
    """A setter for each module, class or table that holds `function`."""
    homes = ("fixloop_oracle", "fixloop_conformance.capabilities")
    modules = [module for name, module in sys.modules.items() if name.startswith(homes)]
    members = [member for module in modules for member in vars(module).values()]
    for owner in modules + [member for member in members if isinstance(member, type)]:
        yield from (partial(setattr, owner, k) for k, v in vars(owner).items() if v is function)
    for table in (member for member in members if isinstance(member, dict)):
        yield from (partial(table.__setitem__, k) for k, v in table.items() if v is function)


@contextmanager
def _swapped(setters: list[Callable], right: Callable, override: Callable) -> Iterator[None]:
    for put in setters:
        put(override)
    try:
        yield
    finally:
        for put in setters:
            put(right)
