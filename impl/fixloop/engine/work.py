"""What both evaluators are handed: some steps to take, and the values kept between steps."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fixloop.formats.arrays import Floats
from fixloop.program.program import Program


class Ranked(NamedTuple):
    """Asks for the value at each of these ranks among some nodes' elements, and for the next."""

    nodes: tuple[int, ...]
    ranks: tuple[int, ...]


class Recording(NamedTuple):
    """Asks for a row for each recorded step: these nodes, each slot's overflows, and `ranked`."""

    nodes: tuple[int, ...]
    every: int  # the steps whose number is a multiple of this are recorded
    rows: Floats
    shuffled: int = 0  # how many of the last nodes may have their elements in any order
    ranked: tuple[Ranked, ...] = ()

    def write_first_row(self, value_of: Callable[[int], Floats], overflows: ArrayLike) -> None:
        parts = [*(value_of(node).ravel() for node in self.nodes), np.ravel(overflows)]
        for nodes, ranks in self.ranked:
            ordered = np.sort(np.concatenate([value_of(node).ravel() for node in nodes]))
            parts += (ordered[rank : rank + 2] for rank in ranks)
        self.rows[0] = np.concatenate(parts) + 0.0  # which turns −0 into 0


class Work(NamedTuple):
    """Steps that take the rows of x and y from `first_row` on, going round."""

    x: Floats
    y: Floats
    first_row: int
    first_step: int
    steps: int
    seed: int = 0
    recording: Recording | None = None
    outputs: Floats | None = None  # receives the program's output, a row for each step

    def after(self, steps: int, batch: int) -> "Work":
        """What is left."""
        x, y, row, step, left, seed, recording, outputs = self
        if recording:
            written = multiples_among(step, steps, recording.every)
            recording = recording._replace(rows=recording.rows[written:])
        row, outputs = (row + steps * batch) % len(x), None if outputs is None else outputs[steps:]
        return Work(x, y, row, step + steps, left - steps, seed, recording, outputs)

    def first(self, steps: int) -> "Work":
        """No more than this many steps."""
        return self if steps >= self.steps else self._replace(steps=steps)


def multiples_among(first: int, count: int, every: int) -> int:
    return len(range(-first % every, count, every))


class Storage(NamedTuple):
    """A program's states and settings, laid end to end in one array."""

    slices: dict[int, slice]
    size: int
    batch: int


@functools.lru_cache(maxsize=256)
def storage_of(program: Program) -> Storage:
    slices, size = {}, 0
    for node in (*program.states, *program.settings.values()):
        slices[node] = slice(size, size := size + size_of(program, node))
    rows = (
        it.shape[0] for it in program.nodes if it.op == "input" and it.options["name"] in ("x", "y")
    )
    return Storage(slices, size, next(rows, 1))


def size_of(program: Program, node: int) -> int:
    rows, columns = program.nodes[node].shape
    return rows * columns


@functools.lru_cache(maxsize=1024)
def record_width(program: Program, nodes: tuple[int, ...]) -> int:
    return sum(size_of(program, node) for node in nodes) + len(program.slots)
