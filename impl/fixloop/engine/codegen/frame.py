"""What all parts of the generated step share: memory, counters, peaks and the trouble flag."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.instructions import Operand
from fixloop.engine.codegen.llvm_text import Code, Index, Lanes, Variable
from fixloop.engine.codegen.memory import Home, Layout
from fixloop.engine.codegen.numbers import Numbers
from fixloop.engine.codegen.plan import Plan
from fixloop.engine.codegen.proofs import watch_of
from fixloop.engine.codegen.rounding import Rounding
from fixloop.engine.codegen.routes import is_watched
from fixloop.program.primitives import SCALAR, Shape

NUMBERS_EACH = len(Numbers._fields)


class Spot(NamedTuple):
    """A vector's worth of elements: `lanes` of them along `axis`, from a row and a column."""

    row: Index = 0
    column: Index = 0
    axis: int = 1
    lanes: int = 1
    mask: Lanes | None = None  # which lanes are inside the tensor, if not all


@functools.lru_cache(maxsize=256)
def number_places(layout: Layout) -> dict[int, int]:
    """Where the numbers of each instruction with a word start, in the table given to the code."""
    instructions = layout.lowered.instructions
    having = (at for at, it in enumerate(instructions) if it.word is not None and it.op != "stored")
    return {at: place * NUMBERS_EACH for place, at in enumerate(having)}


