"""The exact-gradient audit (FEEDBACK-11). It reads forward weights, so no learner may call it."""

from typing import NamedTuple

import numpy as np

from fixloop.feedback.architecture import Weights
from fixloop.feedback.images import Images
from fixloop.feedback.network import Network, output_signal
from fixloop.feedback.product import Array
from fixloop.feedback.teaching import teaching_fields


class Audit(NamedTuple):
    early_cosine: float
    all_cosine: float
    cosines: Array  # by field
    norm_ratios: Array  # by the field that the feedback teaches: Q_(j+1) for field j, and last R

    @classmethod
    def of(cls, cosines: Array, norm_ratios: Array) -> "Audit":
        early = cosines[: len(cosines) // 3]
        return cls(float(early.mean()), float(cosines.mean()), cosines, norm_ratios)

    @property
    def finite(self) -> bool:
        return all(np.isfinite(figure).all() for figure in self)


def audit(network: Network, feedback: Weights, images: Images) -> Audit:
    """Compare the teaching fields of `feedback` with −∂L/∂h."""
    network.uses["reverse_passes"] += 1
    architecture, exact, gains = network.architecture, network.weights, network.gains
    fields = network.extend({-1: images.pixels.astype(network.dtype)}, architecture.last)
    signal = _unit_rows(output_signal(network.logits(fields), images.labels))
    masks = [fields[field] > 0 for field in range(architecture.last + 1)]
    taught, gradients = (
        teaching_fields(architecture, weights, signal, masks, gains)
        for weights in (feedback, exact)
    )
    cosines = list(map(_mean_cosine, taught, gradients))
    return Audit.of(np.array(cosines[::-1]), _norms(feedback) / _norms(exact))


def _mean_cosine(first: Array, second: Array) -> float:
    return float((_unit_rows(first) * _unit_rows(second)).sum(axis=1).mean())


def _unit_rows(values: Array) -> Array:
    """One row an example, of length 1; zero stays zero. Scaling first keeps squares finite."""
    rows = values.reshape(len(values), -1)
    largest = np.abs(rows).max(axis=1, keepdims=True)
    rows = rows / np.where(largest == 0, 1, largest)
    unit: Array = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    return unit


def _norms(weights: Weights) -> Array:
    tensors = [*weights.kernels[1:], weights.readout]
    return np.array([np.linalg.norm(tensor.astype(np.float64)) for tensor in tensors])
