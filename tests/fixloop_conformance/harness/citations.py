"""Every test of the suite with the clauses it cites, whatever pytest was asked to collect."""

import inspect
import itertools
import pkgutil
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import pytest

from fixloop_conformance.harness import coverage
from fixloop_conformance.harness.clauses import GROUPS

_PARAMETER_SET = type(pytest.param())


class Citation(NamedTuple):
    """One test with one choice of its parameters: what pytest calls an item."""

    function: Callable
    parameters: dict[str, Any]
    clauses: tuple[str, ...]
    nightly: bool

    @property
    def name(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}"

    @property
    def can_catch(self) -> bool:
        """Whether it is in the default run, and `run` can give it all that it takes."""
        takes = set(inspect.signature(self.function).parameters)
        return not self.nightly and takes == {"subject", *self.parameters}

    def run(self, subject: object) -> None:
        """Run the test here and now, without pytest."""
        with coverage.judged(coverage.Coverage()):
            self.function(subject=subject, **self.parameters)


@cache
def citations(groups: tuple[str, ...] = GROUPS) -> tuple[Citation, ...]:
    modules = (module for group in groups for module in _test_modules(group))
    return tuple(
        citation
        for module in modules
        for name, function in vars(module).items()
        if name.startswith("test") and callable(function)
        for citation in _expand(function, _marks(module) + _marks(function))
    )


def _test_modules(group: str) -> Iterator[ModuleType]:
    package = import_module(f"fixloop_conformance.{group}")
    for found in pkgutil.iter_modules(package.__path__):
        if found.name.startswith("test_"):
            yield import_module(f"{package.__name__}.{found.name}")


def _marks(owner: object) -> list:
    marks = getattr(owner, "pytestmark", [])
    return marks if isinstance(marks, list) else [marks]


def _expand(function: Callable, marks: list) -> Iterator[Citation]:
    axes = [_choices(*mark.args[:2]) for mark in marks if mark.name == "parametrize"]
    for choice in itertools.product(*axes):
        parameters = {name: value for values, _ in choice for name, value in values.items()}
        every_mark = marks + [mark for _, own_marks in choice for mark in own_marks]
        cited = tuple(id_ for mark in every_mark if mark.name == "clause" for id_ in mark.args)
        nightly = any(mark.name == "nightly" for mark in every_mark)
        yield Citation(function, parameters, cited, nightly)


def _choices(names, rows) -> Iterator[tuple[dict[str, Any], list]]:
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    for row in rows:
        if not isinstance(row, _PARAMETER_SET):
            row = pytest.param(*row) if len(names) > 1 else pytest.param(row)
        yield dict(zip(names, row.values, strict=True)), list(row.marks)
