"""The stage sequence of the three methods, and the capture gate (FEEDBACK-5 to 10 and 13)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isfinite
from typing import Any

from mpmath import mpf, sqrt

from fixloop_oracle import feedback_fits as fits
from fixloop_oracle.feedback_network import Example, Network, Taught, Weights, positions
from fixloop_oracle.feedback_tensors import (
    Index,
    Number,
    Tensor,
    adjoint,
    correlate,
    dot,
    minus,
    norm,
    scaled,
    shape_of,
    spatial_sum,
)

Signs = Callable[[int, Index], list[Tensor]]  # examples, shape -> a tensor of ±1 for each

BUDGET = {
    "events": 380,
    "queries": 760,
    "observations": 48_640,
    "weight_reads": 0,
    "reverse_passes": 0,
}


class Learner:
    """Keeps the unperturbed pass of every example, and fits feedback from events."""

    def __init__(self, network: Network, batches: Sequence[Sequence[Example]]) -> None:
        self.network = network
        self.sizes = [len(batch) for batch in batches]
        examples = [example for batch in batches for example in batch]
        self.passes = [(network.forward({-1: image}), label) for image, label in examples]
        self.signals = [network.signal(*unperturbed) for unperturbed in self.passes]

    def observe(self, field: int, probes: Sequence[Tensor]) -> list[Number]:
        """The events of one stage: a for every example of every batch."""
        pairs = zip(self.passes, probes, strict=True)
        return [self.network.slope(*one, field, probe, mpf("0.01")) for one, probe in pairs]

    def stages(self, method: str, feedback: Weights, signs: Signs) -> Iterator[Weights]:
        """The feedback after each stage."""
        feedback = [*feedback[:-1], self.fit_readout(method, signs)]
        yield feedback
        for layer in range(self.network.last, 0, -1):
            fitted = self.fit_edge(method, feedback, layer, signs)
            feedback = [*feedback[:layer], fitted, *feedback[layer + 1 :]]
            yield feedback

    def fit_readout(self, method: str, signs: Signs) -> Tensor:
        probes = self._probes(self.network.last, signs)
        slopes = self.observe(self.network.last, probes)
        sums = [spatial_sum(probe) for probe in probes]
        if method != "context_probes":
            return fits.readout_fit(self.signals, list(map(scaled, slopes, sums)))
        features = [
            {k + c: signal[k] * total[c] / positions(probes[0]) for k in signal for c in total}
            for signal, total in zip(self.signals, sums, strict=True)
        ]
        return fits.readout_fit(features, [{(): slope} for slope in slopes])

    def fit_edge(self, method: str, feedback: Weights, layer: int, signs: Signs) -> Tensor:
        taught = [
            self.network.teach(feedback, fields, signal)[layer]
            for (fields, _), signal in zip(self.passes, self.signals, strict=True)
        ]
        if method == "context_probes":
            return self._probe_contexts(layer, taught, self._draw(signs, feedback[layer]))
        probes = self._probes(layer - 1, signs)
        causal = map(scaled, self.observe(layer - 1, probes), probes)
        targets = [minus(target, one.bypass) for target, one in zip(causal, taught, strict=True)]
        contexts, stride = [one.context for one in taught], self.network.stride(layer)
        if method == "ridge":
            return fits.ridge_fit(contexts, targets, stride)
        return fits.diagonal_fit(feedback[layer], contexts, targets, stride)

    def _probe_contexts(self, layer: int, taught: list[Taught], kernels: list[Tensor]) -> Tensor:
        stride = self.network.stride(layer)
        pairs = zip(taught, kernels, strict=True)
        probes = [unit_mean_square(adjoint(one.context, kernel, stride)) for one, kernel in pairs]
        seen = list(zip(taught, probes, self.observe(layer - 1, probes), strict=True))
        return fits.evidence_fit(
            [correlate(probe, one.context, stride) for one, probe, _ in seen],
            [slope - dot(one.bypass, probe) for one, probe, slope in seen],
        )

    def _probes(self, field: int, signs: Signs) -> list[Tensor]:
        return self._draw(signs, self.passes[0][0][field])

    def _draw(self, signs: Signs, like: Tensor) -> list[Tensor]:
        return [tensor for size in self.sizes for tensor in signs(size, shape_of(like))]


def unit_mean_square(probe: Tensor) -> Tensor:
    return scaled(sqrt(len(probe)) / norm(probe), probe) if norm(probe) else probe


def criteria(run: Mapping[str, Any]) -> list[bool]:
    """The five criteria, from the figures of a run."""
    fixed, final = run["fixed"], run["final"]
    return [
        final["early_cosine"] >= 0.10,
        final["all_cosine"] >= 0.20,
        final["early_cosine"] - fixed["early_cosine"] >= 0.08,
        all(0.1 <= ratio <= 3 for ratio in final["norm_ratios"]),
        run["counts"] == BUDGET,
    ]


def passed(run: Mapping[str, Any]) -> bool:
    audits = run["fixed"], run["final"]
    figures = [x for a in audits for x in (a["early_cosine"], a["all_cosine"], *a["norm_ratios"])]
    return all(map(isfinite, figures)) and run["forward_unchanged"] and all(criteria(run))