class Frame:
    def __init__(self, plan: Plan) -> None:
        self.plan, layout = plan, plan.layout
        self.layout, self.lowered, self.routes = layout, layout.lowered, plan.routes
        self.instructions = self.lowered.instructions
        self.code = code = Code(plan.rounds_down)
        self.rounding = Rounding(code)
        self.hidden_zero: Index = code.hidden(0) if compiling.has_mask_registers() else 0
        """With AVX-512, LLVM turns a mask that it knows into a slow shuffle. Others are free."""
        self.memory, self.windows, self._numbers = (
            Lanes(code, "ptr", 1, name) for name in ("%memory", "%windows", "%numbers")
        )
        self._number_places = number_places(layout)
        self.scalars: dict[int, Lanes] = {}
        self.unreduced: dict[int, tuple[list[Lanes], list[Lanes]]] = {}
        """For a sum that another continues: the scalars and vectors that add up to it."""
        self.bases: dict[tuple[int, str], Lanes] = {}
        """For a window, by its start and kind: the address that its places count from."""
        self._in_registers: dict[tuple[int, str], Lanes] = {}
        self.step = self.seed = code.spread(0, 1, "i64")
        self.detailed: Lanes | bool = True
        """Whether this step stores all its values: it is recorded, or the last of the call."""
        self.trouble = code.variable(0, kind="i64")
        """Not zero once the step has met a value that only the NumPy evaluator can judge."""
        slots = {it.slot for at, it in enumerate(self.instructions) if self.counts_overflows(at)}
        self.counts = {slot: code.variable(0, kind="i64") for slot in sorted(slots, key=str)}
        self.peaks = {
            at: code.variable(0, self._lanes(at), self.kind_of_value(at))
            for at in watch_of(self.lowered).measured
            if at not in plan.cast_on_loading.values()
        }
        self.last_step = {at: code.variable(0) for at in plan.late_scalars}
        """Their values in the step before, from which `guessing` starts."""
        self.overflowed_last = {
            at: code.variable(False, kind="i1")
            for at, route in self.routes.items()
            if is_watched(self.instructions[at], route)
        }
        """For each watched matrix product, whether its last block of sums overflowed."""
        self._poison: Variable | None = None

    def kind(self, at: int) -> str:
        """The kind of float that an instruction computes in."""
        return "float" if at in self.plan.narrowing.working else "double"

    def kind_of_value(self, at: int) -> str:
        """A value that was computed in binary64 stays so until it is stored."""
        return self.kind(at) if at in self.layout.narrow else "double"

    def lanes_before(self, end: int, count: int, first: Index) -> Lanes:
        """A mask, made of integers as wide as the floats whose lanes it will choose."""
        if not self.plan.narrowing.working:
            return self.code.numbers(range(count), "i64") + first < end
        offset = first if isinstance(first, int) else first.to("trunc", "i32")
        return self.code.numbers(range(count), "i32") + offset < end

    def _lanes(self, at: int) -> int:
        shape = self.instructions[at].shape
        return self.layout.lanes(shape[self.layout.axis(shape)])

    def unrolled(self, usually: int, in_plain_step: int) -> int:
        """A tiny step's tensor can stay in registers only if no loop indexes it."""
        return in_plain_step if self.detailed is False else usually

    def counts_overflows(self, at: int) -> bool:
        return self.instructions[at].slot is not None and self.routes[at].overflow != "none"

    def begin_stage(self) -> None:
        """The numbers that a stage reads are loaded here, before its loops."""
        self._before_loops, self._loaded = self.code.bookmark(), dict[tuple[int, str], Lanes]()

    def number(self, at: int, name: str) -> Lanes:
        if (at, name) not in self._loaded:
            place, kind = self._number_places[at] + Numbers._fields.index(name), self.kind(at)
            with self.code.at_bookmark(self._before_loops):
                start = self.code.address(self._numbers, place)
                self._loaded[at, name] = self.code.load(start, 0, kind=kind)
        return self._loaded[at, name]

    def spot(self, shape: tuple[int, int], axis: int, along: Index, across: Index) -> Spot:
        count, mask = self.layout.lanes(shape[axis]), None
        if shape[axis] % count and not (isinstance(along, int) and along + count <= shape[axis]):
            first = along if self.plan.narrowing.working else along + self.hidden_zero
            mask = self.lanes_before(shape[axis], count, first)
        return Spot(*((across, along) if axis else (along, across)), axis, count, mask)

    def place(self, home: Home, row: Index, column: Index) -> Any:
        terms = (
            index * stride
            for index, stride in zip((row, column), home.strides, strict=True)
            if stride
        )
        return sum(terms) + (0 if (home.start, home.kind) in self._in_registers else home.start)

    def _base(self, home: Home) -> Lanes:
        key = home.start, home.kind
        return self._in_registers.get(key) or self.bases.get(key, self.memory)

    @contextmanager
    def short_states_in_registers(self) -> Iterator[None]:
        """Fixed states of one vector get private copies, so no step waits for the last's stores."""
        code, layout, copies = self.code, self.layout, []
        for at in self.lowered.following:
            it, home = self.instructions[at], layout.homes[at]
            if not it.floating and layout.vectors_in(it.shape) == 1:
                copy = code.variable(code.load(self.memory, home.start, self._lanes(at), home.kind))
                self._in_registers[home.start, home.kind] = Lanes(code, "ptr", 1, copy.slot)
                copies.append((home, copy))
        yield
        self._in_registers.clear()
        for home, copy in copies:
            code.store(copy.value, self.memory, home.start)

    def read(self, home: Home, spot: Spot) -> Lanes:
        """A scalar, if the value does not change along the lanes."""
        start, stride = self.place(home, spot.row, spot.column), home.strides[spot.axis]
        if stride <= 1 or spot.lanes == 1:
            return self.code.load(self._base(home), start, spot.lanes if stride else 1, home.kind)
        places = (start + lane * stride for lane in range(spot.lanes))
        return self.code.gather(
            [self.code.load(self._base(home), it, 1, home.kind) for it in places]
        )

    def write(self, home: Home, spot: Spot, value: Lanes) -> None:
        lanes = self.code.spread(value.exactly(home.kind), spot.lanes)
        self.code.store(lanes, self._base(home), self.place(home, spot.row, spot.column))

    def fetch(
        self,
        operand: Operand,
        spot: Spot,
        local: Mapping[int, Lanes] | None = None,
        kind: str = "double",
    ) -> Lanes:
        """An operand at a spot. `local` has the values that this loop has just made."""
        it = self.instructions[operand.at]
        if local and operand.at in local:
            value = local[operand.at]
        elif it.constant is not None:
            value = self.code.spread(it.constant, 1, kind)
        elif it.shape == SCALAR and operand.at in self.scalars:
            value = self.scalars[operand.at]
        else:
            value = self.read(self.layout.home(operand), spot)
        return -value.exactly(kind) if operand.negated else value.exactly(kind)

    def inside(self, spot: Spot, value: Lanes, outside: float = 0) -> Lanes:
        """`value` in all of the spot's lanes that are inside the tensor."""
        value = self.code.spread(value, spot.lanes)
        return value if spot.mask is None else self.code.select(spot.mask, value, outside)

    def doubt(self, spot: Spot, condition: Lanes) -> None:
        self.trouble.value = self.trouble.value | self.bits_inside(spot, condition)

    def bits_inside(self, spot: Spot, mask: Lanes) -> Lanes:
        bits = self.code.mask_bits(self.code.spread(mask, spot.lanes))
        return bits if spot.mask is None else bits & self.code.mask_bits(spot.mask)

    def require_finite(self, spot: Spot, value: Lanes) -> None:
        if self._poison is None or self._poison.value.count != spot.lanes or value.kind != "double":
            self.doubt(spot, ~(abs(value) < float("inf")))
        else:  # zero times anything that is not finite is NaN
            zeros = self.code.intrinsic("fma", self.inside(spot, value), 0, self._poison.value)
            self._poison.value = zeros

    @contextmanager
    def finite_checks_put_off(self, count: int) -> Iterator[None]:
        """Inside a loop, a check is one operation, and is looked at after the loop."""
        self._poison = poison = self.code.variable(0, count)
        yield
        self._poison = None
        self.doubt(Spot(lanes=count), poison.value.differs(0))

    def how_many(self, spot: Spot, mask: Lanes) -> Lanes:
        return self.code.intrinsic("ctpop", self.bits_inside(spot, mask))

    def count(self, at: int, spot: Spot, overflowed: Lanes) -> None:
        it = self.instructions[at]
        if self.counts_overflows(at):
            found, counter = self.how_many(spot, overflowed), self.counts[it.slot]
            counter.value = counter.value + found * it.options.get("repeats", 1)

    def count_so_far(self, at: int) -> Lanes:
        if not self.counts_overflows(at):
            return self.code.spread(0, 1, "i64")
        count: Lanes = self.counts[self.instructions[at].slot].value
        return count

    def measure(self, at: int, spot: Spot, value: Lanes) -> None:
        if at in self.plan.peak_of.values():
            return
        if peak := self.peaks.get(at := self.plan.peak_of.get(at, at)):
            size = abs(value.exactly(self.kind_of_value(at)))
            size = self.inside(self.masked_at_once(self.instructions[at].shape, spot), size)
            peak.value = self.code.larger(size, peak.value)

    def masked_at_once(self, shape: Shape, spot: Spot) -> Spot:
        """What is gathered over a tensor of one vector's width can wait for `masked_at_last`."""
        return spot._replace(mask=None) if self.layout.vectors(shape[spot.axis]) == 1 else spot

    def masked_at_last(self, shape: Shape, gathered: Lanes) -> Lanes:
        return self.inside(self.spot(shape, self.layout.axis(shape), 0, 0), gathered)

    def note_peak(self, at: int, peaks: Lanes) -> None:
        """Raise the peak in memory, which the proof reads."""
        code, place = self.code, self.layout.peaks + watch_of(self.lowered).peaks[at]
        greatest = code.across(peaks, code.larger).exactly()
        for cast in (cast for cast, source in self.plan.peak_of.items() if source == at):
            greatest = greatest + self.number(cast, "lsb").exactly()  # which rounding may hide
        code.store(code.larger(greatest, code.load(self.memory, place)), self.memory, place)

    def settle(self, at: int, value: Lanes) -> None:
        """Keep a scalar result in a register, and in memory if anything may look there."""
        self.scalars[at] = value = value.exactly()
        self.measure(at, Spot(), value)
        if at in self.layout.homes and (self.detailed or at not in self.layout.optional):
            self.write(self.layout.homes[at], Spot(), value)

    def by_lane(self, function: Callable[..., Lanes], *operands: Lanes) -> Lanes:
        vectors = self.code.alike(*operands)
        lanes = range(vectors[0].count)
        return self.code.gather([function(*(it.lane(lane) for it in vectors)) for lane in lanes])
