"""Where each value lives in the one array that generated code works in."""

import functools
import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixloop.engine.codegen.axes import Axes, power_of_two
from fixloop.engine.codegen.instructions import SOURCES, Lowered, Operand
from fixloop.engine.codegen.proofs import watch_of
from fixloop.engine.codegen.stages import ON_REQUEST, ONCE, stages_of
from fixloop.formats.arrays import Floats
from fixloop.program.primitives import SCALAR, Shape

Indices = NDArray[np.int64]
_LINE = 8  # values in a cache line
_TINY_MEMORY = 4000  # values
_WINDOW_VALUES = 1 << 20  # data that fit are cast once a call, however often they go round
_ALIASING = 64  # a walk in strides of this many values would use few of the cache's sets


class Home(NamedTuple):
    """Element (r, c) is at start + r·strides[0] + c·strides[1]. An axis of size 1 has stride 0."""

    start: int
    strides: tuple[int, int]
    kind: str = "double"  # or float, and then places count in those

    def seen_by(self, operand: Operand) -> "Home":
        turned = self.strides[1], self.strides[0]
        return self._replace(strides=turned) if operand.transposed else self


class Window(NamedTuple):
    """Room for many rows of x or y. The input's own home is the batch at its start."""

    home: Home
    rows: int
    axis: int  # that its values lie side by side along


def rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class Layout(Axes):
    def __init__(
        self, lowered: Lowered, most_lanes: int, narrow: frozenset[int], in_order: frozenset[int]
    ) -> None:
        # No register is two binary32 wide.
        super().__init__(lowered, most_lanes, 4 if narrow else 2, in_order)
        self.narrow = narrow
        """The values that are held in binary32."""
        self.size = 0
        self.stages = stages_of(lowered)
        instructions = lowered.instructions
        self.peaks = self._reserve(len(watch_of(lowered).measured))
        self.totals = self._reserve(lowered.slot_count)
        self.counts = self._reserve(lowered.slot_count)  # of the last step
        self.tallies = slice(self.peaks, self.size)
        """What starts each call at zero."""
        self.homes: dict[int, Home] = {}
        self.optional: set[int] = set()
        """The values that are stored only for a record, or for a sum that must go in order."""
        self.aliases: set[int] = set()
        """The values whose home is the state that they are stored into."""
        self.last_only: set[int] = set()
        """The stores into a state that no step reads, which only a detailed step need make."""
        self.windows: dict[int, Window] = {}
        self._window_size = 0
        self._place_values()
        self.scratch = {at: self._scratch(at) for at, it in enumerate(instructions)}
        self._reserve(most_lanes * most_lanes)

    @property
    def is_tiny(self) -> bool:
        """Whether so little is computed that the order and overheads of a step set its time."""
        return self.size - self._window_size < _TINY_MEMORY

    def home(self, operand: Operand) -> Home:
        return self.homes[operand.at].seen_by(operand)

    def indices(self, operand: Operand) -> Indices:
        """The places of a value's elements, in row order."""
        (rows, columns), (start, strides, _) = self.lowered.shape_of(operand), self.home(operand)
        places = start + strides[0] * np.arange(rows)[:, None] + strides[1] * np.arange(columns)
        return places.ravel()

    def new_memory(self) -> Floats:
        """Mapped, so that a window takes only the pages that it uses, and privately, for forks."""
        memory = np.frombuffer(mmap.mmap(-1, 8 * self.size, access=mmap.ACCESS_COPY))
        for at, it in enumerate(self.lowered.instructions):
            if it.op == "constant":
                view = memory.view(np.float32) if at in self.narrow else memory
                view[self.indices(Operand(at))] = it.options["values"]
        return memory

    def _reserve(self, size: int) -> int:
        start = rounded_up(self.size, min(_LINE, power_of_two(max(size, 1))))
        self.size = start + size
        return start

    def _new_home(self, shape: Shape, axis: int, narrow: bool) -> Home:
        """Both axes are padded to whole vectors, so that no loop's last vector strays."""
        along, across = (rounded_up(shape[it], self.lanes(shape[it])) for it in (axis, 1 - axis))
        in_one = 1 + narrow  # values in the room of one binary64
        if along % (_ALIASING * in_one) == 0 and across > 1:
            along += _LINE * in_one
        strides = (1, along) if axis == 0 else (along, 1)
        rows, columns = (stride * (size > 1) for stride, size in zip(strides, shape, strict=True))
        start = self._reserve(-(-along * across // in_one)) * in_one
        return Home(start, (rows, columns), "float" if narrow else "double")

    def _place_values(self) -> None:
        lowered, instructions = self.lowered, self.lowered.instructions
        stage_of = {at: stage for stage in self.stages for at in stage.members}
        needed = {at for at, it in enumerate(instructions) if it.op in SOURCES}
        needed |= {lowered.output.at} if lowered.output else set()
        wanted = {operand.at for operand in lowered.kept.values()}
        for at, stage in stage_of.items():
            for operand in instructions[at].operands:
                if (
                    instructions[operand.at].shape == SCALAR
                    and instructions[operand.at].op != "mac"
                ):
                    continue  # it stays in a register
                source = stage_of.get(operand.at, stage)
                if source is not stage and (stage.when != ON_REQUEST or source.when == ON_REQUEST):
                    needed.add(operand.at)
                elif source is not stage or instructions[at].op == "sum":
                    wanted.add(operand.at)
        stores = [(at, it.operands) for at, it in enumerate(instructions) if it.op == "store"]
        fused = {
            value.at: state.at
            for at, (state, value) in stores
            if stage_of.get(value.at) is stage_of[at]
        }
        for at in sorted((needed | wanted) - fused.keys()):
            shape = instructions[at].shape
            if instructions[at].op == "rows":
                self._open_window(at)
            else:
                self.homes[at] = self._new_home(shape, self.axis(shape), at in self.narrow)
        self.homes |= {value: self.homes[state] for value, state in fused.items()}
        self.aliases = set(fused)
        once = {at for at, stage in stage_of.items() if stage.when == ONCE}
        self.optional = wanted - needed - self.aliases - once
        read = {it.at for user in instructions for it in user.operands[user.op == "store" :]}
        self.last_only = {
            at
            for at, (state, value) in stores
            if state.at not in read and not (value.at in fused and value.at in needed)
        }

    def _open_window(self, at: int) -> None:
        (batch, columns), before = self.lowered.instructions[at].shape, self.size
        rows, axis = batch + _WINDOW_VALUES // columns, self.axis((batch, columns)) * (columns > 1)
        # The last vector of a batch may begin at any row.
        home = self._new_home((rows + self.most_lanes, columns), axis, at in self.narrow)
        self.windows[at] = Window(home, rows, axis)
        self.homes[at] = home._replace(strides=(home.strides[0] * (batch > 1), home.strides[1]))
        self._window_size += self.size - before

    def _scratch(self, at: int) -> Home | None:
        """Room for the copy of an operand that some instructions need."""
        it = self.lowered.instructions[at]
        if it.op == "singular_value":
            rows, columns = self.lowered.shape_of(it.operands[0])
            return Home(self._reserve(rows * columns), (max(rows, columns), 1))
        if it.op != "mac":
            return None
        axis = self.axis(it.shape)
        along = it.operands[1 + axis]  # the factor that lanes run along
        home = self.home(along)
        if home.strides[axis] <= 1:
            return None
        return self._new_home(self.lowered.shape_of(along), axis, home.kind == "float")


layout_of = functools.lru_cache(maxsize=256)(Layout)
