"""A network's forward gain (clause RAIL-1)."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from fixloop.compiler.jit import inline, kernel
from fixloop.compiler.record import Floats
from fixloop.controllers.law import sum_of_squares
from fixloop.formats.network import Layer, Network

GainNorm = Literal["row_l1", "spectral"]
SPECTRAL = get_args(GainNorm).index("spectral")  # kernels see a choice as its index
_MAX_SWEEPS = 30


class Lines(NamedTuple):
    """The rows, or the columns, of a matrix in memory."""

    start: int
    lines: int
    line_stride: int
    length: int
    stride: int


@inline
def rows_of(layer: Layer) -> Lines:
    return Lines(layer.weight.start, layer.outputs, layer.inputs, layer.inputs, 1)


@inline
def columns_of(layer: Layer) -> Lines:
    return Lines(layer.weight.start, layer.inputs, 1, layer.outputs, layer.inputs)


@inline
def absolute_sum(memory: Floats, lines: Lines, line: int) -> float:
    total = 0.0
    for i in range(lines.length):
        total += abs(memory[np.uint64(lines.start + line * lines.line_stride + i * lines.stride)])
    return total


@kernel
def largest_sum(memory: Floats, lines: Lines) -> float:
    largest = 0.0
    for line in range(lines.lines):
        largest = max(largest, absolute_sum(memory, lines, line))
    return largest


@inline
def gain_of(network: Network, spectral: bool) -> float:
    gain = 1.0
    for layer in network.layers:
        if spectral:
            gain *= _spectral_norm(network.memory, layer, network.scratch)
        else:
            gain *= largest_sum(network.memory, rows_of(layer))
    return gain


@kernel
def _spectral_norm(memory: Floats, layer: Layer, vectors: Floats) -> float:
    lines = rows_of(layer) if layer.outputs <= layer.inputs else columns_of(layer)
    n = lines.length
    for p in range(lines.lines):
        for i in range(n):
            vectors[p * n + i] = memory[lines.start + p * lines.line_stride + i * lines.stride]
    for _ in range(_MAX_SWEEPS):
        rotated = False
        for p in range(lines.lines):
            for q in range(p + 1, lines.lines):
                rotated |= _rotate(vectors[p * n : p * n + n], vectors[q * n : q * n + n])
        if not rotated:
            break
    largest = 0.0
    for p in range(lines.lines):
        largest = max(largest, sum_of_squares(vectors[p * n : p * n + n]))
    return np.sqrt(largest)  # type: ignore[no-any-return]


@kernel
def _rotate(p: Floats, q: Floats) -> bool:
    """Make two vectors orthogonal by a Jacobi rotation, unless they already are."""
    a = b = c = 0.0
    for i in range(len(p)):
        a, b, c = a + p[i] * p[i], b + q[i] * q[i], c + p[i] * q[i]
    if not abs(c) > 2.0**-53 * max(a, b):
        return False
    zeta = (b - a) / (2 * c)
    tangent = (-1.0 if zeta < 0 else 1.0) / (abs(zeta) + np.sqrt(1 + zeta * zeta))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    sine = cosine * tangent
    for i in range(len(p)):
        p[i], q[i] = cosine * p[i] - sine * q[i], sine * p[i] + cosine * q[i]
    return True
