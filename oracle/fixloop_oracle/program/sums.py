"""PROGRAM-5 and PROGRAM-6: the primitives that run along rows and columns."""

import math
from itertools import chain

from fixloop_oracle import arithmetic
from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.formats import Quantizer
from fixloop_oracle.program import casts, elements, operations, views
from fixloop_oracle.program.elements import Element, Elements
from fixloop_oracle.program.views import Shape


def accumulate(start: Element, terms: list[Element], word: Quantizer) -> Element:
    running = casts.cast(start, word=word)
    for term in terms:
        running = casts.cast(operations.add(running, term), word=word)
    return running


def term(a: Element, b: Element, word: Quantizer, fused: bool) -> Element:
    product = operations.multiply(a, b)
    return product if fused else casts.cast(product, word=word)


def places(order: list[int] | None, count: int) -> list[int]:
    if order is None:
        return list(range(count))
    if sorted(order) != list(range(count)):
        raise Refusal(f"{order} is not an order of {count} products")
    return order


def mac(
    shape: Shape,
    left: Elements,
    right: Elements,
    start: Elements,
    wanted: Elements,
    *,
    word: Quantizer,
    fused: bool,
    order: list[int] | None,
) -> Elements:
    """PROGRAM-5."""
    count = max(len(left[0]), len(right))
    rows = views.repeat(left, (shape[0], count))
    columns = arithmetic.transpose(views.repeat(right, (count, shape[1])))
    start, wanted = views.repeat(start, shape), views.repeat(wanted, shape)
    taken = places(order, count)

    def entry(i: int, j: int) -> Element:
        if wanted[i][j].value == 0:
            return elements.of_kind(0, casts.is_floating(word))
        terms = [term(rows[i][k], columns[j][k], word, fused) for k in taken]
        return accumulate(start[i][j], terms, word)

    return [[entry(i, j) for j in range(shape[1])] for i in range(shape[0])]


def total(values: Elements, start: Elements, *, word: Quantizer) -> Elements:
    """PROGRAM-6: `sum`."""
    first = views.repeat(start, (1, 1))[0][0]
    return [[accumulate(first, list(chain(*values)), word)]]


def greatest(line: list[Element]) -> Element:
    numbers = [v.value for v in line if elements.is_finite(v.value) or not math.isnan(v.value)]
    return elements.of_kind(max(numbers, default=-math.inf), line[0].floating)


def maximum(values: Elements, *, by_row: bool) -> Elements:
    """PROGRAM-6."""
    return [[greatest(line)] for line in (values if by_row else [list(chain(*values))])]
