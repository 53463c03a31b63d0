"""PROGRAM-1, PROGRAM-2 and PROGRAM-11: the primitives without operands."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from fixloop_oracle.arithmetic import Refusal, Scalar
from fixloop_oracle.formats import Fixed, Quantizer
from fixloop_oracle.program import casts, elements
from fixloop_oracle.program.elements import Elements
from fixloop_oracle.program.views import Shape
from fixloop_oracle.randomness import random_bits

Rows: TypeAlias = Sequence[Sequence[Scalar]]


class Given(NamedTuple):
    """What a node without operands can draw on."""

    shape: Shape
    stored: Rows | None  # the node's own state
    inputs: Mapping[str, Rows]
    step: int
    seed: int


def in_rows(values: Sequence[Scalar], shape: Shape, floating: bool) -> Elements:
    rows, columns = shape
    if len(values) != rows * columns:
        raise Refusal(f"{len(values)} values do not fill {rows} × {columns}")
    flat = [elements.of_kind(value, floating) for value in values]
    return [flat[row * columns : (row + 1) * columns] for row in range(rows)]


def named_input(given: Given, *, name: str) -> Elements:
    if name not in given.inputs:
        raise Refusal(f"the input {name!r} is missing")
    return [list(map(elements.floating, row)) for row in given.inputs[name]]


def step(given: Given) -> Elements:
    return [[elements.fixed(given.step)]]


def constant(given: Given, *, values: Sequence[Scalar], floating: bool) -> Elements:
    return in_rows(values, given.shape, floating)


def lsb(given: Given, *, word: Quantizer) -> Elements:
    return [[elements.floating(word.format.lsb if isinstance(word.format, Fixed) else 0)]]


def state(given: Given, *, word: Quantizer, next: int) -> Elements:
    """PROGRAM-2."""
    if given.stored is None:
        raise Refusal("its state is missing")
    return [[elements.of_kind(v, casts.is_floating(word)) for v in row] for row in given.stored]


def random(given: Given, *, stream: int, bits: int) -> Elements:
    """PROGRAM-11."""
    if not 1 <= bits <= 32:
        raise Refusal(f"a random number has 1 to 32 bits, not {bits}")
    places = range(given.shape[0] * given.shape[1])
    drawn = [random_bits(given.seed, stream, given.step, place, bits) for place in places]
    return in_rows(drawn, given.shape, floating=False)
