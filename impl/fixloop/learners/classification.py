"""Softmax cross-entropy, and its labels (clauses CLASSIFY-1 to CLASSIFY-3)."""

import math

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.learners.network import Layer
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer

CROSS_ENTROPY = "cross_entropy"
_ENTRIES_A_UNIT = 64
_EXPONENTIALS = [float(np.float32(math.exp(-at / _ENTRIES_A_UNIT))) for at in range(1024)]


def softmax(layer: Layer, logits: Tensor) -> Tensor:
    """Each row's probabilities, as the tensor `probability`."""
    classes = logits.shape[1]
    layer.role("softmax_table", "ap_ufixed<18,1,AP_RND,AP_SAT>")
    layer.role("softmax_sum", "softmax_table", integer_bits=classes.bit_length())
    layer.role("probability", "softmax_table")
    gaps = _gaps(layer, logits)
    if layer.is_floating(logits):
        powers = layer.function("exp", -gaps)
        return layer.name("probability", powers / _row_sums(layer, "float", powers))
    table = layer.cast("softmax_table", _EXPONENTIALS, counter=False, traced=False)
    powers = layer.lookup(table, gaps * _ENTRIES_A_UNIT + 0.5)
    return layer.divide("probability", powers, _row_sums(layer, "softmax_sum", powers))


def within_rails(layer: Layer, logits: Tensor, error: Tensor) -> Tensor:
    """p − y, but 0 where it would push a saturated logit further out.

    Logits that tie on a rail cannot be parted by that push, so it would go on without end.
    """
    if layer.is_floating(logits):
        return error
    lsb = layer.recast(logits, layer.lsb(logits))
    highest = layer.recast(logits, logits + lsb) <= logits
    lowest = layer.recast(logits, logits - lsb) >= logits
    return layer.select((highest & (error < 0)) | (lowest & (error > 0)), 0, error)


def cross_entropy(t: Tracer, logits: Tensor, target: Tensor) -> Tensor:
    """The batch's mean, in binary64."""
    gaps = t.real(_gaps(t, logits))
    normaliser = t.function("log", _row_sums(t, "float", t.function("exp", -gaps)))
    return t.total([target * (normaliser + gaps)]) / logits.shape[0]


def _gaps(t: Tracer, logits: Tensor) -> Tensor:
    """How far each logit lies below its row's greatest, so that no exponential exceeds 1."""
    return t.maximum(logits, by_row=True) - logits


def _row_sums(t: Tracer, role: str, values: Tensor) -> Tensor:
    return t.mac(role, values, np.ones((values.shape[1], 1)), fused=True)


def one_hot(labels: Floats, classes: int) -> Floats:
    """A row for each of a flat array of class numbers."""
    strays = np.flatnonzero((labels != np.floor(labels)) | (labels < 0) | (labels >= classes))
    if strays.size:
        raise InputError(
            f"y[{strays[0]}] is {labels[strays[0]]:g}, but the {classes} outputs of `layers` "
            f"ask for class numbers from 0 to {classes - 1}"
        )
    rows = np.zeros((len(labels), classes))
    rows[np.arange(len(labels)), labels.astype(np.intp)] = 1
    return rows


def check_probabilities(rows: Floats) -> None:
    strays = np.flatnonzero((rows < 0).any(axis=1) | (abs(rows.sum(axis=1) - 1) > 1e-6))
    if strays.size:
        raise InputError(
            f"y[{strays[0]}] is no one-hot row: cross_entropy takes class numbers, or rows that "
            "sum to 1 and hold nothing negative"
        )
