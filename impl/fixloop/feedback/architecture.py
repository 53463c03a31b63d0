"""The shape of a CIFAR-style ResNet: all a learner may know of it (FEEDBACK-2, FEEDBACK-3)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fixloop.feedback.product import Array

IMAGE_CHANNELS = 3


class Weights(NamedTuple):
    """One kernel a layer and a readout matrix: the forward W and W_out, or the feedback Q and R."""

    kernels: list[Array]
    readout: Array


@dataclass(frozen=True)
class Architecture:
    """A first convolution, then `blocks` two-layer blocks at each width. The default: ResNet-20."""

    side: int = 32
    widths: tuple[int, ...] = (16, 32, 64)
    blocks: int = 3
    classes: int = 10

    @property
    def last(self) -> int:
        """The number of the last field, which is also the number of feedback edges."""
        return 2 * self.blocks * len(self.widths)

    def shape(self, field: int) -> tuple[int, int, int]:
        """Rows, columns and channels of a field. Field −1 is the image."""
        group = max(field - 1, 0) // (2 * self.blocks)
        side = self.side >> group
        return side, side, self.widths[group] if field >= 0 else IMAGE_CHANNELS

    def stride(self, layer: int) -> int:
        return self.shape(layer - 1)[0] // self.shape(layer)[0]

    def kernel_shape(self, layer: int) -> tuple[int, int, int, int]:
        return self.shape(layer)[2], self.shape(layer - 1)[2], 3, 3

    def start(self, seed: int) -> tuple[Weights, Weights]:
        """The forward weights and the unfitted feedback."""
        generator = np.random.default_rng(seed)
        return self._draw(generator), self._draw(generator)

    def _draw(self, generator: np.random.Generator) -> Weights:
        shapes = map(self.kernel_shape, range(self.last + 1))
        kernels = [generator.standard_normal(s) * np.sqrt(2 / (9 * s[1])) for s in shapes]
        width = self.widths[-1]
        return Weights(kernels, generator.standard_normal((self.classes, width)) / np.sqrt(width))


def has_shortcut(layer: int) -> bool:
    return layer >= 2 and layer % 2 == 0


def add_shortcut(total: Array, source: Array) -> None:
    """total += S·source."""
    stride = source.shape[1] // total.shape[1]
    total[..., : source.shape[-1]] += source[:, ::stride, ::stride]


def shortcut_adjoint(signal: Array, shape: tuple[int, int, int]) -> Array:
    """Sᵀ·signal, for a shortcut that starts at a field of the given shape."""
    if signal.shape[1:] == shape:
        return signal
    stride = shape[0] // signal.shape[1]
    spread = np.zeros((len(signal), *shape))
    spread[:, ::stride, ::stride] = signal[..., : shape[2]]
    return spread
