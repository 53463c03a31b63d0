"""Code that brings x and y into their windows, where each step reads its own batch.

A window takes many batches at a time, turned round if lanes run along the batch. If all the data
fit and will be used again, it is filled just once. Rows go round at the end of the data.
"""

from collections.abc import Mapping

from fixloop.engine.codegen.casts import Cast
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.llvm_text import Index, Lanes

_SHUFFLED_COLUMNS = 4  # with more, picking out single values takes fewer operations
_PASSING_VALUES = 1024  # data that are read once come in so many, which stay in the first cache
_NEVER = 1 << 62


class Batches:
    def __init__(self, frame: Frame, call: Mapping[str, Lanes]) -> None:
        self._frame, self._code, self._layout = frame, frame.code, frame.layout
        self._call, self._windows, code = call, frame.layout.windows, frame.code
        shapes = [frame.instructions[at].shape for at in self._windows] or [(1, 1)]
        self._batch = batch = shapes[0][0]
        rows, room = call["rows"], min((it.rows for it in self._windows.values()), default=0)
        stays = (rows + batch <= room) & ((rows + batch) * 2 <= call["steps"] * batch)
        passing = max(_PASSING_VALUES // (batch * sum(columns for _, columns in shapes)), 1)
        self._steps_a_fill = code.select(stays, call["steps"], passing)
        self._most_rows = code.select(stays, rows + batch, _NEVER)
        self._period = code.select(stays, rows, _NEVER)
        self._stride = code.spread(batch, 1, "i64") % self._period
        self._row = code.variable(call["first_row"])  # of the data, where the next fill starts
        self._start = code.variable(0, kind="i64")  # of the next batch, in the window
        self.ready = code.variable(0, kind="i64")
        """The number of the call's first step whose batch is not yet in the window."""

    def fill_for(self, step: Lanes) -> None:
        code, frame = self._code, self._frame
        with code.when(step.equals(self.ready.value)):
            steps = code.smaller(self._steps_a_fill, self._call["steps"] - step)
            count = code.smaller(steps * self._batch, self._most_rows)
            self.ready.value, self._start.value = step + steps, 0
            frame.bases = {
                (it.home.start, it.home.kind): frame.windows for it in self._windows.values()
            }
            self._copy(count)
            for at, cast in frame.plan.cast_on_loading.items():
                self._cast(at, cast, count)

    def move_on(self) -> None:
        """Show the code that follows the next batch."""
        code, frame, start = self._code, self._frame, self._start.value
        for home in (it.home for it in self._windows.values()):
            batch = code.address(frame.windows, start * home.strides[0], home.kind)
            frame.bases[home.start, home.kind] = batch
        later = start + self._stride
        self._start.value = code.select(later < self._period, later, later - self._period)

    def _copy(self, count: Lanes) -> None:
        """So many rows, in unbroken stretches."""
        code, rows = self._code, self._call["rows"]
        copied, done = code.variable(0, kind="i64"), code.label()
        for _ in code.forever():
            first, place = self._row.value, copied.value
            stretch = code.smaller(count - place, rows - first)
            for at in self._windows:
                self._copy_stretch(at, first, place, stretch)
            self._row.value = code.select((first + stretch).equals(rows), 0, first + stretch)
            copied.value = place + stretch
            code.leave_if(copied.value >= count, done)
        code.jump(done)

    def _copy_stretch(self, at: int, first: Lanes, place: Lanes, count: Lanes) -> None:
        whole: Index = 0
        if self._windows[at].axis == 0:
            together = self._layout.most_lanes
            whole = count & -together
            for row in self._code.loop(whole, together):
                self._copy_turned(at, first + row, place + row, together)
        for row in self._code.loop(count, start=whole):
            self._copy_row(at, first + row, place + row)

    def _copy_turned(self, at: int, row: Lanes, place: Lanes, together: int) -> None:
        """So many rows, as a vector for each column."""
        code, columns = self._code, self._frame.instructions[at].shape[1]
        if columns <= _SHUFFLED_COLUMNS:
            block = self._as_stored(at, self._load(at, row * columns, together * columns))
            for column in range(columns):
                lanes = code.shuffle(block, block, range(column, block.count, columns))
                self._write(at, Spot(place, column, 0, together), lanes)
            return
        for column in code.loop(columns):
            values = [self._load(at, (row + n) * columns + column) for n in range(together)]
            self._write(at, Spot(place, column, 0, together), code.gather(values))

    def _copy_row(self, at: int, row: Lanes, place: Lanes) -> None:
        code, columns = self._code, self._frame.instructions[at].shape[1]
        count = self._layout.lanes(columns) if self._windows[at].axis else 1
        whole = columns - columns % count
        for column in code.loop(whole, count, unroll=4):
            values = self._load(at, row * columns + column, count)
            self._write(at, Spot(place, column, 1, count), values)
        if rest := columns - whole:
            last = self._load(at, row * columns + whole, rest)
            self._write(at, Spot(place, whole, 1, count), last.padded(count))

    def _cast(self, at: int, cast: int, count: Lanes) -> None:
        """So many rows, in place. Zeros after each line keep stale values out of the peak."""
        frame, code, (home, _, axis) = self._frame, self._code, self._windows[at]
        lanes, kind = self._layout.most_lanes, frame.kind(cast)
        lines, length = 1 if axis else frame.instructions[at].shape[1], count * home.strides[0]
        peaks, flat = [code.variable(0, lanes, kind) for _ in range(2)], (1, home.strides[1])
        home = home._replace(strides=flat)
        frame.begin_stage()
        for line in code.loop(lines):
            frame.write(home, Spot(length, line, 0, lanes), code.spread(0, 1, home.kind))
            for first in code.loop(length, lanes):
                spot = Spot(first, line, 0, lanes)
                value = Cast(frame, cast, spot).of("single", [frame.read(home, spot).exactly(kind)])
                frame.write(home, spot, value)
                # Two variables take turns, so that the loop does not wait for either.
                peaks[0].value, peaks[1].value = (
                    peaks[1].value,
                    code.larger(abs(value), peaks[0].value),
                )
        frame.note_peak(cast, code.larger(peaks[0].value, peaks[1].value))

    def _load(self, at: int, place: Lanes, count: int = 1) -> Lanes:
        data = self._call[self._frame.instructions[at].options["name"]].to("inttoptr", "ptr")
        return self._code.load(data, place, count)

    def _as_stored(self, at: int, values: Lanes) -> Lanes:
        narrows = at in self._layout.narrow and values.kind == "double"
        return values.to_binary32() if narrows else values

    def _write(self, at: int, spot: Spot, values: Lanes) -> None:
        self._frame.write(self._windows[at].home, spot, self._as_stored(at, values))
