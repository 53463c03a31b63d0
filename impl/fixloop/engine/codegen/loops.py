"""Code for a stage: one loop over its shape, which makes all of its values."""

import math
from collections.abc import Iterator

from fixloop.engine.codegen.casts import Unrounded
from fixloop.engine.codegen.elements import Element
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.guessing import Guesses, early_scalar
from fixloop.engine.codegen.instructions import REDUCTIONS
from fixloop.engine.codegen.llvm_text import Lanes
from fixloop.engine.codegen.stages import EVERY_STEP, Stage
from fixloop.engine.codegen.sums import Sums
from fixloop.program.primitives import Shape

_UNROLLED_INSTRUCTIONS = 12


def spots(frame: Frame, shape: Shape, unroll: int = 1, backward: bool = False) -> Iterator[Spot]:
    layout, code = frame.layout, frame.code
    axis = layout.axis(shape)
    count = layout.lanes(shape[axis])
    whole = shape[axis] - shape[axis] % count
    outer_unroll = max(unroll // layout.vectors(shape[axis]), 1)
    for turn in code.loop(shape[1 - axis], unroll=outer_unroll):
        across = turn * -1 + (shape[1 - axis] - 1) if backward else turn
        for along in code.loop(whole, count, unroll):
            yield frame.spot(shape, axis, along, across)._replace(mask=None)
        if whole < shape[axis]:
            yield frame.spot(shape, axis, whole, across)


def write_scalar(frame: Frame, at: int, unrounded: dict[int, Unrounded]) -> None:
    """`unrounded` gathers what the casts of all scalars started from."""
    it = frame.instructions[at]
    if it.op == "store":
        frame.write(frame.layout.home(it.operands[0]), Spot(), frame.fetch(it.operands[1], Spot()))
    elif it.op == "maximum":
        frame.settle(at, frame.code.larger(frame.fetch(it.operands[0], Spot()), -math.inf))
    else:
        value = Element(frame, at, Spot()).value({}, unrounded)
        frame.settle(at, early_scalar(frame, at, value))


def write_row_maximum(frame: Frame, at: int) -> None:
    it, code = frame.instructions[at], frame.code
    for spot in spots(frame, it.shape):
        greatest = code.variable(-math.inf, spot.lanes, frame.kind(at))
        for column in code.loop(frame.lowered.shape_of(it.operands[0])[1]):
            value = frame.fetch(it.operands[0], spot._replace(column=column), None, frame.kind(at))
            greatest.value = code.larger(value, greatest.value)
        frame.measure(at, spot, greatest.value)
        if at in frame.layout.homes:
            frame.write(frame.layout.homes[at], spot, greatest.value)


class StageLoop:
    def __init__(self, frame: Frame, stage: Stage) -> None:
        self._frame, self._code, self._stage = frame, frame.code, stage
        self._count = frame.layout.lanes(stage.shape[frame.layout.axis(stage.shape)])
        ops = {at: frame.instructions[at].op for at in stage.members}
        self._values = [at for at, op in ops.items() if op not in (*REDUCTIONS, "store")]
        self._stores = [at for at, op in ops.items() if op == "store"]
        self._sums = Sums(frame, stage, self._count)
        self._guesses = Guesses(frame, stage.members)
        self._maxima = {
            at: self._code.variable(-math.inf, self._count, frame.kind(at))
            for at, op in ops.items()
            if op == "maximum"
        }

    def write(self) -> None:
        frame, layout = self._frame, self._frame.layout
        has_extras = layout.optional.union(layout.last_only).intersection(self._stage.members)
        with frame.finite_checks_put_off(self._count):
            for detailed in self._code.either(self._when_detailed() if has_extras else True):
                self._write_loop(detailed)
        for at, greatest in self._maxima.items():
            frame.settle(at, self._code.across(greatest.value, self._code.larger))
        self._sums.finish()

    def _when_detailed(self) -> Lanes | bool:
        detailed = self._frame.detailed if self._stage.when == EVERY_STEP else True
        in_order = self._sums.in_order
        if detailed is True or in_order is False:
            return detailed
        return in_order if detailed is False or in_order is True else in_order | detailed

    def _write_loop(self, detailed: bool) -> None:
        """Unless `detailed`, it stores only what the step itself goes on to read."""
        unroll = min(max(_UNROLLED_INSTRUCTIONS // len(self._stage.members), 1), 4)
        unroll = self._frame.unrolled(unroll, 16)
        if self._values or self._stores or self._maxima or self._sums.in_order is not True:
            # Updating a matrix from its end finds the part that was read last still in the cache.
            for spot in self._with_spare_peaks(
                spots(self._frame, self._stage.shape, unroll, backward=bool(self._stores))
            ):
                local: dict[int, Lanes] = {}
                unrounded: dict[int, Unrounded] = {}
                for at in self._values:
                    local[at] = Element(self._frame, at, spot).value(local, unrounded)
                    if at == self._guesses.checked:
                        local[at] = self._guesses.early(spot, local)
                    self._frame.measure(at, spot, local[at])
                self._raise_maxima(spot, local)
                self._sums.add(spot, local)
                self._store(spot, local, detailed)

    def _with_spare_peaks(self, walk: Iterator[Spot]) -> Iterator[Spot]:
        """A loop of one cast would wait for its peak, so two variables take turns at it."""
        peak = self._frame.peaks.get(self._stage.members[0])
        if peak is None or len(self._stage.members) > 1:
            yield from walk
            return
        spare = self._code.variable(peak.value)
        for spot in walk:
            yield spot
            peak.value, spare.value = spare.value, peak.value
        peak.value = self._code.larger(spare.value, peak.value)

    def _raise_maxima(self, spot: Spot, local: dict[int, Lanes]) -> None:
        frame = self._frame
        for at, greatest in self._maxima.items():
            value = frame.fetch(frame.instructions[at].operands[0], spot, local, frame.kind(at))
            greatest.value = self._code.larger(frame.inside(spot, value, -math.inf), greatest.value)

    def _store(self, spot: Spot, local: dict[int, Lanes], detailed: bool) -> None:
        frame, layout = self._frame, self._frame.layout
        homed = (at for at in self._values if at in layout.homes and at not in layout.aliases)
        writes = [(at, local[at]) for at in homed if detailed or at not in layout.optional]
        for at in self._stores:
            state, new = frame.instructions[at].operands
            if detailed or at not in layout.last_only:
                writes.append(
                    (state.at, frame.fetch(new, spot, local, layout.homes[state.at].kind))
                )
        for at, value in writes:
            frame.write(layout.homes[at], spot, value)
