"""The values at given ranks among many finite values, by a compiled quickselect.

Sorting would take longer than the step that made them, and NumPy's `partition` is slow where
values repeat, as fixed-point ones do.
"""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

import numpy as np

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.llvm_text import Code, Lanes

_SLACK = 8  # values that must be readable after the end of a group
_SAMPLE = 32  # values that the pivots are chosen from
_MARGIN = 2  # of them, on each side of where the rank should fall


class Ranker:
    """What a kernel needs to find ranks in groups of values, which it lays end to end in `pool`."""

    def __init__(self, sizes: Sequence[int], ranks: Sequence[Sequence[int]]) -> None:
        self.pool = np.zeros(sum(sizes) + _SAMPLE + max(sizes) + _SLACK)
        starts = accumulate(sizes, initial=0)
        wanted = [
            (start, size, rank)
            for start, size, own in zip(starts, sizes, ranks, strict=False)
            for rank in own
        ]
        self.table = np.array([len(wanted), sum(sizes), *chain(*wanted)], np.int64)
        self.function = _compiled()
        """Its address. It takes the pool, where to write each rank's two values, and the table."""


@functools.cache
def _compiled() -> int:
    return compiling.address_of(compiling.build_text(_Selection().text()))


class _Selection:
    def __init__(self) -> None:
        self._code, self._lanes = Code(), compiling.most_lanes()

    def text(self) -> str:
        code, names = self._code, ("pool", "result", "table")
        pool, result, table = (Lanes(code, "ptr", 1, f"%{name}") for name in names)
        scratch = code.address(pool, code.load(table, 1, kind="i64"))
        for n in code.loop(code.load(table, 0, kind="i64")):
            start, size, rank = (code.load(table, n * 3 + (2 + at), kind="i64") for at in range(3))
            pair = self._select(code.address(pool, start), size, rank, scratch)
            code.store(code.gather(pair), result, n * 2)
        code.statement("ret void")
        return code.module(f"void @function({', '.join(f'ptr %{name}' for name in names)})")

    def _select(self, row: Lanes, length: Lanes, wanted: Lanes, scratch: Lanes) -> list[Lanes]:
        """Each round keeps only the values strictly between two that enclose the rank."""
        code, kept = self._code, self._code.address(scratch, _SAMPLE)
        values, size, rank = map(code.variable, (row, length, wanted))
        found, repeats, done = code.variable(0), code.variable(False, kind="i1"), code.label()
        high = code.variable(math.inf)
        for _ in code.loop(length):
            code.leave_if(size.value < 1, done)  # a kernel that is to be distrusted may give NaN
            pivots = self._pivots(values.value, size.value, rank.value, scratch)
            low, skipped = code.variable(-math.inf), code.variable(0, kind="i64")
            counts = self._counts(values.value, size.value, pivots)
            for pivot, (below, up_to) in zip(pivots, counts, strict=True):
                found.value, repeats.value, passed = (
                    pivot,
                    up_to > rank.value + 1,
                    up_to <= rank.value,
                )
                code.leave_if((below <= rank.value) & ~passed, done)
                low.value = code.select(passed, pivot, low.value)
                skipped.value = code.select(passed, up_to, skipped.value)
                high.value = code.select(passed, high.value, code.smaller(pivot, high.value))
            size.value = self._keep_between(values.value, size.value, low.value, high.value, kept)
            values.value, rank.value = kept, rank.value - skipped.value
        code.jump(done)
        following = code.variable(found.value)
        with code.when(~repeats.value):
            following.value = self._least_above(values.value, size.value, found.value, high.value)
        return [found.value, following.value]

    def _pivots(self, values: Lanes, size: Lanes, rank: Lanes, sample: Lanes) -> list[Lanes]:
        """Two values, of a sample spread over all, that are likely to lie on both sides of it."""
        code, starts = self._code, range(0, _SAMPLE, self._lanes)
        for n in code.loop(_SAMPLE):
            code.store(code.load(values, n * size >> _SAMPLE.bit_length() - 1), sample, n)
        vectors = [code.load(sample, at, self._lanes) for at in starts]
        smaller = [code.variable(0, self._lanes) for _ in starts]
        for n in code.loop(_SAMPLE):
            for vector, count in zip(vectors, smaller, strict=True):
                count.value = count.value + (code.load(sample, n) < vector).exactly()
        place = rank.to("sitofp", "double") * float(_SAMPLE) / size.to("sitofp", "double")
        pivots = []
        for wanted in (code.larger(place - float(_MARGIN), 0), place + float(_MARGIN)):
            greatest = code.spread(-math.inf, self._lanes)
            for vector, count in zip(vectors, smaller, strict=True):
                greatest = code.larger(
                    code.select(count.value <= wanted, vector, -math.inf), greatest
                )
            pivots.append(code.across(greatest, code.larger))
        return pivots

    def _vectors(self, values: Lanes, size: Lanes) -> Iterator[Lanes]:
        """The last has NaN past the end, for which no comparison holds."""
        code, lanes = self._code, self._lanes
        whole = size & -lanes
        for at in code.loop(whole, lanes):
            yield code.load(values, at, lanes)
        inside = code.numbers(range(lanes), "i64") < size - whole
        yield code.select(inside, code.load(values, whole, lanes), math.nan)

    def _counts(self, values: Lanes, size: Lanes, pivots: list[Lanes]) -> list[list[Lanes]]:
        """How many values lie below each pivot, and how many at or below it."""
        code = self._code
        counters = [[code.variable(0, self._lanes, "i64") for _ in range(2)] for _ in pivots]
        for vector in self._vectors(values, size):
            for pivot, pair in zip(pivots, counters, strict=True):
                for counter, holds in zip(pair, (vector < pivot, vector <= pivot), strict=True):
                    counter.value = counter.value + holds.to("zext", "i64")
        return [[code.across(it.value, operator.add) for it in pair] for pair in counters]

    def _keep_between(
        self, values: Lanes, size: Lanes, low: Lanes, high: Lanes, kept: Lanes
    ) -> Lanes:
        code, count = self._code, self._code.variable(0, kind="i64")
        for vector in self._vectors(values, size):
            inside = (vector > low) & (vector < high)
            code.store(self._packed(vector, inside), kept, count.value)
            count.value = count.value + code.intrinsic("ctpop", code.mask_bits(inside))
        return count.value

    def _packed(self, vector: Lanes, chosen: Lanes) -> Lanes:
        """The chosen lanes first. LLVM's own way is slow without AVX-512."""
        code = self._code
        if self._lanes == 8 or not compiling.has_avx2():
            anything = Lanes(code, "double", self._lanes, "poison")
            return code.call(
                f"llvm.experimental.vector.compress.v{self._lanes}f64", vector, chosen, anything
            )
        orders = [sorted(range(4), key=lambda lane: ~bits >> lane & 1) for bits in range(16)]
        halves = code.table([2 * lane + (2 * lane + 1 << 32) for lane in chain(*orders)])
        order = code.load(halves, code.mask_bits(chosen) * 4, 4, "i64").to("bitcast", "i32", 8)
        moved = code.call("llvm.x86.avx2.permd", vector.to("bitcast", "i32", 8), order)
        return moved.to("bitcast", "double", 4)

    def _least_above(self, values: Lanes, size: Lanes, floor: Lanes, ceiling: Lanes) -> Lanes:
        code, least = self._code, self._code.variable(ceiling, self._lanes)
        for vector in self._vectors(values, size):
            least.value = code.smaller(code.select(vector > floor, vector, math.inf), least.value)
        return code.across(least.value, code.smaller)
