"""The frozen forward network (FEEDBACK-2), which counts every look at it from outside a query."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fixloop.feedback.architecture import Architecture, Weights, add_shortcut, has_shortcut
from fixloop.feedback.convolution import as_matrix, convolve
from fixloop.feedback.product import Array
from fixloop.storage.digests import digest

VARIANCE_FLOOR = 1e-5


class _Layer(NamedTuple):
    matrix: Array
    mean: Array
    gain: Array


class Network:
    """With `calibration` images, BatchNorm takes their statistics; without, it is fresh.

    `uses` counts `weight_reads` and `reverse_passes`, but for those inside `answering()`.
    """

    def __init__(
        self,
        architecture: Architecture,
        weights: Weights,
        calibration: Array | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.architecture, self.dtype = architecture, np.dtype(dtype)
        self.uses: Counter[str] = Counter()
        self._thread = threading.local()
        layers = [self._frozen_layer(*numbered) for numbered in enumerate(weights.kernels)]
        self.__state = layers, weights.readout.astype(dtype)
        if calibration is not None:
            self._calibrate(weights, calibration)

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Mark this thread's use of the weights as the network's own answer to a question."""
        self._thread.answering = True
        try:
            yield
        finally:
            self._thread.answering = False

    @property
    def _state(self) -> tuple[list[_Layer], Array]:
        if not getattr(self._thread, "answering", False):
            self.uses["weight_reads"] += 1
        return self.__state

    @property
    def weights(self) -> Weights:
        layers, readout = self._state
        kernels = [layer.matrix.reshape(3, 3, -1, layer.matrix.shape[-1]) for layer in layers]
        return Weights([kernel.transpose(3, 2, 0, 1) for kernel in kernels], readout)

    @property
    def gains(self) -> list[Array]:
        """BatchNorm's factor k of each layer, by channel."""
        return [layer.gain[0, 0].astype(np.float64) for layer in self._state[0]]

    def digest(self) -> str:
        """A fingerprint of every bit of the forward state."""
        layers, readout = self._state
        return digest(*(array for layer in layers for array in layer), readout)

    def extend(self, known: Mapping[int, Array], upto: int) -> dict[int, Array]:
        """Carry the forward pass on from the last known field. Field −1 is the image."""
        fields = dict(known)
        for layer in range(max(known) + 1, upto + 1):
            fields[layer] = self._field(layer, fields)
        return fields

    def logits(self, known: Mapping[int, Array]) -> Array:
        """Finish the forward pass. Spent fields are let go at once, to stay within the cache."""
        fields, last = dict(known), self.architecture.last
        for layer in range(max(known) + 1, last + 1):
            fields[layer] = self._field(layer, fields)
            fields.pop(layer - 2, None)
        pooled = fields[last].mean(axis=(1, 2))
        logits: Array = np.einsum("ec,kc->ek", pooled, self._state[1])
        return logits.astype(np.float64)

    def _field(self, layer: int, fields: Mapping[int, Array]) -> Array:
        matrix, mean, gain = self._state[0][layer]
        total = convolve(fields[layer - 1], matrix, self.architecture.stride(layer))
        total -= mean
        total *= gain
        if has_shortcut(layer):
            add_shortcut(total, fields[layer - 2])
        return np.maximum(total, 0, out=total)

    def _frozen_layer(
        self, layer: int, kernel: Array, mean: Array | float = 0.0, variance: Array | float = 1.0
    ) -> _Layer:
        # Spread over the field, the statistics broadcast in long runs, not a channel at a time.
        gain = 1 / np.sqrt(variance + VARIANCE_FLOOR)
        spread = (np.full(self.architecture.shape(layer), v, self.dtype) for v in (mean, gain))
        return _Layer(as_matrix(kernel).astype(self.dtype), *spread)

    def _calibrate(self, weights: Weights, images: Array) -> None:
        layers, fields = self._state[0], {-1: images.astype(self.dtype)}
        for layer, kernel in enumerate(weights.kernels):
            raw = convolve(fields[layer - 1], layers[layer].matrix, self.architecture.stride(layer))
            values = raw.reshape(-1, raw.shape[-1]).astype(np.float64)
            layers[layer] = self._frozen_layer(layer, kernel, values.mean(0), values.var(0))
            fields = self.extend(fields, layer)


def cross_entropy(logits: Array, labels: Array) -> Array:
    """The loss of each example."""
    margins = logits - np.take_along_axis(logits, labels[:, None], axis=1)
    losses: Array = np.logaddexp.reduce(margins, axis=1)
    return losses


def output_signal(logits: Array, labels: Array) -> Array:
    """C = onehot − softmax. The true class sums the others, as 1 − p would cancel to nothing."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    signal: Array = -odds / odds.sum(axis=1, keepdims=True)
    true_class = np.arange(len(labels)), labels
    signal[true_class] = 0
    signal[true_class] = -signal.sum(axis=1)
    return signal
