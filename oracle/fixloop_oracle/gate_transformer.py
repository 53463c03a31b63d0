"""The gate's transformer, one position at a time (GATE-8).

Each prediction is computed afresh from its own prefix. There is no mask, so a token cannot leak
backward, and no batching to get wrong.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mpmath import MPContext

from fixloop_oracle.gate_tape import Node, Number, Tape

Vector = list[Node]
Weights = Mapping[str, Sequence[Any]]  # nested lists of numbers

EXACT_BITS = 170  # over 50 digits


def loss_and_gradient(
    weights: Weights, window: Sequence[int], bits: int = EXACT_BITS
) -> tuple[Number, dict[str, Any]]:
    """The mean loss of the window's predictions and the gradient of their sum.

    Every operation rounds to `bits` bits.
    """
    math = MPContext()
    math.prec = bits
    return _Model(math, weights).loss_and_gradient(window)


def _each(function: Any, nested: Any) -> Any:
    if isinstance(nested, Sequence):
        return [_each(function, item) for item in nested]
    return function(nested)


class _Model:
    def __init__(self, math: Any, weights: Weights) -> None:
        self.math = math
        self.tape = Tape(math)
        self.weights = {name: _each(self.tape.node, tensor) for name, tensor in weights.items()}
        self.layers = (len(weights) - 2) // 10

    def loss_and_gradient(self, window: Sequence[int]) -> tuple[Number, dict[str, Any]]:
        losses = [self.loss(window[:end], window[end]) for end in range(1, len(window))]
        total = self.tape.sum(losses)
        self.tape.differentiate(total)
        gradient = {
            name: _each(lambda node: self.math.convert(node.slope), tensor)
            for name, tensor in self.weights.items()
        }
        return total.value / len(losses), gradient

    def loss(self, prefix: Sequence[int], target: int) -> Node:
        stream = [self.embed(token, position) for position, token in enumerate(prefix)]
        for layer in range(self.layers):
            stream = self.block(layer, stream)
        chances = self.softmax(self.linear("output", stream[-1]))
        return self.tape.affine(self.tape.log(chances[target]), -1)

    def embed(self, token: int, position: int) -> Vector:
        row = self.weights["embedding"][token]
        vector = []
        for i, weight in enumerate(row):
            angle = position / 10000 ** (self.math.mpf(i - i % 2) / len(row))
            wave = self.math.cos(angle) if i % 2 else self.math.sin(angle)
            vector.append(self.tape.affine(weight, 1, wave))
        return vector

    def block(self, layer: int, stream: list[Vector]) -> list[Vector]:
        normed = [self.layer_norm(f"{layer}.ln1", x) for x in stream]
        queries, keys, values = ([self.linear(f"{layer}.{m}", n) for n in normed] for m in "qkv")
        result = []
        for t, x in enumerate(stream):
            mix = self.attend(queries[t], keys[: t + 1], values[: t + 1])
            x = self.add(x, self.linear(f"{layer}.o", mix))
            hidden = self.linear(f"{layer}.ff1", self.layer_norm(f"{layer}.ln2", x))
            result.append(self.add(x, self.linear(f"{layer}.ff2", list(map(self.gelu, hidden)))))
        return result

    def attend(self, query: Vector, keys: list[Vector], values: list[Vector]) -> Vector:
        scale = 1 / self.math.sqrt(len(query))
        shares = self.softmax([self.tape.affine(self.tape.dot(query, key), scale) for key in keys])
        return [self.tape.dot(shares, column) for column in zip(*values, strict=True)]

    def layer_norm(self, name: str, x: Vector) -> Vector:
        tape, each = self.tape, 1 / self.math.mpf(len(x))
        centred = self.add(x, [tape.affine(tape.sum(x), -each)] * len(x))
        variance = tape.affine(tape.dot(centred, centred), each, self.math.mpf("1e-5"))
        inverse = tape.power(variance, -0.5)
        gains = zip(centred, self.weights[f"{name}_gain"], strict=True)
        scaled = [tape.product(tape.product(value, inverse), gain) for value, gain in gains]
        return self.add(scaled, self.weights[f"{name}_bias"])

    def gelu(self, z: Node) -> Node:
        tape = self.tape
        cubic = tape.sum([z, tape.affine(tape.power(z, 3), self.math.mpf("0.044715"))])
        tanh = tape.tanh(tape.affine(cubic, self.math.sqrt(2 / self.math.pi)))
        return tape.product(z, tape.affine(tanh, 0.5, 0.5))

    def softmax(self, scores: Vector) -> Vector:
        powers = [self.tape.exp(score) for score in scores]
        inverse = self.tape.power(self.tape.sum(powers), -1)
        return [self.tape.product(power, inverse) for power in powers]

    def linear(self, name: str, x: Vector) -> Vector:
        return [self.tape.dot(row, x) for row in self.weights[name]]

    def add(self, left: Vector, right: Vector) -> Vector:
        return [self.tape.sum(pair) for pair in zip(left, right, strict=True)]
