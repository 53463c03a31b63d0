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
from fixloop.program.program import Program


class States:
    def __init__(self, executor: Executor) -> None:
        self._executor, self._program = executor, executor.program
        self._groups = _groups_of(executor.program)
        for node in self._program.states:
            if start := self._program.nodes[node].options["start"]:
                self._cast_into(node, np.array([start]))

    def places(self, nodes: Iterable[int]) -> Indices:
        return _places(self._program, nodes)

    def __getitem__(self, group: str) -> Floats:
        """A copy. A group that the program lacks is empty."""
        return self._executor.stored[self._groups.get(group, [])] + 0.0

    def __setitem__(self, group: str, values: ArrayLike) -> None:
        """The values are cast, as generated code relies on each state lying on its grid."""
        if group in self._groups:
            self._executor.stored[self._groups[group]] = values
            for node in _members(self._program)[group]:
                self._cast_into(node, self._executor.view(node))

    @np.errstate(all="ignore")
    def _cast_into(self, node: int, values: Floats) -> None:
        format = self._program.format_of(node, self._executor.formats)
        self._executor.view(node)[:] = cast_floats(values, format)[0]


@functools.lru_cache(maxsize=256)
def _members(program: Program) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for node in program.states:
        members.setdefault(program.nodes[node].options["group"], []).append(node)
    return members | {"theta": list(program.marks["theta"])}


@functools.lru_cache(maxsize=256)
def _groups_of(program: Program) -> dict[str, Indices]:
    return {group: _places(program, nodes) for group, nodes in _members(program).items()}


def _places(program: Program, nodes: Iterable[int]) -> Indices:
    slices = storage_of(program).slices
    return np.concatenate([np.arange(slices[node].start, slices[node].stop) for node in nodes])
