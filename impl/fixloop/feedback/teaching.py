"""Teaching fields: the estimates of −∂L/∂h that feedback carries to the input (FEEDBACK-4)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fixloop.feedback.architecture import Architecture, Weights, has_shortcut, shortcut_adjoint
from fixloop.feedback.convolution import adjoint
from fixloop.feedback.product import Array


class Teaching(NamedTuple):
    """Where the recursion stands at layer l, for a set of examples."""

    field: Array  # t_l
    bypass: Array | None  # s_l, which joins at field l − 1; None for zero

    def context(self, mask: Array, gain: Array) -> Array:
        """c_l."""
        context: Array = self.field * mask
        context *= np.tile(gain, (context.shape[2], 1))  # a row at a time is faster than a pixel
        return context


def top_teaching(architecture: Architecture, signal: Array, readout: Array) -> Teaching:
    side, _, channels = architecture.shape(architecture.last)
    pooled = (signal @ readout / side**2)[:, None, None]
    return Teaching(np.broadcast_to(pooled, (len(signal), side, side, channels)), None)


def descend(
    architecture: Architecture,
    layer: int,
    teaching: Teaching,
    mask: Array,
    gain: Array,
    kernel: Array,
) -> Teaching:
    """Cross edge `layer`, from its child field to its parent."""
    field = adjoint(teaching.context(mask, gain), kernel, architecture.stride(layer))
    if teaching.bypass is not None:
        field += teaching.bypass
    if not has_shortcut(layer):
        return Teaching(field, None)
    return Teaching(field, shortcut_adjoint(teaching.field * mask, architecture.shape(layer - 2)))


def teaching_fields(
    architecture: Architecture,
    feedback: Weights,
    signal: Array,
    masks: Sequence[Array],
    gains: Sequence[Array],
) -> Iterator[Array]:
    """Every teaching field, from the last to field 0."""
    teaching = top_teaching(architecture, signal, feedback.readout)
    for layer in range(architecture.last, 0, -1):
        yield teaching.field
        kernel = feedback.kernels[layer]
        teaching = descend(architecture, layer, teaching, masks[layer], gains[layer], kernel)
    yield teaching.field
