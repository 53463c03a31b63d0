"""The axis that lanes run along in the tensors of each shape.

Fuller vectors mean fewer operations, but a matrix product must turn a factor round if its lanes run
the other way. So the axes are chosen together, for the least estimated work in a step.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping
from itertools import product

from fixloop.engine.codegen.instructions import Instruction, Lowered, Operand
from fixloop.engine.codegen.stages import EVERY_STEP, Stage, stages_of
from fixloop.program.primitives import Shape

# Work on one vector, where an instruction in a loop counts 1. Fitted to timings of all choices.
_TERM, _CHECKED_TERM, _SHUFFLE, _LANE_SUM, _OUTPUT, _LOOP = 2, 4, 2, 6, 4, 1


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Axes:
    def __init__(
        self, lowered: Lowered, most_lanes: int, least_lanes: int, in_order: frozenset[int]
    ) -> None:
        """The matrix products `in_order` must add their terms one by one."""
        self.lowered, self._in_order = lowered, in_order
        self.most_lanes, self._least_lanes = most_lanes, least_lanes
        self._parameter_shapes = {it.shape for it in lowered.instructions if it.op == "stored"}
        self._chosen: dict[Shape, int] = {}
        self._choose([it for it in stages_of(lowered) if it.when == EVERY_STEP])

    def lanes(self, extent: int) -> int:
        lanes = min(self.most_lanes, power_of_two(extent))
        return lanes if lanes == 1 else max(lanes, self._least_lanes)

    def vectors(self, extent: int) -> int:
        return -(-extent // self.lanes(extent))

    def vectors_in(self, shape: Shape) -> int:
        return self._vectors_along(shape, self.axis(shape))

    def axis(self, shape: Shape) -> int:
        return self._chosen[shape] if shape in self._chosen else self._fuller_axis(shape)

    def runs_along_sums(self, it: Instruction) -> bool:
        """Whether a matrix product that may take any order had best give each sum a vector."""
        return self._work_along_sums(it) < self._work_across_sums(it, _TERM)

    def _vectors_along(self, shape: Shape, axis: int) -> int:
        return self.vectors(shape[axis]) * shape[1 - axis]

    def _fuller_axis(self, shape: Shape) -> int:
        """A near tie goes to a layer's outputs, which suits the forward pass and the gradient."""
        if 1 in shape:
            return int(shape[0] == 1)
        usual = 0 if shape in self._parameter_shapes else 1
        vectors, others = (self._vectors_along(shape, it) for it in (usual, 1 - usual))
        return usual if vectors <= 1.4 * others else 1 - usual

    def _choose(self, stages: list[Stage]) -> None:
        """Turn the few shapes of one stage in every way, until no stage gains by that."""
        shapes = {it: self._matrices(it) for it in stages}
        sharing = defaultdict[Shape, list[Stage]](list)
        for stage, own in shapes.items():
            for shape in own:
                sharing[shape].append(stage)
        self._chosen = chosen = {it: self._fuller_axis(it) for it in sharing}

        @functools.cache
        def work(stage: Stage, *_axes: int) -> float:
            """The axes that its shapes now have are given only as the cache's key."""
            return self._work(stage)

        def work_with(turned: Mapping[Shape, int]) -> float:
            chosen.update(turned)
            touched = {stage for shape in turned for stage in sharing[shape]}
            return sum(work(it, *map(chosen.get, shapes[it])) for it in touched)

        before = None
        while chosen != before:
            before = dict(chosen)
            for own in dict.fromkeys(shapes.values()):
                sides = [(chosen[it], 1 - chosen[it]) for it in own]  # so a tie changes nothing
                ways = (dict(zip(own, axes, strict=True)) for axes in product(*sides))
                chosen.update(min(ways, key=work_with))

    def _matrices(self, stage: Stage) -> tuple[Shape, ...]:
        """The shapes whose axes bear on a stage's work."""
        instructions = self.lowered.instructions
        first = instructions[stage.members[0]]
        factors = first.operands[1:3] if first.op == "mac" else ()
        shapes = stage.shape, *(instructions[it.at].shape for it in factors)
        return tuple(dict.fromkeys(it for it in shapes if 1 not in it))

    def _work(self, stage: Stage) -> float:
        at = stage.members[0]
        it, vectors = self.lowered.instructions[at], self.vectors_in(stage.shape)
        if it.op != "mac":
            return vectors * (len(stage.members) + _LOOP)
        if at in self._in_order:
            terms = self._work_across_sums(it, _TERM if it.floating else _CHECKED_TERM)
        else:
            terms = min(self._work_across_sums(it, _TERM), self._work_along_sums(it))
        return vectors * _OUTPUT + terms

    def _work_across_sums(self, it: Instruction, term: int) -> float:
        axis, depth = self.axis(it.shape), self._depth(it)
        work = self.vectors_in(it.shape) * depth * term
        if not self._lies_along(it.operands[1 + axis], 1 - axis):
            return work
        side = min(self.lanes(depth), self.lanes(it.shape[axis]))
        squares = -(-depth // side) * -(-it.shape[axis] // side)
        return work + squares * side * (side.bit_length() - 1) * _SHUFFLE

    def _work_along_sums(self, it: Instruction) -> float:
        left, right = it.operands[1:3]
        if not (self._lies_along(left, 1) and self._lies_along(right, 0)):
            return float("inf")
        extent = it.shape[self.axis(it.shape)]
        sums = self.vectors_in(it.shape) * min(self.lanes(extent), extent)
        return sums * (self.vectors(self._depth(it)) * _TERM + _LANE_SUM)

    def _depth(self, it: Instruction) -> int:
        return self.lowered.shape_of(it.operands[1])[1]

    def _lies_along(self, operand: Operand, axis: int) -> bool:
        """Whether it has several values side by side in memory, along that axis."""
        own = self.axis(self.lowered.instructions[operand.at].shape) ^ operand.transposed
        return own == axis and self.lowered.shape_of(operand)[axis] > 1
