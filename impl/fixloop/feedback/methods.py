"""What each method observes in a stage, and which fit it hands the observations to."""

from functools import partial

import numpy as np

from fixloop.feedback import fits
from fixloop.feedback.convolution import adjoint, correlate, gram
from fixloop.feedback.product import Array
from fixloop.feedback.stages import Method, Stage

Fitted = tuple[Array, dict[str, float]]
PANEL = 256  # rows of ΦΦᵀ that make one task


def _observe_readout(stage: Stage) -> tuple[Array, Array, Array]:
    """C, a and the spatial sum of ξ, one row an example."""

    def observe(batch: int, probe: Array) -> tuple[Array, Array, Array]:
        return stage.queries.signal(batch), stage.event(batch, probe), probe.sum(axis=(1, 2))

    signals, slopes, sums = map(np.concatenate, zip(*stage.each_probe(observe), strict=True))
    return signals, slopes, sums


def _pooled_readout(stage: Stage) -> Array:
    signals, slopes, sums = _observe_readout(stage)
    return fits.readout_fit(signals, slopes[:, None] * sums)


def _bilinear_readout(stage: Stage) -> Array:
    signals, slopes, sums = _observe_readout(stage)
    rows, columns, channels = stage.queries.architecture.shape(stage.field)
    features = signals[:, :, None] * sums[:, None, :] / (rows * columns)
    return fits.readout_fit(features.reshape(len(slopes), -1), slopes).reshape(-1, channels)


def edge_sums(target: Array, bypass: Array | None, context: Array, stride: int) -> fits.EdgeSums:
    """What some examples' causal targets q add to an edge's normal equations."""
    through_edge = target if bypass is None else target - bypass
    return fits.EdgeSums(gram(context, stride), correlate(through_edge, context, stride))


def _observe_edge(stage: Stage) -> fits.EdgeSums:
    def observe(batch: int, probe: Array) -> fits.EdgeSums:
        target = stage.event(batch, probe)[:, None, None, None] * probe
        return edge_sums(target, stage.teachings[batch].bypass, stage.context(batch), stage.stride)

    grams, moments = zip(*stage.each_probe(observe), strict=True)
    return fits.EdgeSums(np.sum(grams, axis=0), np.sum(moments, axis=0))


def _v6_edge(stage: Stage, kernel: Array) -> Fitted:
    sums = _observe_edge(stage)
    return fits.diagonal_fit(kernel, sums), {"eigenvalue": fits.whitened_eigenvalue(sums.gram)}


def _ridge_edge(stage: Stage, kernel: Array) -> Fitted:
    sums = _observe_edge(stage)
    return fits.ridge_fit(sums), {"eigenvalue": fits.whitened_eigenvalue(sums.gram)}


def _probe_with_context(stage: Stage, batch: int, signs: Array) -> tuple[Array, Array]:
    """Probe along T(c; Z), where the edge's kernel can act. Give φ and y, one row an example."""
    context, bypass = stage.context(batch), stage.teachings[batch].bypass
    probe = adjoint(context, signs, stage.stride)
    size = np.sqrt(_dots(probe, probe) / probe[0].size)
    probe /= np.where(size > 0, size, 1)[:, None, None, None]
    responses = stage.event(batch, probe)
    if bypass is not None:
        responses = responses - _dots(bypass, probe)
    return correlate(probe, context, stage.stride, summed=False), responses


def _context_probe_edge(stage: Stage, kernel: Array) -> Fitted:
    sizes = [len(teaching.field) for teaching in stage.teachings]
    # Φ is the run's largest array, so batches write straight into it, in `correlate`'s order.
    features = np.empty((sum(sizes), *kernel.T.shape))
    shares = np.split(features, np.cumsum(sizes)[:-1])

    def observe(batch: int, signs: Array) -> Array:
        rows, responses = _probe_with_context(stage, batch, signs)
        shares[batch][...] = rows.transpose(0, 3, 4, 2, 1)
        return responses

    responses = np.concatenate(list(stage.each_batch(observe, kernel.shape)))
    matrix = features.reshape(len(features), -1)
    weights, ridge = fits.evidence_fit(_lower_products(stage, matrix), responses)
    return (weights @ matrix).reshape(kernel.T.shape).transpose(3, 2, 0, 1), {"ridge": ridge}


def _lower_products(stage: Stage, matrix: Array) -> Array:
    products = np.zeros((len(matrix), len(matrix)))

    def fill(start: int) -> None:
        rows = slice(start, start + PANEL)
        products[rows, :start] = matrix[rows] @ matrix[:start].T
        products[rows, rows] = matrix[rows] @ matrix[rows].T

    list(stage.map(fill, reversed(range(0, len(matrix), PANEL))))
    return products


_dots = partial(np.einsum, "eyxc,eyxc->e")

METHODS = {
    "v6": Method(_pooled_readout, _v6_edge),
    "ridge": Method(_pooled_readout, _ridge_edge),
    "context_probes": Method(_bilinear_readout, _context_probe_edge),
}
