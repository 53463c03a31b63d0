"""A learner's states by group, each as one flat array: θ, the controller's state, and so on."""

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from fixloop.engine.codegen.memory import Indices
from fixloop.engine.executor import Executor
from fixloop.engine.work import storage_of
from fixloop.formats.arrays import Floats
from fixloop.formats.casting import cast_floats
from fixloop.formats.fixed import Format
from fixloop.program.program import Program


class States:
    def __init__(self, executor: Executor) -> None:
        self._executor, self._program = executor, executor.program
        self._groups = _groups_of(executor.program)
        for node, start in _starts(self._program).items():
            executor.view(node)[:] = start
            self._cast((node,))

    def places(self, nodes: Iterable[int]) -> Indices:
        return _places(self._program, nodes)

    def nodes(self, group: str) -> tuple[int, ...]:
        return _members(self._program).get(group, ())

    def __getitem__(self, group: str) -> Floats:
        """A copy. A group that the program lacks is empty."""
        return self._executor.stored[self._groups.get(group, [])] + 0.0

    def __setitem__(self, group: str, values: ArrayLike) -> None:
        """The values are cast, as generated code relies on each state lying on its grid."""
        if group in self._groups:
            self._executor.stored[self._groups[group]] = values
            self._cast(_members(self._program)[group])

    @np.errstate(all="ignore")
    def _cast(self, nodes: tuple[int, ...]) -> None:
        stored = self._executor.stored
        for format, places in _by_format(self._program, self._executor.formats, nodes).items():
            stored[places] = cast_floats(stored[places], format)[0]


@functools.lru_cache(maxsize=16)
def _by_format(
    program: Program, formats: tuple[Format, ...], nodes: tuple[int, ...]
) -> dict[Format, Indices]:
    alike: dict[Format, list[int]] = {}
    for node in nodes:
        alike.setdefault(program.format_of(node, formats), []).append(node)
    return {format: _places(program, members) for format, members in alike.items()}


@functools.lru_cache(maxsize=256)
def _starts(program: Program) -> dict[int, float]:
    """Of the states that do not start at zero."""
    return {it: start for it in program.states if (start := program.nodes[it].options["start"])}


@functools.lru_cache(maxsize=256)
def _members(program: Program) -> dict[str, tuple[int, ...]]:
    members: dict[str, list[int]] = {}
    for node in program.states:
        members.setdefault(program.nodes[node].options["group"], []).append(node)
    members["theta"] = list(program.marks["theta"])
    return {group: tuple(nodes) for group, nodes in members.items()}


@functools.lru_cache(maxsize=256)
def _groups_of(program: Program) -> dict[str, Indices]:
    return {group: _places(program, nodes) for group, nodes in _members(program).items()}


def _places(program: Program, nodes: Iterable[int]) -> Indices:
    slices = storage_of(program).slices
    return np.concatenate([np.arange(slices[node].start, slices[node].stop) for node in nodes])
