"""What takes the columns of a file to the values that the network sees (DRIFT-7)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fixloop.formats.arrays import Floats


@dataclass(frozen=True, eq=False)
class Scaling:
    """The network sees (column − offset) / divisor."""

    offset: Floats
    divisor: Floats

    @classmethod
    def fitted(cls, method: str, values: Floats, rows: int) -> Self:
        """Fit on the first `rows` rows, or on all if that is 0."""
        if method == "none":
            return cls(np.zeros(values.shape[1]), np.ones(values.shape[1]))
        if method == "power_of_two":
            return cls(np.zeros(values.shape[1]), _full_scale(values, rows))
        # Dividing by a power of two changes no digit, and keeps squares inside binary64.
        unit = np.ldexp(1.0, np.frexp(abs(values).max(axis=0))[1].clip(max=1023))
        offset, divisor = _fit(values / unit, rows, standard=method == "standard")
        return cls(offset * unit, divisor * unit)

    def repeated(self, times: int) -> Self:
        """For columns that each become so many taps."""
        return type(self)(self.offset.repeat(times), self.divisor.repeat(times))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.offset) / self.divisor


def _full_scale(values: Floats, rows: int) -> Floats:
    """For each column, the least power of two that no magnitude exceeds."""
    early_peak = abs(values[: rows or None]).max(axis=0)
    fraction, exponent = np.frexp(np.where(early_peak > 0, early_peak, abs(values).max(axis=0)))
    power: Floats = np.ldexp(1.0, (exponent - (fraction == 0.5)).clip(max=1023))
    return power


def _fit(values: Floats, rows: int, standard: bool) -> tuple[Floats, Floats]:
    first = values[: rows or None]
    low, span = first.min(axis=0), np.ptp(first, axis=0)
    offset, divisor = (first.mean(axis=0), first.std(axis=0)) if standard else (low, span)
    for column in np.flatnonzero(span == 0):
        offset[column] = low[column]
        divisor[column] = _later_spread(values[:, column], standard)
    return offset, divisor


def _later_spread(column: Floats, standard: bool) -> float:
    """The divisor of a column that begins constant. A divisor of 1 would let its unit matter."""
    moves = column[column != column[0]] - column[0]
    if not moves.size:
        return float(abs(column[0]) or 1)
    return float(np.sqrt(np.square(moves).mean()) if standard else np.ptp(column))
