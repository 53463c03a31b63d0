"""A network's forward gain (clause RAIL-1)."""

from collections.abc import Iterable
from functools import reduce
from typing import Literal

import numpy as np

from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer

GainNorm = Literal["row_l1", "spectral"]


def row_sums(t: Tracer, weight: Tensor) -> Tensor:
    return t.mac("float", abs(weight), np.ones((weight.shape[1], 1)))


def column_sums(t: Tracer, weight: Tensor) -> Tensor:
    return t.mac("float", np.ones((1, weight.shape[0])), abs(weight))


def gain_of(t: Tracer, weights: Iterable[Tensor], norm: str) -> Tensor:
    spectral = norm == "spectral"
    norms = (t.singular_value(it) if spectral else t.maximum(row_sums(t, it)) for it in weights)
    return reduce(Tensor.__mul__, norms)
