"""The whole generated function: a loop over steps, which keeps the records.

It returns the number of steps that it completed. If that is too few, the next step met trouble and
has spoilt the state and the totals in memory.
"""

from collections.abc import Mapping
from typing import NamedTuple

from fixloop.engine.codegen import loops
from fixloop.engine.codegen.batches import Batches
from fixloop.engine.codegen.casts import Unrounded
from fixloop.engine.codegen.directing import DOWN
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.instructions import Operand
from fixloop.engine.codegen.jacobi import SingularValue
from fixloop.engine.codegen.llvm_text import Index, Lanes
from fixloop.engine.codegen.plan import Plan
from fixloop.engine.codegen.products import Product
from fixloop.engine.codegen.stages import EVERY_STEP, ON_REQUEST, ONCE, Stage
from fixloop.program.primitives import SCALAR

RUN = 8  # a record's values that lie side by side in memory are copied this many at a time


class Call(NamedTuple):
    """The function's last argument: whole numbers, and addresses as such."""

    x: int
    y: int
    rows: int
    first_row: int
    first_step: int
    steps: int
    seed: int
    steps_to_record: int  # before the first that is recorded
    record_every: int
    record: int  # a row for each recorded step
    record_places: int  # where in memory each value comes from, as `Places.of_record` has it
    record_width: int
    record_stride: int
    pool: int  # the same three, for the values whose ranks end the record's row
    pool_places: int
    pool_width: int
    ranker: int  # a function of the pool, where to write, and what to find
    ranks: int
    outputs: int  # a row for every step; 0 for none


def kernel_text(plan: Plan, name: str) -> str:
    frame = Frame(plan)
    _Kernel(frame).write()
    # The first two are one address. Told apart, a batch's reads keep no weight out of a register.
    pointers = (f"ptr noalias %{it}" for it in ("memory", "windows", "numbers", "call"))
    return frame.code.module(f"i64 @{name}({', '.join(pointers)})")


