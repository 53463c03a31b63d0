"""The two ways to measure error: mean squares (VERDICT-1), and wrong classes (VERDICT-13)."""

from functools import reduce
from typing import Protocol

import numpy as np

from fixloop.formats.arrays import Floats

_SUMMED_IN_PAIRS = 8  # NumPy adds fewer terms than this one by one


class Metric(Protocol):
    def row_errors(self, outputs: Floats, targets: Floats) -> Floats:
        """The error of each row, also of stacked outputs. Not finite where an output is not."""

    def step_errors(self, outputs: Floats, targets: Floats) -> Floats:
        """The error of each batch, which take the targets going round. May overwrite `outputs`."""

    def baseline(self, targets: Floats) -> float:
        """The error of the best answer that ignores the inputs."""


class SquaredError:
    def row_errors(self, outputs: Floats, targets: Floats) -> Floats:
        squares, columns = np.square(outputs - targets), outputs.shape[-1]
        if columns >= _SUMMED_IN_PAIRS:
            return np.asarray(squares.sum(axis=-1) / columns)
        # The same sums, as NumPy is slow along short rows.
        return np.asarray(reduce(np.add, (squares[..., it] for it in range(columns))) / columns)

    @np.errstate(over="ignore", invalid="ignore")
    def step_errors(self, outputs: Floats, targets: Floats) -> Floats:
        flat, truth = outputs.reshape(-1), targets.reshape(-1)
        whole = len(flat) - len(flat) % len(truth)
        rounds, misses = flat[:whole].reshape(-1, len(truth)), flat.reshape(len(outputs), -1)
        rounds -= truth
        if whole < len(flat):
            flat[whole:] -= truth[: len(flat) - whole]
        errors: Floats = np.einsum("ij,ij->i", misses, misses) / misses.shape[1]
        return errors

    def baseline(self, targets: Floats) -> float:
        """The computed variance of equal values is rounding error, not always 0."""
        with np.errstate(over="ignore", invalid="ignore"):
            return float(targets.var(axis=0).mean()) if (targets != targets[:1]).any() else 0.0


class WrongClasses:
    """The targets are one-hot."""

    def row_errors(self, outputs: Floats, targets: Floats) -> Floats:
        wrong = outputs.argmax(axis=-1) != np.resize(targets.argmax(axis=1), outputs.shape[-2])
        return np.where(np.isfinite(outputs).all(axis=-1), wrong, np.inf)

    def step_errors(self, outputs: Floats, targets: Floats) -> Floats:
        rows = self.row_errors(outputs.reshape(-1, targets.shape[1]), targets)
        errors: Floats = rows.reshape(len(outputs), -1).mean(axis=1)
        return errors

    def baseline(self, targets: Floats) -> float:
        return float((len(targets) - targets.sum(axis=0).max()) / max(len(targets), 1))


SQUARED_ERROR, WRONG_CLASSES = SquaredError(), WrongClasses()
