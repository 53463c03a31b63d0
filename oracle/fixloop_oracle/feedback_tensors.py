"""Tensors as mappings from an index to a number, and the convolution as a list of its links.

The feedback modules compute at mpmath's current precision; set it with `mpmath.workprec`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from mpmath import fdot, mpf, sqrt

Number = Any
Index = tuple[int, ...]
Tensor = dict[Index, Number]  # in row order


def indices(*shape: int) -> Iterator[Index]:
    return product(*map(range, shape))


def shape_of(tensor: Tensor) -> Index:
    return tuple(position + 1 for position in max(tensor))


def from_lists(nested: Any) -> Tensor:
    if not isinstance(nested, Sequence):
        return {(): mpf(nested)}
    parts = enumerate(map(from_lists, nested))
    return {(first, *rest): value for first, part in parts for rest, value in part.items()}


def scaled(factor: Number, tensor: Tensor) -> Tensor:
    return {index: factor * value for index, value in tensor.items()}


def plus(first: Tensor, second: Tensor) -> Tensor:
    """An element that `second` lacks counts as zero."""
    return {index: value + second.get(index, 0) for index, value in first.items()}


def minus(first: Tensor, second: Tensor) -> Tensor:
    return plus(first, scaled(-1, second))


def dot(first: Tensor, second: Tensor) -> Number:
    return fdot((value, second[index]) for index, value in first.items())


def norm(tensor: Tensor) -> Number:
    return sqrt(dot(tensor, tensor))


def collect(terms: Iterable[tuple[Index, Number]], shape: Index) -> Tensor:
    """Add up the terms of each element."""
    sums: Tensor = defaultdict(mpf)
    for index, term in terms:
        sums[index] += term
    return {index: sums[index] for index in indices(*shape)}


def spatial_sum(field: Tensor) -> Tensor:
    return collect(((index[:1], value) for index, value in field.items()), shape_of(field)[:1])


def links(child: Index, channels: int, stride: int) -> Iterator[tuple[Index, Index, Index]]:
    """Each element of a child of this shape, with each weight and parent element that feed it."""
    inside = range(child[1] * stride)
    for out, row, column, channel, down, across in indices(*child, channels, 3, 3):
        y, x = row * stride + down - 1, column * stride + across - 1
        if y in inside and x in inside:
            yield (out, row, column), (out, channel, down, across), (channel, y, x)


def convolve(parent: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """W * h."""
    channels, side, _ = shape_of(parent)
    child = shape_of(kernel)[0], side // stride, side // stride
    return collect(
        ((c, kernel[w] * parent[p]) for c, w, p in links(child, channels, stride)), child
    )


def adjoint(context: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """T(c; Q)."""
    child, channels = shape_of(context), shape_of(kernel)[1]
    terms = ((p, kernel[w] * context[c]) for c, w, p in links(child, channels, stride))
    return collect(terms, (channels, child[1] * stride, child[2] * stride))


def correlate(error: Tensor, context: Tensor, stride: int) -> Tensor:
    """Corr(e, c)."""
    child, channels = shape_of(context), shape_of(error)[0]
    terms = ((w, error[p] * context[c]) for c, w, p in links(child, channels, stride))
    return collect(terms, (child[0], channels, 3, 3))
