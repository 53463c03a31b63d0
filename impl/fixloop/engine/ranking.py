"""The values at given ranks of long rows of finite values, by a compiled quickselect.

Sorting would take longer than the step that made the row, and NumPy's `partition` is slow where
values repeat, as fixed-point ones do.
"""

import functools
import math
import operator

import numpy as np

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.llvm_text import Code, Index, Lanes
from fixloop.formats.arrays import Floats

SLACK = 8  # values that must be readable after a row's end
_SAMPLE = 32  # values that the pivots are chosen from
_MARGIN = 2  # of them, on each side of where the rank should fall


def neighbours_at(rows: Floats, ranks: list[int]) -> Floats:
    """Two tables of rows × ranks: the values at each rank in sorted order, and the next ones."""
    result, scratch = (
        np.empty((len(rows), len(ranks), 2)),
        np.empty(rows.shape[1] + SLACK + _SAMPLE),
    )
    sizes = np.array([len(rows), rows.strides[0] // 8, rows.shape[1], len(ranks), *ranks], np.int64)
    compiling.call(_compiled(), *(it.ctypes.data for it in (rows, result, scratch, sizes)))
    return result.transpose(2, 0, 1)


@functools.cache
def _compiled() -> str:
    return compiling.build_text(_Selection().text())


class _Selection:
    def __init__(self) -> None:
        self._code, self._lanes = Code(), compiling.most_lanes()

    def text(self) -> str:
        code, names = self._code, ("rows", "result", "scratch", "sizes")
        rows, result, scratch, sizes = (Lanes(code, "ptr", 1, f"%{name}") for name in names)
        count, stride, size, ranks = (code.load(sizes, at, kind="i64") for at in range(4))
        for row in code.loop(count):
            values = code.address(rows, row * stride)
            for n in code.loop(ranks):
                pair = self._select(values, size, code.load(sizes, n + 4, kind="i64"), scratch)
                code.store(code.gather(pair), result, (row * ranks + n) * 2)
        code.statement("ret i64 0")
        return code.module(f"i64 @function({', '.join(f'ptr %{name}' for name in names)})")

    def _select(self, row: Lanes, length: Lanes, wanted: Lanes, scratch: Lanes) -> list[Lanes]:
        """Each round keeps only the values strictly between two that enclose the rank."""
        code, kept = self._code, self._code.address(scratch, _SAMPLE)
        values, size, rank = map(code.variable, (row, length, wanted))
        found, repeats, done = code.variable(0), code.variable(False, kind="i1"), code.label()
        high = code.variable(math.inf)
        for _ in code.loop(length):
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

    def _vector(self, values: Lanes, size: Lanes, at: Index) -> Lanes:
        """NaN past the end, for which no comparison holds."""
        inside = self._code.numbers(range(self._lanes), "i64") < size - at
        return self._code.select(inside, self._code.load(values, at, self._lanes), math.nan)

    def _counts(self, values: Lanes, size: Lanes, pivots: list[Lanes]) -> list[list[Lanes]]:
        """How many values lie below each pivot, and how many at or below it."""
        code = self._code
        counters = [[code.variable(0, self._lanes, "i64") for _ in range(2)] for _ in pivots]
        for at in code.loop(size, self._lanes):
            vector = self._vector(values, size, at)
            for pivot, pair in zip(pivots, counters, strict=True):
                for counter, holds in zip(pair, (vector < pivot, vector <= pivot), strict=True):
                    counter.value = counter.value + holds.to("zext", "i64")
        return [[code.across(it.value, operator.add) for it in pair] for pair in counters]

    def _keep_between(
        self, values: Lanes, size: Lanes, low: Lanes, high: Lanes, kept: Lanes
    ) -> Lanes:
        code, count = self._code, self._code.variable(0, kind="i64")
        for at in code.loop(size, self._lanes):
            vector = self._vector(values, size, at)
            inside, anything = (
                (vector > low) & (vector < high),
                Lanes(code, "double", self._lanes, "poison"),
            )
            name = f"llvm.experimental.vector.compress.v{self._lanes}f64"
            code.store(code.call(name, vector, inside, anything), kept, count.value)
            count.value = count.value + code.intrinsic("ctpop", code.mask_bits(inside))
        return count.value

    def _least_above(self, values: Lanes, size: Lanes, floor: Lanes, ceiling: Lanes) -> Lanes:
        code, least = self._code, self._code.variable(ceiling, self._lanes)
        for at in code.loop(size, self._lanes):
            vector = self._vector(values, size, at)
            least.value = code.smaller(code.select(vector > floor, vector, math.inf), least.value)
        return code.across(least.value, code.smaller)
