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
from fixloop.program.ranges import FLAG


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
        it, analysis = self._frame.instructions[at], self._frame.plan.analysis
        return it.floating and len(it.operands) == 2 and analysis.uncast[at] == FLAG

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
            part.value = total if spot.mask is None else code.select(spot.mask, total, part.value)

    def finish(self) -> None:
        frame, code = self._frame, self._code
        totals = {at: code.variable(0) for at in self._sums}
        unreduced = {at: code.variable(0, self._lanes_left(at)) for at in self._sums}
        for in_order in code.either(self.in_order) if self._sums else ():
            for at in self._sums:
                start = frame.instructions[at].operands[0]
                total, lanes = frame.fetch(start, Spot()), frame.unreduced.get(start.at, [])
                if not in_order and self._counts(at):
                    total = total + self._parts[at].value.to("sitofp", "double")
                elif not in_order:
                    lanes = [*lanes, Unchecked(frame, at).closed(self._parts[at].value).exactly()]
                count = self._lanes_left(at)
                if lanes and (in_order or count == 1):
                    folded = self._folded(lanes, 1)
                    total = (
                        folded
                        if frame.plan.analysis.range_of(start).bound == 0
                        and start.at not in frame.unreduced
                        else total + folded
                    )
                elif lanes:
                    unreduced[at].value = self._folded(lanes, count)
                totals[at].value = total
            if in_order:
                self._add_in_order(totals)
        for at in self._sums:
            frame.settle(at, totals[at].value)
            if self._lanes_left(at) > 1:
                frame.unreduced[at] = [unreduced[at].value]

    def _lanes_left(self, at: int) -> int:
        """A sum that only starts another leaves its lanes for that one to add up."""
        frame = self._frame
        if at not in frame.lowered.continued or at not in self._parts or self._counts(at):
            return 1
        start = frame.unreduced.get(frame.instructions[at].operands[0].at, [])
        most = max(it.count for it in [*start, self._parts[at].value])
        return min(most, compiling.most_lanes())

    def _folded(self, vectors: list[Lanes], count: int) -> Lanes:
        """A vector of `count` lanes, which add up to the same as all of these."""
        code, (total, *narrower) = self._code, sorted(vectors, key=lambda it: -it.count)
        for vector in narrower:
            total = code.across(total, operator.add, max(vector.count, count))
            total = total + vector.padded(total.count)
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
