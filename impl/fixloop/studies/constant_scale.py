"""The flag for an adaptive controller that, in effect, only lowered the learning rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_CANDIDATES = 1024


@dataclass(frozen=True)
class ConstantScale:
    value: float
    share: float

    def __str__(self) -> str:
        return (
            f"held the scale {self.value:.4g} for {100 * self.share:.4g}% of the run, "
            "which is only a smaller learning rate"
        )


def constant_scale(scales: ArrayLike) -> ConstantScale | None:
    """The one value below 1 that over 99% of `scales` equal, if there is one.

    `scales` has an entry a step, or a row a step with an entry a tensor.
    """
    counter = ScaleCounter()
    counter.add(scales)
    return counter.constant()


class ScaleCounter:
    """`constant_scale` for a run that arrives in chunks, in flat memory.

    Only the commonest values so far are kept. A count can thus be too low, by under 0.1% of the
    run, and only for a value that was rare for a long stretch before it took over.
    """

    def __init__(self, most: int | None = None) -> None:
        """`most` is how many scales may come in all."""
        self._most, self._total = most, 0
        self._misses = 0  # at least this many differ from any one value below 1
        self._values = np.empty(0)
        self._counts: NDArray[Any] = np.empty(0)

    @property
    def is_ruled_out(self) -> bool:
        """Whether no scales that are still to come could make a constant one."""
        return self._most is not None and 100 * self._misses >= self._most

    def add(self, scales: ArrayLike) -> None:
        given = np.asarray(scales, dtype=np.float64).ravel()
        below = given[given < 1]
        self._total += given.size
        # Each value that differs from the commonest makes two changes at most.
        self._misses += (
            given.size - below.size + int(np.count_nonzero(below[1:] != below[:-1])) // 2
        )
        if below.size and not self.is_ruled_out:
            self._count(below)

    def _count(self, scales: NDArray[np.float64]) -> None:
        new, new_counts = np.unique(scales, return_counts=True)
        values, places = np.unique(np.concatenate([self._values, new]), return_inverse=True)
        counts = np.bincount(places, weights=np.concatenate([self._counts, new_counts]))
        commonest = np.argsort(-counts, kind="stable")[:_CANDIDATES]
        self._values, self._counts = values[commonest], counts[commonest]

    def constant(self) -> ConstantScale | None:
        if not self.is_ruled_out and self._counts.size and 100 * self._counts[0] > 99 * self._total:
            return ConstantScale(float(self._values[0]), float(self._counts[0] / self._total))
        return None
