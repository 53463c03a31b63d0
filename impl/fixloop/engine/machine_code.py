"""A program in its formats as compiled code: its kernels, and calling them."""

import ctypes
import functools
from collections.abc import Hashable, Set
from typing import NamedTuple

import numpy as np

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.frame import number_places
from fixloop.engine.codegen.instructions import Lowered, Operand
from fixloop.engine.codegen.kernel import RUN, Call, kernel_text
from fixloop.engine.codegen.memory import Indices, Layout
from fixloop.engine.codegen.numbers import Numbers, numbers_of
from fixloop.engine.codegen.plan import Plan
from fixloop.engine.codegen.proofs import Proof
from fixloop.engine.codegen.routes import Style
from fixloop.engine.ranking import Ranker
from fixloop.engine.work import Ranked, Work, size_of, storage_of
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.program.program import Program


class Kernel:
    """Code for one set of routes, with the numbers of one set of formats."""

    def __init__(self, lowered: Lowered, formats: tuple[Format, ...], style: Style) -> None:
        self.plan = Plan(lowered, formats, style)
        self.style, self.compilable = style, self.plan.analysis.compilable
        self.name = compiling.function_name(self.plan.key)

    @property
    def layout(self) -> Layout:
        return self.plan.layout

    @functools.cached_property
    def proof(self) -> Proof:
        return Proof(self.plan.analysis, self.plan.limits)

    def build(self) -> None:
        compiling.build(self.name, lambda: kernel_text(self.plan, self.name), self.plan.thorough)

    def expects(self, stored: Floats, places: "Places") -> bool:
        """Whether each float state is as exact as a step leaves it. A user may have set it."""
        for at, known in self.plan.analysis.exact_states.items():
            values = stored[places.slices[at]]
            if not abs(values).max() <= known.bound or np.fmod(values, known.grid).any():
                return False
        return True

    def numbers(self, distrusted: Set[int]) -> Floats:
        """The formats as the code reads them. The sums in `distrusted` keep their checks."""
        numbers, flags = self._numbers, self.proof.optional & distrusted
        if flags:
            numbers, places = numbers.copy(), number_places(self.layout)
            numbers[[places[at] + Numbers._fields.index("flag") for at in flags]] = 0
        return numbers

    @functools.cached_property
    def _numbers(self) -> Floats:
        """A binary32 number lies in the first half of its place."""
        analysis, narrow, places = (
            self.plan.analysis,
            self.plan.narrowing.working,
            number_places(self.layout),
        )
        rows: dict[int, Numbers] = {}
        for at in places:
            format = analysis.format_of(at)
            if at not in analysis.uncast or format.is_float:
                rows[at] = Numbers(format.lsb / 2)
                continue
            route = analysis.routes[at]
            rows[at] = own = numbers_of(format, analysis.uncast[at].grid, route.path, at in narrow)
            if route.merged:
                rows[at] = own._replace(both_nudges=own.nudge + rows[route.merged.first].nudge)
            if route.inverts:
                factor, lift = self.plan.reciprocals[at]
                rows[at] = own._replace(reciprocal=factor, nudge=own.nudge + lift)
        numbers = np.array([*rows.values()] or [Numbers(0)], float)
        if chosen := [row for row, at in enumerate(places) if at in narrow]:
            with np.errstate(over="ignore"):  # of numbers that such an instruction never reads
                numbers.view(np.float32)[chosen, ::2] = numbers[chosen]
        return numbers.ravel()


class Attempt(NamedTuple):
    steps: int  # completed
    peaks: list[float]
    overflows: Floats  # by slot


