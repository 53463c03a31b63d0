"""Code that brings each batch of x and y into memory. Rows go round at the end of the data.

Where lanes run along the batch, its rows must be turned round. If all the data fit the layout's
window and will be used again, that is done once, and each step reads its own part of the window.
"""

from collections.abc import Mapping

from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.llvm_text import Index, Lanes

_SHUFFLED_COLUMNS = 4  # with more, picking out single values takes fewer operations


class Batches:
    def __init__(self, frame: Frame, call: Mapping[str, Lanes]) -> None:
        self._frame, self._code, self._layout = frame, frame.code, frame.layout
        self._call, self._rows = call, call["rows"]
        self._row = self._code.variable(call["first_row"])
        self._inputs = [at for at, it in enumerate(frame.instructions) if it.op == "rows"]
        self._batch = frame.instructions[self._inputs[0]].shape[0] if self._inputs else 0
        self._filled = self._code.variable(False, kind="i1")

    def load_next(self) -> None:
        code, batch, first, window = self._code, self._batch, self._row.value, self._layout.window
        if not self._inputs:
            return
        self._copy([at for at in self._inputs if at not in window], first, batch)
        if window:
            whole = self._rows + batch
            reused = whole * 2 <= self._call["steps"] * batch
            resident = reused & (whole <= min(window.values()))
            with code.when(~self._filled.value):
                self._copy(
                    list(window),
                    code.select(resident, first * 0, first),
                    code.select(resident, whole, batch),
                )
                self._filled.value = resident
            start = code.select(resident, first, 0)
            homes = (self._layout.homes[at] for at in window)
            self._frame.offsets = {(home.start, home.kind): start for home in homes}
        following = first + batch
        self._row.value = code.select(following < self._rows, following, following - self._rows)
        if batch > 1:
            with code.when(self._row.value >= self._rows):  # a batch longer than the data
                self._row.value = self._row.value % self._rows

    def _copy(self, inputs: list[int], first: Lanes, count: Index) -> None:
        """Rows from `first` on, to the start of these inputs' homes, in unbroken stretches."""
        code, self._frame.offsets = self._code, {}
        if not inputs:
            return
        if self._batch == 1:
            for at in inputs:
                self._copy_row(at, first, 0)
            return
        for unbroken in code.either(first + count <= self._rows):
            if unbroken:
                for at in inputs:
                    self._copy_block(at, first, count)
                continue
            row = code.variable(first)
            for sample in code.loop(count):
                for at in inputs:
                    self._copy_row(at, row.value, sample)
                row.value = code.select((row.value + 1).equals(self._rows), 0, row.value + 1)

    def _copy_block(self, at: int, first: Lanes, count: Index) -> None:
        layout = self._layout
        whole: Index = 0
        if layout.axis(self._frame.instructions[at].shape) == 0:
            together = layout.lanes(self._batch)
            whole = count & -together
            for sample in self._code.loop(whole, together):
                self._copy_turned(at, first + sample, sample, together)
        for sample in self._code.loop(count, start=whole):
            self._copy_row(at, first + sample, sample)

    def _copy_turned(self, at: int, row: Lanes, sample: Index, together: int) -> None:
        """So many rows, as a vector for each column."""
        code, columns = self._code, self._frame.instructions[at].shape[1]
        if columns <= _SHUFFLED_COLUMNS:
            block = self._as_stored(at, self._load(at, row * columns, together * columns))
            for column in range(columns):
                lanes = code.shuffle(block, block, range(column, block.count, columns))
                self._write(at, Spot(sample, column, 0, together), lanes)
            return
        for column in code.loop(columns, unroll=4):
            values = [self._load(at, (row + n) * columns + column) for n in range(together)]
            self._write(at, Spot(sample, column, 0, together), code.gather(values))

    def _copy_row(self, at: int, row: Lanes, sample: Index) -> None:
        code, columns = self._code, self._frame.instructions[at].shape[1]
        count = self._layout.lanes(columns) if self._layout.homes[at].strides[1] == 1 else 1
        whole = columns - columns % count
        for column in code.loop(whole, count, unroll=4):
            values = self._load(at, row * columns + column, count)
            self._write(at, Spot(sample, column, 1, count), values)
        if rest := columns - whole:
            last = self._load(at, row * columns + whole, rest)
            self._write(at, Spot(sample, whole, 1, count), last.padded(count))

    def _load(self, at: int, place: Lanes, count: int = 1) -> Lanes:
        data = self._call[self._frame.instructions[at].options["name"]].to("inttoptr", "ptr")
        return self._code.load(data, place, count)

    def _as_stored(self, at: int, values: Lanes) -> Lanes:
        narrows = at in self._layout.narrow and values.kind == "double"
        return values.to_binary32() if narrows else values

    def _write(self, at: int, spot: Spot, values: Lanes) -> None:
        self._frame.write(self._layout.homes[at], spot, self._as_stored(at, values))
