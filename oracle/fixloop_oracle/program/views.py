"""PROGRAM-8 and PROGRAM-12: the primitives that only move elements."""

from collections.abc import Callable
from typing import TypeAlias

from fixloop_oracle import arithmetic
from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.program import elements
from fixloop_oracle.program.elements import Element, Elements

Shape: TypeAlias = tuple[int, int]


def repeat(matrix: Elements, shape: Shape) -> Elements:
    """A single row or column is repeated to fill the shape."""
    rows, columns = shape
    if len(matrix) not in (1, rows) or len(matrix[0]) not in (1, columns):
        raise Refusal(f"{len(matrix)} × {len(matrix[0])} does not fit {rows} × {columns}")
    return [row * (columns // len(row)) for row in matrix] * (rows // len(matrix))


def each(function: Callable[..., Element], shape: Shape, *operands: Elements) -> Elements:
    """Apply a function element by element."""
    repeated = [repeat(operand, shape) for operand in operands]
    return [list(map(function, *rows)) for rows in zip(*repeated, strict=True)]


def spread(v: Elements) -> Elements:
    """Every result is repeated to its node's shape, so nothing is left to do here."""
    return [list(map(elements.settled, row)) for row in v]


def transpose(v: Elements) -> Elements:
    return arithmetic.transpose(spread(v))


def take(v: Elements, *, columns: list[int]) -> Elements:
    if not all(0 <= column < len(v[0]) for column in columns):
        raise Refusal(f"{columns} are not all among {len(v[0])} columns")
    return [[row[column] for column in columns] for row in spread(v)]


def lookup(table: Elements, index: Elements) -> Elements:
    """PROGRAM-8."""
    if len(table) != 1:
        raise Refusal("a table has one row")
    entries = spread(table)[0]
    return [[entries[elements.whole_part(at, 0, len(entries) - 1)] for at in row] for row in index]
