"""Rows that sum up the others, known by their values: their labels come in every language."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fixloop.formats.arrays import Floats

_TOLERANCE = 0.005  # a spreadsheet adds up its numbers before it rounds them for the file
_LEAST_TERMS = 4
_STANDS_OUT = 2.5  # in a series that doubles, each value is the sum before it, and twice the last
_FOOTER_ROWS = 4
_LEAST_ROWS_OVER_A_FOOTER = 20


def summary_row(columns: Sequence[Floats]) -> int | None:
    """The index of a total, subtotal or mean."""
    count = len(columns[0])
    footers = range(max(count - _FOOTER_ROWS, _LEAST_ROWS_OVER_A_FOOTER), count)
    with np.errstate(all="ignore"):
        totals = [*_sums(columns), *(count - 1 - _sums([it[::-1] for it in columns]))]
        if len(columns) == 1:  # among all its rows, one could match by chance
            return min((at for at in totals if at in footers or (footers and not at)), default=None)
        return min([*totals, *(at for at in footers if _is_footer(columns, at))], default=None)


def _sums(columns: Sequence[Floats]) -> NDArray[np.intp]:
    """Rows that hold the sum of all rows above in half the columns, and tower over them in one."""
    votes, towers = np.zeros(len(columns[0]) - 1, int), np.zeros(len(columns[0]) - 1, bool)
    for column in columns:
        values = np.where(np.isnan(column), 0, column)
        above, size = values[:-1], np.abs(values[1:])
        is_sum = np.abs(values[1:] - above.cumsum()) < _TOLERANCE * size
        if is_sum.any():
            votes += is_sum & ((above != 0).cumsum() >= _LEAST_TERMS)
            towers |= is_sum & (size > _STANDS_OUT * np.maximum.accumulate(np.abs(above)))
    least_votes = max(min(2, len(columns)), len(columns) / 2)
    return 1 + np.flatnonzero(towers & (votes >= least_votes))


def _is_footer(columns: Sequence[Floats], at: int) -> bool:
    """Whether row `at` has each column's sum or mean, more nearly than any row above has."""
    distances, varying = np.zeros(at + 1), 0
    for column in columns:
        values, above = column[: at + 1], column[:at][~np.isnan(column[:at])]
        if len(above) and np.ptp(above):
            sums = np.nancumsum(values) - values  # of the rows above each
            sums[sums == 0] = above.sum()  # a first row of zeros sums up nothing
            off = np.minimum(np.abs(values - sums), np.abs(values - above.mean()))
            distances, varying = np.maximum(distances, off / above.std()), varying + 1
            if not distances[at] < _TOLERANCE:
                return False
    return varying > 1 and not (distances[:at] <= distances[at]).any()
