"""What the gate is tried on. A task's data at a step depend on its seed and that step alone."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from fixloop.formats.arrays import Floats
from fixloop.gate import transformer
from fixloop.gate.corpus import WINDOW, Corpus
from fixloop.gate.transformer import Tensors, Tokens

_START, _DATA = range(2)


class Task(Protocol):
    def initial_weights(self) -> Tensors: ...

    def loss_and_gradient(self, weights: Tensors, step: int) -> tuple[float, Tensors]: ...

    def held_out_loss(self, weights: Tensors) -> float: ...

    def rate(self, tensor: str, step: int) -> float:
        """The tensor's learning rate at this step, before the gate."""


@dataclass(frozen=True)
class Language:
    """The transformer predicts the next byte, with a fresh window of text at each step."""

    corpus: Corpus
    seed: int
    learning_rate: float
    predictions: int = WINDOW - 1  # of one window

    def initial_weights(self) -> Tensors:
        return transformer.initial_weights(np.random.default_rng([self.seed, _START]))

    def window(self, step: int) -> Tokens:
        return self.corpus.training_window(np.random.default_rng([self.seed, _DATA, step]))

    def loss_and_gradient(self, weights: Tensors, step: int) -> tuple[float, Tensors]:
        return transformer.loss_and_gradient(weights, self.window(step))

    def held_out_loss(self, weights: Tensors) -> float:
        return transformer.mean_loss(weights, self.corpus.held_out)

    def rate(self, tensor: str, step: int) -> float:
        share = 1.0 if tensor in ("embedding", "output") else 0.1
        return share * (self.learning_rate / math.log(math.e + self.predictions * step))


class Memorising(Language):
    """The transformer sees one window again and again, and is judged on that window."""

    def window(self, step: int) -> Tokens:
        return super().window(0)

    def held_out_loss(self, weights: Tensors) -> float:
        return transformer.mean_loss(weights, self.window(0)[None])


@dataclass(frozen=True)
class Teacher:
    """A linear map of 16 inputs to 8 outputs is learnt from fresh batches with noisy labels."""

    noise: float
    seed: int
    learning_rate: float = 0.1
    batch: int = 16

    @cached_property
    def truth(self) -> Floats:
        return np.random.default_rng([self.seed, _START]).normal(0, 0.25, (8, 16))

    def initial_weights(self) -> Tensors:
        return {"weight": np.zeros_like(self.truth)}

    def loss_and_gradient(self, weights: Tensors, step: int) -> tuple[float, Tensors]:
        """Half the squared error of a sample, averaged over the batch."""
        rng = np.random.default_rng([self.seed, _DATA, step])
        x = rng.normal(size=(self.batch, self.truth.shape[1]))
        y = x @ self.truth.T + rng.normal(0, self.noise, (self.batch, len(self.truth)))
        error = x @ weights["weight"].T - y
        return float(np.sum(error**2)) / (2 * self.batch), {"weight": error.T @ x / self.batch}

    def held_out_loss(self, weights: Tensors) -> float:
        """The expected loss on clean labels, which is exact for standard normal inputs."""
        return float(np.sum((weights["weight"] - self.truth) ** 2)) / 2

    def rate(self, tensor: str, step: int) -> float:
        return self.learning_rate
