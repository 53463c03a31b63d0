"""Code for the sums over a whole tensor that one loop takes (clause PROGRAM-6)."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.accumulating import Unchecked, checked_sum
from fixloop.engine.codegen.directing import DOWN, NEAREST
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.llvm_text import Lanes, Variable
from fixloop.engine.codegen.stages import Stage


class Sums:
    """Each lane keeps a part of a sum that may take any order. The others follow the loop."""

    def __init__(self, frame: Frame, stage: Stage, lanes: int) -> None:
        self._frame, self._code, self._shape = frame, frame.code, stage.shape
        self._sums = [at for at in stage.members if frame.instructions[at].op == "sum"]
        self._parts: dict[int, Variable] = {}
        self.in_order: Lanes | bool = not all(map(self._may_take_any_order, self._sums))
        """Whether the sums are taken term by term, which they are together if any must be."""
        if self.in_order:
            return
        for at in self._sums:
            zero = Unchecked(frame, at).zero(lanes)
            self._parts[at] = (
                self._code.variable(0, kind="i64")
                if self._counts(at)
                else self._code.variable(zero)
            )
        flagged = (at for at in self._sums if frame.routes[at].unchecked == "flag")
        if lowered := [frame.number(at, "flag").equals(0) for at in flagged]:
            self.in_order = reduce(operator.or_, lowered)

    def _may_take_any_order(self, at: int) -> bool:
        frame = self._frame
        return frame.routes[at].unchecked != "never" and not Unchecked(frame, at).keeps_order

    def _counts(self, at: int) -> bool:
        """Whether its terms are 0 or 1, so that it can count the bits of a mask."""
        it = self._frame.instructions[at]
        return it.floating and len(it.operands) == 2 and self._frame.lowered.is_flag(it.operands[1])

    def add(self, spot: Spot, local: Mapping[int, Lanes]) -> None:
        frame, code = self._frame, self._code
        for at, part in self._parts.items():
            terms = frame.instructions[at].operands[1:]
            if self._counts(at):
                flags = local.get(terms[0].at)
                if flags is None or flags.kind != "i1":
                    flags = frame.fetch(terms[0], spot, local, frame.kind(at)).differs(0)
                part.value = part.value + frame.how_many(spot, flags)
                continue
            factors = [frame.fetch(it, spot, local, frame.kind(at)) for it in terms]
            total = Unchecked(frame, at).plus(part.value, factors)
            mask = frame.masked_at_once(self._shape, spot).mask
            part.value = total if mask is None else code.select(mask, total, part.value)

    def finish(self) -> None:
        frame, code = self._frame, self._code
        totals = {at: code.variable(0) for at in self._sums}
        unreduced = {at: code.variable(0, self._lanes_left(at)) for at in self._sums}
        for in_order in code.either(self.in_order) if self._sums else ():
            for at in self._sums:
                scalars, vectors = self._addends(at, in_order)
                if in_order or self._lanes_left(at) == 1:
                    totals[at].value = self._folded(scalars + vectors, 1)
                else:
                    totals[at].value = self._folded(scalars, 1)
                    unreduced[at].value = self._folded(vectors, self._lanes_left(at))
            if in_order:
                self._add_in_order(totals)
        for at in self._sums:
            frame.settle(at, totals[at].value)
            if self._lanes_left(at) > 1:
                scalars = (
                    self._addends(at, True)[0] if self.in_order is False else [totals[at].value]
                )
                frame.unreduced[at] = (scalars, [unreduced[at].value])

    def _addends(self, at: int, in_order: bool) -> tuple[list[Lanes], list[Lanes]]:
        """The scalars and vectors that make up a sum's start, and its parts unless `in_order`."""
        frame, start = self._frame, self._frame.instructions[at].operands[0]
        if start.at in frame.unreduced:
            scalars, vectors = frame.unreduced[start.at]
        else:
            is_zero = frame.instructions[start.at].constant == 0
            scalars, vectors = [] if is_zero else [frame.fetch(start, Spot())], []
        if in_order:
            return scalars, vectors
        if self._counts(at):
            return [*scalars, self._parts[at].value.to("sitofp", "double")], vectors
        part = Unchecked(frame, at).closed(self._parts[at].value)
        return scalars, [*vectors, frame.masked_at_last(self._shape, part).exactly()]

    def _lanes_left(self, at: int) -> int:
        """A sum that only starts another leaves its lanes for that one to add up."""
        frame = self._frame
        if at not in frame.lowered.continued or at not in self._parts or self._counts(at):
            return 1
        most = max(it.count for it in [*self._addends(at, True)[1], self._parts[at].value])
        return min(most, compiling.most_lanes())

    def _folded(self, addends: list[Lanes], count: int) -> Lanes:
        """A vector of `count` lanes, which add up to the same as all lanes of these."""
        code = self._code
        total, *narrower = sorted(addends, key=lambda it: -it.count) or [code.spread(0, count)]
        for addend in narrower:
            total = code.across(total, operator.add, max(addend.count, count))
            total = total + addend.padded(total.count)
        return code.across(total, operator.add, count)

    def _add_in_order(self, totals: dict[int, Variable]) -> None:
        """Side by side, so that each sum runs while the others wait for an addition."""
        frame, together = self._frame, defaultdict[tuple[bool, str], list[int]](list)
        for at in totals:
            mode = DOWN if frame.routes[at].path == DOWN else NEAREST
            together[frame.instructions[at].options["by_column"], mode].append(at)
        for (by_column, mode), sums in together.items():
            with frame.rounding.only_inside(mode):
                for spot in self._spots_in_order(by_column):
                    for at in sums:
                        factors = [
                            frame.fetch(it, spot) for it in frame.instructions[at].operands[1:]
                        ]
                        totals[at].value = checked_sum(frame, at, spot, totals[at].value, factors)

    def _spots_in_order(self, by_column: bool) -> Iterator[Spot]:
        for outer in self._code.loop(self._shape[by_column]):
            for inner in self._code.loop(self._shape[1 - by_column]):
                yield Spot(inner, outer) if by_column else Spot(outer, inner)