class _Kernel:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._code, self._layout = frame, frame.code, frame.layout
        fields = Lanes(frame.code, "ptr", 1, "%call")
        self._call = {
            name: frame.code.load(fields, at, kind="i64") for at, name in enumerate(Call._fields)
        }
        code, call = frame.code, self._call
        self._batches = Batches(frame, call)
        self._wait = code.variable(call["steps_to_record"])
        self._done, self._records = code.variable(0, kind="i64"), code.variable(0, kind="i64")
        self._stopped = code.label()
        self._unrounded: dict[int, Unrounded] = {}

    def write(self) -> None:
        frame, code, call = self._frame, self._code, self._call
        frame.seed = call["seed"]
        self._write_stages(ONCE)
        frame.rounding.switch(DOWN if frame.plan.rounds_down else None)
        code.leave_if(call["steps"] < 1, self._stopped)
        for _ in code.forever():
            self._batches.fill_for(self._done.value)
            if frame.plan.thorough:  # plain steps get a loop with nothing else in it
                unrecorded = code.smaller(self._wait.value, self._steps_left - 1)
                with frame.short_states_in_registers():
                    for _ in code.loop(code.smaller(unrecorded, self._steps_ready)):
                        self._write_step(plain=True)
            with code.when(self._steps_ready > 0):
                self._write_step(plain=False)
            code.leave_if(self._steps_left < 1, self._stopped)
        code.jump(self._stopped)
        self._write_return()

    @property
    def _steps_left(self) -> Lanes:
        return self._call["steps"] - self._done.value

    @property
    def _steps_ready(self) -> Lanes:
        return self._batches.ready.value - self._done.value

    def _write_step(self, plain: bool) -> None:
        """A plain step is neither recorded nor the last."""
        frame, code, call, taken = self._frame, self._code, self._call, self._done.value
        frame.step, recording = call["first_step"] + taken, self._wait.value.equals(0)
        special = recording | self._steps_left.equals(1)
        frame.detailed = not plain if frame.plan.thorough else special
        wait, counted = self._wait.value, {slot: it.value for slot, it in frame.counts.items()}
        self._wait.value = (
            wait if plain else code.select(recording, call["record_every"], wait)
        ) - 1
        with frame.rounding.only_inside(None):
            self._batches.move_on()
            self._write_stages(EVERY_STEP)
        if not plain:
            with code.when(recording), frame.rounding.only_inside(None):
                self._write_stages(ON_REQUEST)
        code.leave_if(frame.trouble.value.differs(0), self._stopped)
        for at, last in frame.last_step.items():
            last.value = frame.scalars[at]
        if not plain:
            with code.when(recording):
                self._write_counts(self._layout.counts, counted)
                self._write_record()
        if frame.lowered.output:
            with code.when(call["outputs"].differs(0)):
                self._write_output(frame.lowered.output, taken)
        self._done.value = taken + 1

    def _write_output(self, output: Operand, step: Lanes) -> None:
        frame, code = self._frame, self._code
        output = output.flipped() if frame.lowered.shape_of(output)[1] == 1 else output
        (rows, columns), home = frame.lowered.shape_of(output), self._layout.home(output)
        start = code.address(self._pointer("outputs"), step * (rows * columns))

        def copy(row: Index, column: Index, count: int) -> None:
            value = frame.read(home, Spot(row, column, 1, count))
            code.store(_with_unsigned_zeros(value), start, row * columns + column)

        for row in code.loop(rows):
            for column in code.loop(columns - columns % RUN, RUN):
                copy(row, column, RUN)
            if rest := columns % RUN:
                copy(row, columns - rest, rest)

    def _write_record(self) -> None:
        code, call = self._code, self._call
        row = code.address(self._pointer("record"), self._records.value * call["record_stride"])
        self._records.value = self._records.value + 1
        self._gather("record", row)
        with code.when(call["pool_width"] > 0):
            pool, results = self._pointer("pool"), code.address(row, call["record_width"])
            self._gather("pool", pool)
            code.call_at(self._pointer("ranker"), pool, results, self._pointer("ranks"))

    def _write_return(self) -> None:
        frame, code = self._frame, self._code
        frame.begin_stage()
        for at, peaks in frame.peaks.items():
            frame.note_peak(at, frame.masked_at_last(frame.instructions[at].shape, peaks.value))
        self._write_counts(self._layout.totals, {})
        frame.rounding.restore_callers()
        code.statement(f"ret {self._done.value}")

    def _write_stages(self, when: int) -> None:
        for stage in self._layout.stages:
            if stage.when == when:
                self._write_stage(stage)

    def _write_stage(self, stage: Stage) -> None:
        frame, first = self._frame, stage.members[0]
        op = frame.instructions[first].op
        frame.rounding.switch(frame.plan.modes.get(stage))
        frame.begin_stage()
        if op == "mac":
            Product(frame, first).write()
        elif op == "singular_value":
            SingularValue(frame, first).write()
        elif op == "row_maximum":
            loops.write_row_maximum(frame, first)
        elif stage.shape == SCALAR:
            loops.write_scalar(frame, first, self._unrounded)
        else:
            loops.StageLoop(frame, stage).write()

    def _write_counts(self, start: int, before: Mapping[int | None, Lanes]) -> None:
        frame = self._frame
        for slot, counter in frame.counts.items():
            assert slot is not None
            count = counter.value - before[slot] if before else counter.value
            self._code.store(count.to("sitofp", "double"), frame.memory, start + slot)

    def _gather(self, table: str, destination: Lanes) -> None:
        code, width, places = (
            self._code,
            self._call[f"{table}_width"],
            self._pointer(f"{table}_places"),
        )
        for first in code.loop(width, RUN):
            place = code.load(places, first, kind="i64")
            with code.when(place < 0):
                self._copy_out(~place, RUN, destination, first)
            with code.when(place >= 0):
                for column in code.loop(code.smaller(first + RUN, width), start=first):
                    self._copy_out(code.load(places, column, kind="i64"), 1, destination, column)

    def _copy_out(self, place: Lanes, count: int, destination: Lanes, column: Lanes) -> None:
        code = self._code
        for narrow in code.either(bool(self._layout.narrow) and (place & 1).differs(0)):
            value = code.load(
                self._frame.memory, place >> 1, count, "float" if narrow else "double"
            )
            code.store(_with_unsigned_zeros(value), destination, column)

    def _pointer(self, name: str) -> Lanes:
        return self._call[name].to("inttoptr", "ptr")


def _with_unsigned_zeros(value: Lanes) -> Lanes:
    return value.code.select(value.equals(0), 0, value).exactly()
