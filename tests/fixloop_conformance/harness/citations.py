"""Every test of the suite with the clauses it cites, whatever pytest was asked to collect."""

import inspect
import itertools
import pkgutil
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import pytest

import fixloop_conformance
from fixloop_conformance.harness import tally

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
        with tally.judged(tally.Tally()):
            self.function(subject=subject, **self.parameters)


@cache
def citations() -> tuple[Citation, ...]:
    found = pkgutil.walk_packages(fixloop_conformance.__path__, "fixloop_conformance.")
    modules = (import_module(it.name) for it in found if ".test_" in it.name)
    return tuple(
        citation
        for module in modules
        for name, function in vars(module).items()
        if name.startswith("test") and callable(function)
        for citation in _expand(function, _marks(module) + _marks(function))
    )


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