class Places:
    """Where a program's stored values and records lie in a layout's memory."""

    def __init__(self, program: Program, layout: Layout) -> None:
        self._layout, self._records = layout, dict[Hashable, Indices]()
        instructions = layout.lowered.instructions
        at_of = {it.options["node"]: at for at, it in enumerate(instructions) if it.op == "stored"}
        slices = storage_of(program).slices
        self.slices = {at: slices[node] for node, at in at_of.items()}
        self._starts = np.array([it.start for it in slices.values()], np.intp)
        self._order = {at_of[node]: number for number, node in enumerate(slices) if node in at_of}
        self.stored = {
            kind: self._stored_in(ats)
            for kind in ("double", "float")
            if (ats := [at for at in self.slices if layout.homes[at].kind == kind])
        }
        """For each kind of float: places among the stored values, and the same in memory."""

    def _stored_in(self, ats: list[int]) -> tuple[Indices, Indices]:
        ranges = [np.arange(self.slices[at].start, self.slices[at].stop) for at in ats]
        return self._joined(ranges), self._joined([self._layout.indices(Operand(at)) for at in ats])

    def peaks(self, stored: Floats, states: list[int]) -> list[float]:
        """The greatest magnitude in each of these stored instructions."""
        peaks = np.maximum.reduceat(abs(stored), self._starts).tolist() if states else []
        return [peaks[self._order[at]] for at in states]

    def of_record(self, nodes: tuple[int, ...], shuffled: int, counted: bool) -> Indices:
        """Twice each place, plus 1 for binary32, and inverted at the head of a whole run.

        If `counted`, the overflow counts follow the nodes.
        """
        if (key := (nodes, shuffled, counted)) not in self._records:
            layout, in_order = self._layout, len(nodes) - shuffled
            parts = [
                2 * layout.indices(it) + (layout.home(it).kind == "float")
                for it in map(layout.lowered.kept.__getitem__, nodes)
            ]
            parts[in_order:] = map(np.sort, parts[in_order:])
            counts = layout.lowered.slot_count * counted
            parts.append(2 * (layout.counts + np.arange(counts)))
            places = self._joined(parts)
            runs = places[: len(places) // RUN * RUN].reshape(-1, RUN)
            runs[(np.diff(runs) == 2).all(axis=1), 0] ^= -1
            # Never replace a table: another thread may already have taken its address.
            self._records.setdefault(key, places)
        return self._records[key]

    @staticmethod
    def _joined(places: list[Indices]) -> Indices:
        return np.concatenate([np.zeros(0, np.int64), *places])


places_of = functools.lru_cache(maxsize=256)(Places)


class Workspace:
    """The memory that kernels work in. It keeps nothing between calls, so runs share it."""

    def __init__(self, program: Program, layout: Layout) -> None:
        self._program, self._layout = program, layout
        self.places = places_of(program, layout)
        self._memory = layout.new_memory()
        self._address = _address(self._memory)
        views: dict[str, np.ndarray] = {
            "double": self._memory,
            "float": self._memory.view(np.float32),
        }
        self._stored = [(views[kind], *places) for kind, places in self.places.stored.items()]
        self._call = (ctypes.c_int64 * len(Call._fields))()
        self._sources = functools.cache(self._locate)
        self._ranking = functools.cache(self._prepare_ranking)

    def _locate(self, nodes: tuple[int, ...], shuffled: int, counted: bool) -> tuple[int, int]:
        sources = self.places.of_record(nodes, shuffled, counted)
        return _address(sources), len(sources)

    def _prepare_ranking(self, ranked: tuple[Ranked, ...]) -> tuple[tuple[int, ...], Ranker | None]:
        """The fields of a call, and the owner of the memory that they point to."""
        if not ranked:
            return (0,) * 5, None
        sizes = [sum(size_of(self._program, node) for node in it.nodes) for it in ranked]
        ranker, nodes = (
            Ranker(sizes, [it.ranks for it in ranked]),
            sum((it.nodes for it in ranked), ()),
        )
        places = self._sources(nodes, len(nodes), False)
        return (_address(ranker.pool), *places, ranker.function, _address(ranker.table)), ranker

    def attempt(self, kernel: Kernel, distrusted: Set[int], stored: Floats, work: Work) -> Attempt:
        """Take steps from `stored`, which is left as it is until `accept`."""
        memory, layout = self._memory, self._layout
        for view, outside, inside in self._stored:
            view[inside] = stored[outside]
        memory[layout.tallies] = 0
        record: tuple[int, ...] = (work.steps, 1, *(0,) * 9)
        if work.recording:
            nodes, every, rows, shuffled, ranked = work.recording
            record = (
                -work.first_step % every,
                every,
                _address(rows),
                *self._sources(nodes, shuffled, True),
                rows.shape[1],
                *self._ranking(ranked)[0],
            )
        outputs = 0 if work.outputs is None else _address(work.outputs)
        data = _address(work.x), _address(work.y), len(work.x), work.first_row
        self._call[:] = [*data, work.first_step, work.steps, work.seed, *record, outputs]
        numbers, call = kernel.numbers(distrusted), ctypes.addressof(self._call)
        steps = compiling.call(kernel.name, self._address, self._address, _address(numbers), call)
        peaks, totals = memory[layout.peaks : layout.totals], memory[layout.totals :]
        return Attempt(steps, peaks.tolist(), totals[: layout.lowered.slot_count].copy())

    def accept(self, stored: Floats) -> None:
        for view, outside, inside in self._stored:
            stored[outside] = view[inside] + 0.0  # which turns −0 into 0


@functools.lru_cache(maxsize=16)
def workspace_of(program: Program, layout: Layout, thread: int) -> Workspace:
    return Workspace(program, layout)


def _address(array: np.ndarray) -> int:
    """`array.ctypes.data`, read as C's `PyArray_DATA` reads it, in a fifth of the time."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value
