"""Which instructions share a loop, and in which order the loops run.

Instructions of one shape that read each other element by element are fused, so that the values
between them stay in registers. A state is overwritten in place, after all that reads it.
"""

import functools
import heapq
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fixloop.engine.codegen.instructions import (
    INEXACT,
    QUANTISING,
    REDUCTIONS,
    SOURCES,
    Lowered,
    Operand,
)
from fixloop.program.primitives import SCALAR, Shape

ONCE, EVERY_STEP, ON_REQUEST = range(3)
_ALONE = ("mac", "row_maximum", "singular_value")
_MOST_SIBLINGS = 48  # instructions in a loop that was joined only to save a pass over memory


class Stage(NamedTuple):
    members: tuple[int, ...]
    shape: Shape
    when: int


@functools.lru_cache(maxsize=256)
def stages_of(lowered: Lowered) -> list[Stage]:
    fusing = _Fusing(lowered)
    for producer, consumer in reversed(fusing.fusable):
        fusing.join(producer, consumer)
    fusing.join_siblings()
    return sorted(fusing.in_order(), key=lambda stage: stage.when)


def reads_in_step(lowered: Lowered, at: int, place: int) -> bool:
    """Whether an instruction reads that operand at the very element that it is working on."""
    it = lowered.instructions[at]
    operand: Operand = it.operands[place]
    whole = it.op in _ALONE or (it.op in ("take", "lookup", "sum") and place == 0)
    same = lowered.instructions[operand.at].shape == lowered.loop_shape(at)
    return same and not whole and not operand.transposed


def _parts_modes(lowered: Lowered, at: int, operand: Operand) -> bool:
    """A cast of float arithmetic gets a loop of its own, which can then round down."""
    rounds_to_nearest = lowered.instructions[operand.at].op in ("narrow", "function")
    return rounds_to_nearest and lowered.instructions[at].op == "round"


class _Fusing:
    def __init__(self, lowered: Lowered) -> None:
        self._lowered = lowered
        instructions = lowered.instructions
        self._members = {at: [at] for at, it in enumerate(instructions) if it.op not in SOURCES}
        self._group = {at: at for at in self._members}
        self._after: dict[int, set[int]] = {at: set() for at in self._members}
        self._before: dict[int, set[int]] = {at: set() for at in self._members}
        self._apart: dict[int, set[int]] = {at: set() for at in self._members}
        self.fusable: list[tuple[int, int]] = []
        for earlier, later, fusable in self._edges():
            self._after[earlier].add(later)
            self._before[later].add(earlier)
            if fusable:
                self.fusable.append((earlier, later))
            else:
                self._apart[earlier].add(later)
                self._apart[later].add(earlier)

    def _edges(self) -> Iterator[tuple[int, int, bool]]:
        lowered, instructions = self._lowered, self._lowered.instructions
        stores = {it.operands[0].at: at for at, it in enumerate(instructions) if it.op == "store"}
        for at, it in enumerate(instructions):
            for place, operand in enumerate(it.operands):
                in_step = reads_in_step(lowered, at, place)
                if operand.at in self._members:
                    ready = instructions[operand.at].op not in (*REDUCTIONS, *_ALONE)
                    yield (
                        operand.at,
                        at,
                        in_step and ready and not _parts_modes(lowered, at, operand),
                    )
                elif stores.get(operand.at, at) != at:
                    # A sum may read its terms again, after its loop.
                    yield at, stores[operand.at], in_step and it.op != "sum"

    def _kind(self, at: int) -> tuple[Shape, int]:
        lowered = self._lowered
        when = ON_REQUEST if at in lowered.on_request else EVERY_STEP
        return lowered.loop_shape(at), ONCE if at in lowered.invariant else when

    def _loops(self, at: int) -> bool:
        return self._kind(at)[0] != SCALAR and self._lowered.instructions[at].op not in _ALONE

    def join(self, first: int, second: int) -> bool:
        """Put two instructions in one loop, unless something must run between them."""
        one, other = self._group[first], self._group[second]
        if one == other or self._kind(first) != self._kind(second) or not self._loops(first):
            return False
        if other in self._apart[one] or self._detour(one, other) or self._detour(other, one):
            return False
        for at in self._members[other]:
            self._group[at] = one
        self._members[one] += self._members.pop(other)
        sides = (self._after, self._before), (self._before, self._after), (self._apart, self._apart)
        for edges, reverse in sides:
            for neighbour in edges.pop(other):
                edges[one].add(neighbour)
                if neighbour in reverse:
                    reverse[neighbour].discard(other)
                    reverse[neighbour].add(one)
        for edges in (self._after, self._before):
            edges[one] -= {one, other}
        return True

    def _detour(self, start: int, end: int) -> bool:
        """Whether a path leads from one loop to the other through a third."""
        if start in self._after[end] or not self._before[end] - {start}:
            return False
        pending = list(self._after[start] - {end})
        seen = set(pending)
        while pending:
            following = self._after[pending.pop()]
            if end in following:
                return True
            pending += following - seen
            seen |= following
        return False

    def join_siblings(self) -> None:
        """Loops that read the same tensor go through it together."""
        readers = defaultdict(list)
        for at in self._group:
            for place, operand in enumerate(self._lowered.instructions[at].operands):
                if reads_in_step(self._lowered, at, place) and self._loops(at):
                    readers[self._group.get(operand.at, operand.at)].append(at)
        for group in readers.values():
            for number, at in enumerate(group):
                for other in group[max(number - _MOST_SIBLINGS, 0) : number]:
                    size = sum(len(self._members[self._group[it]]) for it in (at, other))
                    if size <= _MOST_SIBLINGS:
                        self.join(other, at)

    def in_order(self) -> Iterator[Stage]:
        """Float scalars wait and then go together, so that the rounding mode seldom changes."""
        waiting = {group: len(self._before[group]) for group in self._members}
        ready: dict[bool | None, list[tuple[int, int]]] = {False: [], True: [], None: []}
        floating, freed = False, [group for group, count in waiting.items() if not count]
        while True:
            for group in freed:
                heapq.heappush(ready[self._turn(group, floating)], (self._rank(group), group))
            floating ^= not (ready[floating] or ready[None])
            if not (queue := ready[floating] or ready[None]):
                return
            _, group = heapq.heappop(queue)
            yield Stage(tuple(sorted(self._members[group])), *self._kind(group))
            for later in self._after[group]:
                waiting[later] -= 1
            freed = [later for later in self._after[group] if not waiting[later]]

    def _rank(self, group: int) -> int:
        """Data that are rounded to binary32 go first, so that x and y share one change of mode."""
        instructions = self._lowered.instructions
        it = instructions[first := min(self._members[group])]
        return -1 if it.op == "narrow" and instructions[it.operands[0].at].op == "rows" else first

    def _turn(self, group: int, floating: bool) -> bool | None:
        """Whether it goes with the float scalars. A scalar that rounds nothing goes at once.

        None is for one that is exact if the words are short: it ends a turn, and may prolong it.
        """
        it = self._lowered.instructions[group]
        if self._kind(group)[0] != SCALAR or (it.op in QUANTISING and not it.floating):
            return False
        if floating or not (it.floating and it.op in INEXACT):
            return floating
        return None if group in self._lowered.made_of_fixed else True
