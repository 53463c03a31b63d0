"""Which changes can alter the first value that differs. The search replays no others.

A change explains a trace only if it keeps every earlier value. So it must act between the traced
values that agree and the one that does not, which in a full trace leaves one or two casts.
"""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.firmware.job import Cell, Job, theta_parts
from fixloop.firmware.replay import Difference, engine_for, run_until
from fixloop.firmware.stand_ins import source_of
from fixloop.firmware.trace import NO_NODE, Series, Trace
from fixloop.formats.fixed import Format
from fixloop.program.primitives import CASTING
from fixloop.program.program import Counted, Place, Program

_STEPS_TOLD_APART = 3  # before these, every traced value is taken to be open


class _Stretch(NamedTuple):
    """The nodes of one step that lead to the difference."""

    roots: list[int]
    nodes: list[int]
    settled: dict[int, Place]  # the nodes whose values the trace confirms
    from_the_start: bool  # whether its states may still hold their starting values


class Reach:
    def __init__(self, job: Job, trace: Trace, first: Difference) -> None:
        self._job, self._trace, self._first = job, trace, first
        steps = range(first.step, max(first.step - _STEPS_TOLD_APART, -1), -1)
        self._settled = {step: list(self._settled_places(step)) for step in steps}
        self._outline = self._outline_of(job.loop)
        self._cells = cells_of(job.loop.program, self._casts())

    def differs_in(self, loop: Loop) -> bool:
        """Whether that loop works out the value in another way."""
        return self._outline_of(loop) != self._outline

    def shows(self, cell: Cell, old: Format, new: Format) -> bool:
        """Whether this change of one format can alter the value."""
        if cell not in self._cells or old == new:
            return False
        same_grid = (old.lsb, old.rounding) == (new.lsb, new.rounding)
        only_widens = same_grid and new.lowest <= old.lowest and old.highest <= new.highest
        return not only_widens or cell in self._tight_cells

    def _settled_places(self, step: int) -> Iterator[Place]:
        earlier = self._trace.series[: self._first.series if step == self._first.step else None]
        return (it.place for it in earlier if _settles(it, step, self._job.loop))

    def _stretches(self, loop: Loop) -> Iterator[_Stretch]:
        """From the difference backward in time."""
        program, roots = loop.program, self._roots(loop)
        for step, places in self._settled.items():
            settled = {program.by_place[it].node: it for it in places if it in program.by_place}
            nodes = _needed(program, roots, settled)
            yield _Stretch(roots, nodes, settled, step == 0)
            roots = [program.nodes[at].options["next"] for at in nodes if at in program.states]
        if 0 not in self._settled:
            yield _Stretch(roots, program.needed_by(roots), {}, True)

    def _roots(self, loop: Loop) -> list[int]:
        node = source_of(loop, self._trace.series[self._first.series].place).entry.node
        stopped = self._first.expected is None
        return list(range(len(loop.program.nodes))) if node == NO_NODE or stopped else [node]

    def _casts(self) -> Iterator[int]:
        nodes = self._job.loop.program.nodes
        for stretch in self._stretches(self._job.loop):
            yield from (
                it for it in stretch.nodes if stretch.from_the_start or nodes[it].op != "state"
            )

    def _outline_of(self, loop: Loop) -> list[Any]:
        """The stretches with their formats and settings, and without the numbers of nodes."""
        numbers = loop.controller.as_inputs | loop.numbers
        formats, outline = loop.formats, list[Any]()
        for roots, nodes, settled, _ in self._stretches(loop):
            names: dict[int, Any] = settled | {at: number for number, at in enumerate(nodes)}
            outline.append([names[at] for at in roots])
            for op, operands, shape, options in (loop.program.nodes[at] for at in nodes):
                word = formats[options["word"]] if "word" in options else None
                plain = {**options, "word": word, "next": names.get(options.get("next", -1))}
                setting = numbers.get(options["name"]) if op == "input" else None
                outline.append((op, [names[at] for at in operands], shape, plain, setting))
        return outline

    @functools.cached_property
    def _tight_cells(self) -> set[Cell]:
        """Those whose range matters up to the difference."""
        job, program = self._job, self._job.loop.program
        learner = engine_for(job.with_program(counting_all(program)))
        run_until(job, learner, self._first.step + 1)
        if learner.stopped:
            return self._cells
        tight = [at for at in _casting(program) if any(learner.overflows.get(str(at), ()))]
        parts = zip(program.marks["theta"], theta_parts(job.loop, job.theta), strict=True)
        tight += (
            at
            for at, (part, to) in parts
            if not to.lowest <= part.min() <= part.max() <= to.highest
        )
        tight += (at for at in program.states if program.nodes[at].options["start"])
        cells = cells_of(program, tight)
        # The width also decides how a negative word is printed.
        return self._cells if self._trace.series[self._first.series].notation == "hex" else cells


def cells_of(program: Program, nodes: Iterable[int]) -> set[Cell]:
    """The cells that give these nodes their formats."""
    options = (program.nodes[at].options for at in nodes)
    words = (program.words[it["word"]] for it in options if "word" in it)
    return {(word.layer, word.role) for word in words if word.role in program.roles.names}


@functools.lru_cache(maxsize=64)
def counting_all(program: Program) -> Program:
    """With a counter for every cast, named by its node."""
    counted = tuple(Counted(at, str(at), 0) for at in _casting(program))
    return replace(program, counted=counted, counters=tuple(it.counter for it in counted))


def _casting(program: Program) -> list[int]:
    return [at for at, node in enumerate(program.nodes) if node.op in CASTING]


def _settles(series: Series, step: int, loop: Loop) -> bool:
    """Whether a run that agrees with the series at this step must have the same values there."""
    rows = series.rows_within(step, step)
    if series.tolerance is not None or rows.start == rows.stop:
        return False
    if series.notation == "real":
        return True
    # The codes of zero and of the rails stay the same when the binary point moves.
    format = source_of(loop, series.place).entry.format
    values = series.real_values(rows.start, format)
    return bool(np.any((values != 0) & (format.lowest < values) & (values < format.highest)))


def _needed(program: Program, roots: list[int], settled: dict[int, Place]) -> list[int]:
    needed, pending = set(), list(roots)
    while pending:
        if (at := pending.pop()) not in needed and at not in settled:
            needed.add(at)
            pending += program.nodes[at].operands
    return sorted(needed)
