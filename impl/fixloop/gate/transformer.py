"""A pre-LayerNorm causal transformer and its gradient, all positions at once (GATE-8).

Each piece returns its output and a function that carries a gradient back through it, leaving the
gradients of its own tensors in `found` on the way.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fixloop.formats.arrays import Floats

Tokens = NDArray[np.integer]
Tensors = dict[str, Floats]
Backward = Callable[[Floats, Tensors], Floats]
Weights = Mapping[str, Floats]

_NORM_EPSILON = 1e-5
_GELU_SLOPE = math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715


def shapes(
    vocabulary: int = 256, width: int = 32, hidden: int = 64, layers: int = 4
) -> dict[str, tuple[int, ...]]:
    """Every tensor's shape, in the order of logs and checkpoints. Matrices are out × in."""
    layer: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(("q", "k", "v", "o"), (width, width)),
        "ff1": (hidden, width),
        "ff2": (width, hidden),
        **dict.fromkeys(("ln1_gain", "ln1_bias", "ln2_gain", "ln2_bias"), (width,)),
    }
    return {
        **dict.fromkeys(("embedding", "output"), (vocabulary, width)),
        **{f"{number}.{name}": shape for number in range(layers) for name, shape in layer.items()},
    }


def initial_weights(rng: np.random.Generator) -> Tensors:
    return {
        name: rng.normal(0, 0.1, shape)
        if len(shape) == 2
        else np.full(shape, float(name.endswith("gain")))
        for name, shape in shapes().items()
    }


def mean_loss(weights: Weights, windows: Tokens) -> float:
    """The mean loss over every prediction of a stack of windows."""
    return float(np.mean([_forward(weights, window)[0] for window in windows]))


def loss_and_gradient(weights: Weights, window: Tokens) -> tuple[float, Tensors]:
    """The mean loss of a window's predictions, and the gradient of their sum."""
    loss, slope, tape = _forward(weights, window)
    found: Tensors = {"embedding": np.zeros_like(weights["embedding"])}
    for backward in reversed(tape):
        slope = backward(slope, found)
    np.add.at(found["embedding"], window[:-1], slope)
    return loss, {name: found[name] for name in weights}


def _forward(weights: Weights, window: Tokens) -> tuple[float, Floats, list[Backward]]:
    """The mean loss, the summed loss's slope at the logits, and the way back from there."""
    x = weights["embedding"][window[:-1]]
    x = x + _positions(*x.shape)
    tape = []
    for layer in range(sum(name.endswith(".q") for name in weights)):
        for norm, branch in (("ln1", _attention), ("ln2", _feed_forward)):
            x, backward = _residual(weights, layer, norm, branch, x)
            tape.append(backward)
    logits, backward = _linear(weights, "output", x)
    return *_cross_entropy(logits, window[1:]), [*tape, backward]


def _residual(
    weights: Weights,
    layer: int,
    norm: str,
    branch: Callable[[Weights, int, Floats], tuple[Floats, Backward]],
    x: Floats,
) -> tuple[Floats, Backward]:
    normed, through_norm = _layer_norm(weights, f"{layer}.{norm}", x)
    change, through_branch = branch(weights, layer, normed)
    return (
        x + change,
        lambda slope, found: slope + through_norm(through_branch(slope, found), found),
    )


def _linear(weights: Weights, name: str, x: Floats) -> tuple[Floats, Backward]:
    def backward(slope: Floats, found: Tensors) -> Floats:
        found[name] = slope.T @ x
        return slope @ weights[name]

    return x @ weights[name].T, backward


def _layer_norm(weights: Weights, name: str, x: Floats) -> tuple[Floats, Backward]:
    gain = weights[f"{name}_gain"]
    centred = x - _row_mean(x)
    deviation = np.sqrt(_row_mean(centred * centred) + _NORM_EPSILON)
    unit = centred / deviation

    def backward(slope: Floats, found: Tensors) -> Floats:
        found[f"{name}_gain"] = (slope * unit).sum(axis=0)
        found[f"{name}_bias"] = slope.sum(axis=0)
        at_unit = slope * gain
        return (at_unit - _row_mean(at_unit) - unit * _row_mean(at_unit * unit)) / deviation

    return unit * gain + weights[f"{name}_bias"], backward


def _attention(weights: Weights, layer: int, x: Floats) -> tuple[Floats, Backward]:
    length, width = x.shape
    query, through_q = _linear(weights, f"{layer}.q", x)
    key, through_k = _linear(weights, f"{layer}.k", x)
    value, through_v = _linear(weights, f"{layer}.v", x)
    attention, _ = _softmax(query @ key.T / math.sqrt(width) + _causal_mask(length))
    output, through_o = _linear(weights, f"{layer}.o", attention @ value)

    def backward(slope: Floats, found: Tensors) -> Floats:
        at_mix = through_o(slope, found)
        weighted = attention * (at_mix @ value.T)
        at_scores = (weighted - attention * weighted.sum(axis=1, keepdims=True)) / math.sqrt(width)
        return (
            through_q(at_scores @ key, found)
            + through_k(at_scores.T @ query, found)
            + through_v(attention.T @ at_mix, found)
        )

    return output, backward


def _feed_forward(weights: Weights, layer: int, x: Floats) -> tuple[Floats, Backward]:
    z, through_ff1 = _linear(weights, f"{layer}.ff1", x)
    square = z * z
    open_share = 0.5 + 0.5 * np.tanh(_GELU_SLOPE * z * (1 + _GELU_CUBIC * square))
    output, through_ff2 = _linear(weights, f"{layer}.ff2", z * open_share)

    def backward(slope: Floats, found: Tensors) -> Floats:
        inner_slope = _GELU_SLOPE * (1 + 3 * _GELU_CUBIC * square)
        gelu_slope = open_share * (1 + 2 * z * (1 - open_share) * inner_slope)
        return through_ff1(through_ff2(slope, found) * gelu_slope, found)

    return output, backward


def _cross_entropy(logits: Floats, targets: Tokens) -> tuple[float, Floats]:
    right = np.arange(len(targets)), targets
    slope, log_total = _softmax(logits)
    slope[right] -= 1
    return float(np.mean(log_total - logits[right])), slope


def _softmax(scores: Floats) -> tuple[Floats, Floats]:
    """Each row's softmax, and the logarithm of its sum of exponentials."""
    top = scores.max(axis=1, keepdims=True)
    powers = np.exp(scores - top)
    total = powers.sum(axis=1, keepdims=True)
    return powers / total, (top + np.log(total))[:, 0]


def _row_mean(x: Floats) -> Floats:
    mean: Floats = x.sum(axis=1, keepdims=True) / x.shape[1]  # np.mean is slower on short rows
    return mean


@cache
def _positions(length: int, width: int) -> Floats:
    column = np.arange(width)
    angle = np.arange(length)[:, None] / 10000.0 ** (column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angle), np.sin(angle))


@cache
def _causal_mask(length: int) -> Floats:
    return np.triu(np.full((length, length), -np.inf), k=1)
