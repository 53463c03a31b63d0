"""Code for a stage: one loop over its shape, which makes all of its values."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from fixloop.engine.codegen.accumulating import Unchecked, checked_sum
from fixloop.engine.codegen.casts import Unrounded
from fixloop.engine.codegen.directing import DOWN, NEAREST
from fixloop.engine.codegen.elements import Element
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.instructions import REDUCTIONS
from fixloop.engine.codegen.llvm_text import Lanes, Variable
from fixloop.engine.codegen.stages import EVERY_STEP, Stage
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


def write_scalar(frame: Frame, at: int) -> None:
    it = frame.instructions[at]
    if it.op == "store":
        frame.write(frame.layout.home(it.operands[0]), Spot(), frame.fetch(it.operands[1], Spot()))
    elif it.op == "maximum":
        frame.settle(at, frame.code.larger(frame.fetch(it.operands[0], Spot()), -math.inf))
    else:
        frame.settle(at, Element(frame, at, Spot()).value({}, {}))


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
        self._sums = [at for at, op in ops.items() if op == "sum"]
        self._maxima = {
            at: self._code.variable(-math.inf, self._count, frame.kind(at))
            for at, op in ops.items()
            if op == "maximum"
        }
        self._partial = {at: self._partial_sum(at) for at in self._sums if self._any_order(at)}
        self._in_order = self._when_in_order()

    def write(self) -> None:
        frame, layout = self._frame, self._frame.layout
        has_extras = layout.optional.union(layout.last_only).intersection(self._stage.members)
        detailed = self._when_detailed() if has_extras else True
        with frame.finite_checks_put_off(self._count):
            with self._code.when(detailed):
                self._write_loop(detailed=True)
            if isinstance(detailed, Lanes):
                with self._code.when(~detailed):
                    self._write_loop(detailed=False)
        for at, greatest in self._maxima.items():
            frame.settle(at, self._code.across(greatest.value, self._code.larger))
        if self._sums:
            self._finish_sums()

    def _any_order(self, at: int) -> bool:
        frame = self._frame
        return frame.routes[at].unchecked != "never" and not Unchecked(frame, at).keeps_order

    def _partial_sum(self, at: int) -> Variable:
        return self._code.variable(Unchecked(self._frame, at).zero(self._count))

    def _when_in_order(self) -> Lanes | bool:
        """Whether the sums are taken term by term, which they are together if any must be."""
        frame = self._frame
        if len(self._partial) < len(self._sums):
            self._partial = {}
            return True
        flags = [
            frame.number(at, "flag") for at in self._sums if frame.routes[at].unchecked == "flag"
        ]
        return reduce(operator.or_, (flag.equals(0) for flag in flags)) if flags else False

    def _when_detailed(self) -> Lanes | bool:
        detailed = self._frame.detailed if self._stage.when == EVERY_STEP else True
        if detailed is True or self._in_order is True:
            return True
        return detailed if self._in_order is False else self._in_order | detailed

    def _write_loop(self, detailed: bool) -> None:
        """Unless `detailed`, it stores only what the step itself goes on to read."""
        unroll = min(max(_UNROLLED_INSTRUCTIONS // len(self._stage.members), 1), 4)
        if self._values or self._stores or self._maxima or self._partial:
            # Updating a matrix from its end finds the part that was read last still in the cache.
            for spot in spots(self._frame, self._stage.shape, unroll, backward=bool(self._stores)):
                local: dict[int, Lanes] = {}
                unrounded: dict[int, Unrounded] = {}
                for at in self._values:
                    local[at] = Element(self._frame, at, spot).value(local, unrounded)
                    self._frame.measure(at, spot, local[at])
                self._reduce(spot, local)
                self._store(spot, local, detailed)

    def _reduce(self, spot: Spot, local: dict[int, Lanes]) -> None:
        frame, code = self._frame, self._code
        for at, greatest in self._maxima.items():
            value = frame.fetch(frame.instructions[at].operands[0], spot, local, frame.kind(at))
            greatest.value = code.larger(frame.inside(spot, value, -math.inf), greatest.value)
        for at, partial in self._partial.items():
            terms, mask = frame.instructions[at].operands[1:], spot.mask
            factors = [frame.fetch(it, spot, local, frame.kind(at)) for it in terms]
            total = Unchecked(frame, at).plus(partial.value, factors)
            partial.value = total if mask is None else code.select(mask, total, partial.value)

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

    def _finish_sums(self) -> None:
        frame, code = self._frame, self._code
        starts = {at: frame.fetch(frame.instructions[at].operands[0], Spot()) for at in self._sums}
        totals = {at: code.variable(start) for at, start in starts.items()}
        for at, partial in self._partial.items():
            lanes = Unchecked(frame, at).closed(partial.value).exactly()
            totals[at].value = starts[at] + code.across(lanes, operator.add)
        if self._in_order is not False:
            with code.when(self._in_order):
                for at, start in starts.items():
                    totals[at].value = start
                together = defaultdict[tuple[bool, str], dict[int, Variable]](dict)
                for at, total in totals.items():
                    mode = DOWN if frame.routes[at].path == DOWN else NEAREST
                    together[frame.instructions[at].options["by_column"], mode][at] = total
                for (by_column, mode), chosen in together.items():
                    with frame.rounding.only_inside(mode):
                        self._add_in_order(chosen, by_column)
        for at, total in totals.items():
            frame.settle(at, total.value)

    def _add_in_order(self, totals: dict[int, Variable], by_column: bool) -> None:
        """Side by side, so that each sum runs while the others wait for an addition."""
        frame, shape = self._frame, self._stage.shape
        for outer in self._code.loop(shape[by_column]):
            for inner in self._code.loop(shape[1 - by_column]):
                spot = Spot(inner, outer) if by_column else Spot(outer, inner)
                for at, total in totals.items():
                    factors = [frame.fetch(it, spot) for it in frame.instructions[at].operands[1:]]
                    total.value = checked_sum(frame, at, spot, total.value, factors)
