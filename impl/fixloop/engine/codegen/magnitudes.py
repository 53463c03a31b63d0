"""Which floats are finite whatever the formats, such as the squared error of fixed-point outputs.

Such a value cannot stop a step, so it need be computed only for a step that is recorded.
"""

import math
from collections.abc import Sequence

from fixloop.engine.codegen.instructions import Instruction

FIXED_POWER = 450  # code is made only for formats that keep every fixed value under 2 to this
_TERMS_POWER = 40  # no sum has 2 to this many terms, even with its roundings
_FINITE_POWER = 1023


def surely_finite(instructions: Sequence[Instruction]) -> set[int]:
    powers: list[float] = []
    for it in instructions:
        powers.append(_power(it, instructions, [powers[operand.at] for operand in it.operands]))
    return {at for at, power in enumerate(powers) if power < _FINITE_POWER}


def _power(it: Instruction, instructions: Sequence[Instruction], operands: list[float]) -> float:
    """The power of two, from 0 up, that bounds its magnitude."""
    if it.op == "constant" and all(abs(value) <= 1 for value in it.options["values"]):
        return 0
    if not it.floating:
        return FIXED_POWER
    if it.op == "add":
        return max(operands) + 1
    if it.op == "multiply":
        return sum(operands)
    if it.op == "sum" and not it.options["narrow"]:
        return max(operands[0], sum(operands[1:])) + _TERMS_POWER
    if it.op == "divide" and abs(instructions[it.operands[1].at].constant or 0) >= 1:
        return operands[0]
    return math.inf
