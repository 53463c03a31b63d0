"""Instructions: a program as machine code sees it. Every value is one binary64 number.

A cast into fixed point takes in the operation before it, whose exact result may need more bits.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from fixloop.program.primitives import SCALAR, Shape

SOURCES = ("rows", "stored", "constant")
REDUCTIONS = ("sum", "maximum")
QUANTISING = ("round", "mac", "sum")
INEXACT = ("add", "multiply", "shift", "divide", "square_root", "narrow", "function", "mac")
"""Those that may round a float."""


class Operand(NamedTuple):
    at: int
    transposed: bool = False
    negated: bool = False

    def flipped(self) -> "Operand":
        return self._replace(transposed=not self.transposed)

    def __neg__(self) -> "Operand":
        return self._replace(negated=not self.negated)


def is_square(factors: Sequence[Operand]) -> bool:
    return len(factors) == 2 and factors[0] == factors[1]


class Instruction(NamedTuple):
    """Besides the primitives that keep their name, `op` is one of:

    rows       the batch of x or y
    stored     a state or a setting
    round      a cast into fixed point of `form`: single, sum, product, product_plus or root,
               over the last operand if `divides`
    narrow     rounds to binary32
    estimate   a·b + c with one rounding, which keeps its sign and whether it is zero
    copy       also spreads
    finite     stops the step if its operand is not finite
    store      moves its second operand into the state that is its first
    """

    op: str
    operands: tuple[Operand, ...]
    shape: Shape
    floating: bool
    options: Mapping[str, Any]
    word: int | None = None
    slot: int | None = None  # where its overflows are counted

    @property
    def constant(self) -> float | None:
        """The value of a constant whose elements are all the same."""
        values = set(self.options["values"]) if self.op == "constant" else set()
        return values.pop() if len(values) == 1 else None


@dataclass(frozen=True, eq=False)
class Lowered:
    instructions: tuple[Instruction, ...]
    kept: Mapping[int, Operand]
    """For each node that can be read after a step, where its value is."""
    output: Operand | None
    """What may be read after every step, and not only after a recorded one."""
    on_request: frozenset[int]
    """The instructions that only a recorded step needs."""
    slot_count: int
    digest: str

    def shape_of(self, operand: Operand) -> Shape:
        rows, columns = self.instructions[operand.at].shape
        return (columns, rows) if operand.transposed else (rows, columns)

    def loop_shape(self, at: int) -> Shape:
        """What an instruction runs over, which for a reduction is its terms."""
        shape: Shape = self.instructions[at].options.get("over", self.instructions[at].shape)
        return shape

    @cached_property
    def products(self) -> list[int]:
        return [at for at, it in enumerate(self.instructions) if it.op == "mac"]

    @cached_property
    def following(self) -> dict[int, int]:
        """For each state that moves, its next value."""
        stores = (it.operands for it in self.instructions if it.op == "store")
        return {state.at: value.at for state, value in stores}

    @cached_property
    def continued(self) -> dict[int, int]:
        """For each float sum of squares whose only use is to start another, that other."""
        instructions = self.instructions
        uses = Counter(it.at for user in instructions for it in user.operands)
        uses.update(it.at for it in self.kept.values())
        squares = {
            at: (at in self.on_request, at in self.invariant)
            for at, it in enumerate(instructions)
            if it.op == "sum" and it.floating and is_square(it.operands[1:])
        }
        starts = {at: instructions[at].operands[0] for at in squares}
        return {
            start.at: at
            for at, start in starts.items()
            if squares.get(start.at) == squares[at] and uses[start.at] == 1 and not start.negated
        }

    @cached_property
    def invariant(self) -> frozenset[int]:
        """The instructions whose value is the same in every step."""
        found: set[int] = set()
        for at, it in enumerate(self.instructions):
            varies = it.op in ("rows", "step", "random") or at in self.following
            if (
                not varies
                and it.slot is None
                and found.issuperset(operand.at for operand in it.operands)
            ):
                found.add(at)
        return frozenset(found)

    @cached_property
    def made_of_fixed(self) -> frozenset[int]:
        """The fixed values, and the sums and products of such values alone."""
        found: set[int] = set()
        for at, it in enumerate(self.instructions):
            combines = it.op in ("add", "multiply", "sum")
            if not it.floating or (combines and found.issuperset(o.at for o in it.operands)):
                found.add(at)
        return frozenset(found)

    def is_flag(self, operand: Operand) -> bool:
        """Whether each of its values is 0 or 1."""
        it = self.instructions[operand.at]
        chooses_flags = it.op == "select" and all(map(self.is_flag, it.operands[1:]))
        return not operand.negated and (
            it.op == "compare" or it.constant in (0, 1) or chooses_flags
        )

    def is_minor(self, at: int) -> bool:
        """Whether an instruction takes too little of a step's time for its route to matter."""
        return at in self._minor

    @cached_property
    def _minor(self) -> frozenset[int]:
        looped = (at for at, it in enumerate(self.instructions) if it.op != "mac")
        return self.invariant.union(at for at in looped if self.loop_shape(at) == SCALAR)
