"""The forward network, its teaching fields and the audit (FEEDBACK-2, 4, 5 and 11)."""

from collections.abc import Sequence
from typing import NamedTuple

from mpmath import exp, fsum, log1p, mpf, sqrt

from fixloop_oracle.feedback_tensors import (
    Index,
    Number,
    Tensor,
    adjoint,
    collect,
    convolve,
    dot,
    minus,
    norm,
    plus,
    scaled,
    shape_of,
    spatial_sum,
)

Fields = dict[int, Tensor]  # field −1 is the image
Weights = list[Tensor]  # the kernel of each layer, then the readout


class Example(NamedTuple):
    image: Tensor
    label: int


class Taught(NamedTuple):
    field: Tensor  # t_l
    context: Tensor  # c_l
    bypass: Tensor  # s_l; empty for zero


class Network:
    def __init__(self, weights: Weights, blocks: int, calibration: Sequence[Tensor] = ()) -> None:
        self.weights, self.blocks, self.last = weights, blocks, len(weights) - 2
        self.means: list[list[Number]] = []
        self.gains: list[list[Number]] = []
        passes = [{-1: image} for image in calibration]
        for layer in range(self.last + 1):
            raw = [self.raw(layer, fields) for fields in passes]
            channels = range(shape_of(weights[layer])[0])
            values = [[v for one in raw for i, v in one.items() if i[0] == c] for c in channels]
            moments = [statistics(channel) if passes else (0, 1) for channel in values]
            self.means.append([mean for mean, _ in moments])
            self.gains.append([1 / sqrt(variance + mpf("1e-5")) for _, variance in moments])
            for fields in passes:
                fields[layer] = self.field(layer, fields)

    def stride(self, layer: int) -> int:
        return 2 if layer > 1 and (layer - 1) % (2 * self.blocks) == 0 else 1

    def raw(self, layer: int, fields: Fields) -> Tensor:
        return convolve(fields[layer - 1], self.weights[layer], self.stride(layer))

    def field(self, layer: int, fields: Fields) -> Tensor:
        mean, gain = self.means[layer], self.gains[layer]
        total = {i: gain[i[0]] * (v - mean[i[0]]) for i, v in self.raw(layer, fields).items()}
        for target, source in self.shortcut(layer, fields):
            total[target] += fields[layer - 2][source]
        return {index: max(value, mpf(0)) for index, value in total.items()}

    def shortcut(self, layer: int, fields: Fields) -> list[tuple[Index, Index]]:
        """S, as pairs of an element of h_l and the element of h_(l−2) that is added to it."""
        if layer < 2 or layer % 2:
            return []
        step = self.stride(layer - 1)
        kept = [(c, y, x) for c, y, x in fields[layer - 2] if y % step == x % step == 0]
        return [((c, y // step, x // step), (c, y, x)) for c, y, x in kept]

    def forward(self, known: Fields) -> Fields:
        """Carry on from the last known field."""
        fields = dict(known)
        for layer in range(max(known) + 1, self.last + 1):
            fields[layer] = self.field(layer, fields)
        return fields

    def odds(self, fields: Fields, label: int) -> list[Number]:
        """Each class's probability over that of the true class."""
        readout, top = self.weights[-1], fields[self.last]
        pooled = scaled(1 / mpf(positions(top)), spatial_sum(top))
        terms = (((k,), weight * pooled[c,]) for (k, c), weight in readout.items())
        logits = collect(terms, shape_of(readout)[:1])
        return [exp(logit - logits[label,]) for logit in logits.values()]

    def loss(self, fields: Fields, label: int) -> Number:
        return log1p(_others(self.odds(fields, label), label))

    def signal(self, fields: Fields, label: int) -> Tensor:
        odds = self.odds(fields, label)
        signs = [_others(odds, label) if k == label else -odd for k, odd in enumerate(odds)]
        return {(k,): value / fsum(odds) for k, value in enumerate(signs)}

    def slope(self, fields: Fields, label: int, field: int, probe: Tensor, sigma: Number) -> Number:
        """a, from the unperturbed `fields`."""
        before = {layer: fields[layer] for layer in range(-1, field)}
        sides = (move(fields[field], scaled(sigma, probe)) for move in (minus, plus))
        lower, upper = (self.loss(self.forward({**before, field: side}), label) for side in sides)
        return (lower - upper) / (2 * sigma)

    def teach(self, feedback: Weights, fields: Fields, signal: Tensor) -> dict[int, Taught]:
        top = fields[self.last]
        terms = (((c,), weight * signal[k,]) for (k, c), weight in feedback[-1].items())
        pooled = collect(terms, shape_of(top)[:1])
        field = {index: pooled[index[:1]] / positions(top) for index in top}
        taught: dict[int, Taught] = {}
        bypass: Tensor = {}
        for layer in range(self.last, -1, -1):
            passed = masked(field, fields[layer])
            context = {i: self.gains[layer][i[0]] * value for i, value in passed.items()}
            taught[layer] = Taught(field, context, bypass)
            field = plus(adjoint(context, feedback[layer], self.stride(layer)), bypass)
            bypass = {source: passed[target] for target, source in self.shortcut(layer, fields)}
        return taught

    def audit(self, feedback: Weights, examples: Sequence[Example]) -> dict[str, list[Number]]:
        totals = [mpf(0)] * (self.last + 1)
        for image, label in examples:
            fields = self.forward({-1: image})
            signal = self.signal(fields, label)
            taught, exact = (self.teach(w, fields, signal) for w in (feedback, self.weights))
            totals = [t + cosine(taught[j].field, exact[j].field) for j, t in enumerate(totals)]
        cosines = [total / len(examples) for total in totals]
        pairs = zip(feedback[1:], self.weights[1:], strict=True)
        return {
            "cosines": cosines,
            "means": [mean_of(cosines[: len(cosines) // 3]), mean_of(cosines)],
            "norm_ratios": [norm(fitted) / norm(forward) for fitted, forward in pairs],
        }


def mean_of(values: Sequence[Number]) -> Number:
    return fsum(values) / len(values)


def statistics(values: Sequence[Number]) -> tuple[Number, Number]:
    """The mean and the biased variance."""
    mean = mean_of(values)
    return mean, mean_of([(value - mean) ** 2 for value in values])


def positions(field: Tensor) -> int:
    return len(field) // shape_of(field)[0]


def masked(teaching: Tensor, field: Tensor) -> Tensor:
    return {index: value if field[index] > 0 else mpf(0) for index, value in teaching.items()}


def cosine(first: Tensor, second: Tensor) -> Number:
    lengths = norm(first) * norm(second)
    return dot(first, second) / lengths if lengths else mpf(0)


def _others(odds: list[Number], label: int) -> Number:
    return fsum(odds[:label] + odds[label + 1 :])
