"""The values at given ranks of long rows, by a compiled quickselect.

Sorting would take longer than the step that made the row, and NumPy's `partition` is slow where
values repeat, as fixed-point ones do.
"""

import functools
import math

import numpy as np

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.llvm_text import Code, Index, Lanes, Variable
from fixloop.formats.arrays import Floats

SLACK = 8  # values that must be readable after a row's end
_SAMPLE = 32  # values that the pivots are chosen from
_MARGIN = 2  # of them, on each side of where the rank should fall


def neighbours_at(rows: Floats, rank: int) -> Floats:
    """For each row of finite values, those at `rank` and `rank` + 1 in sorted order."""
    result, scratch = np.empty((len(rows), 2)), np.empty(rows.shape[1] + SLACK + _SAMPLE)
    sizes = np.array([len(rows), rows.strides[0] // 8, rows.shape[1], rank], np.int64)
    compiling.call(_compiled(), *(it.ctypes.data for it in (rows, result, scratch, sizes)))
    return result


@functools.cache
def _compiled() -> str:
    return compiling.build_text(_Selection().text())


class _Selection:
    def __init__(self) -> None:
        self._code, self._lanes = Code(), compiling.most_lanes()

    def text(self) -> str:
        code, names = self._code, ("rows", "result", "scratch", "sizes")
        rows, result, scratch, sizes = (Lanes(code, "ptr", 1, f"%{name}") for name in names)
        count, stride, size, rank = (code.load(sizes, at, kind="i64") for at in range(4))
        for row in code.loop(count):
            values = code.address(rows, row * stride)
            found = self._select(values, size, rank, scratch)
            code.store(found, result, row * 2)
            code.store(self._successor(values, size, rank, found), result, row * 2 + 1)
        code.statement("ret i64 0")
        return code.module(f"i64 @function({', '.join(f'ptr %{name}' for name in names)})")

    def _select(self, row: Lanes, row_size: Lanes, row_rank: Lanes, scratch: Lanes) -> Lanes:
        """Each round keeps only the values strictly between two that enclose the rank."""
        code, kept = self._code, self._code.address(scratch, _SAMPLE)
        values, size, rank = map(code.variable, (row, row_size, row_rank))
        found, done = code.variable(0), code.label()
        for _ in code.loop(row_size):
            pivots = self._pivots(values.value, size.value, rank.value, scratch)
            low, high, skipped = (
                code.variable(-math.inf),
                code.variable(math.inf),
                code.variable(0, kind="i64"),
            )
            for pivot, (below, up_to) in zip(
                pivots, self._counts(values.value, size.value, pivots), strict=True
            ):
                found.value, passed = pivot, up_to <= rank.value
                code.leave_if((below <= rank.value) & ~passed, done)
                low.value, skipped.value = (
                    code.select(passed, *it) for it in ((pivot, low.value), (up_to, skipped.value))
                )
                high.value = code.select(passed, high.value, code.smaller(pivot, high.value))
            size.value = self._keep_between(values.value, size.value, low.value, high.value, kept)
            values.value, rank.value = kept, rank.value - skipped.value
        code.jump(done)
        return found.value

    def _pivots(self, values: Lanes, size: Lanes, rank: Lanes, sample: Lanes) -> list[Lanes]:
        """Two values, of a sample spread over all, that are likely to lie on both sides of it."""
        code, starts = self._code, range(0, _SAMPLE, self._lanes)
        for n in code.loop(_SAMPLE):
            code.store(code.load(values, n * size >> _SAMPLE.bit_length() - 1), sample, n)
        vectors = [code.load(sample, at, self._lanes) for at in starts]
        smaller = [code.variable(0, self._lanes) for _ in starts]
        for n in code.loop(_SAMPLE):
            for vector, count in zip(vectors, smaller, strict=True):
                count.value = count.value + (code.load(sample, n) < vector).as_number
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

    def _tally(self, counter: Variable, mask: Lanes) -> None:
        counter.value = counter.value + self._code.intrinsic("ctpop", self._code.mask_bits(mask))

    def _counts(self, values: Lanes, size: Lanes, pivots: list[Lanes]) -> list[tuple[Lanes, Lanes]]:
        """How many values lie below each pivot, and how many at or below it."""
        counters = [[self._code.variable(0, kind="i64") for _ in range(2)] for _ in pivots]
        for at in self._code.loop(size, self._lanes):
            vector = self._vector(values, size, at)
            for pivot, (below, up_to) in zip(pivots, counters, strict=True):
                self._tally(below, vector < pivot)
                self._tally(up_to, vector <= pivot)
        return [(below.value, up_to.value) for below, up_to in counters]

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
            self._tally(count, inside)
        return count.value

    def _successor(self, values: Lanes, size: Lanes, rank: Lanes, found: Lanes) -> Lanes:
        code = self._code
        up_to, least = code.variable(0, kind="i64"), code.variable(math.inf, self._lanes)
        for at in code.loop(size, self._lanes):
            vector = self._vector(values, size, at)
            self._tally(up_to, vector <= found)
            least.value = code.smaller(code.select(vector > found, vector, math.inf), least.value)
        return code.select(up_to.value > rank + 1, found, code.across(least.value, code.smaller))
