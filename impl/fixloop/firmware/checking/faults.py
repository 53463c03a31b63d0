"""Gives each lane the fault of one bin, and notes how near the lane came to that bin."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.corners import Corner, cells
from fixloop.formats.arrays import Floats

Numbers = NDArray[np.int64]
_FAR = 1e300


class Faults:
    """`aims` has the number of a bin for each lane, in rising order. No bins means no faults."""

    def __init__(self, bins: Sequence[Bin], aims: Numbers, only: Numbers | None = None) -> None:
        """`only` confines each lane's fault to one element of its node, counted in row order."""
        self.lanes, self._only = len(aims), only
        self.acted_in: dict[int, np.ndarray] = {}
        """The same as `acted` for each node, with a row for each of its elements."""
        self.acted = np.zeros(self.lanes, bool)
        """Whether the fault has changed the result of one of its own operations."""
        self.gap = np.full(self.lanes, _FAR)
        """From the nearest value to the corner. It is negative if the value is too small."""
        self._at: dict[int, list[tuple[Bin, slice]]] = defaultdict(list)
        self._ends: dict[int, tuple[Numbers, Floats, Floats]] = {}
        self._errors: dict[int, Floats] = {}
        numbers, starts, counts = np.unique(aims, return_index=True, return_counts=True)
        for number, start, count in zip(numbers, starts, counts, strict=True) if bins else ():
            self._at[bins[number].node].append((bins[number], slice(start, start + count)))

    def aims_at(self, node: int) -> bool:
        return node in self._at

    def errors(self, node: int) -> Floats:
        """Of a table's entries, in each lane."""
        if node not in self._errors:
            self._errors[node] = np.zeros(self.lanes)
            for bin, lanes in self._at[node]:
                self._errors[node][lanes] = bin.corner.error
        return self._errors[node]

    def cast(
        self, node: int, parts: Sequence[str], given: Floats, right: Floats, lsb: float, wanted: Any
    ) -> Floats:
        """The result of a cast with the faults in it. `right` may be overwritten."""
        aimed = [it for it in self._at.get(node, ()) if not it[0].part or it[0].part in parts]
        if not aimed:
            return right
        given = self._in_each_lane(given)
        result = right if right.shape == given.shape else self._in_each_lane(right).copy()
        for (_, _, corner, *_), lanes in aimed:
            values, codes = given[..., lanes] / lsb, result[..., lanes] / lsb
            if wanted is not True:
                values = np.where(self._in_each_lane(wanted)[..., lanes], values, np.nan)
            its_cells = cells(values)
            inside = corner.holds(its_cells) & self._allowed(values, lanes)
            if corner.mistake and inside.any():
                wrong = np.where(
                    inside, corner.mistake(np.where(inside, its_cells, 0), codes), codes
                )
                self._note(node, wrong != codes, lanes)
                result[..., lanes] = wrong * lsb
            if not self.acted[lanes].all():
                self._approach(_gaps(corner, values), lanes)
        return result

    def choice(self, node: int, deciding: Floats, matters: np.ndarray) -> np.ndarray:
        """Where a node that chooses gives its wrong result."""
        if node not in self._ends:
            self._ends[node] = _lanes_and_ends(self._at[node])
        lanes, low, high = self._ends[node]
        matters, values = self._in_each_lane(matters), self._in_each_lane(deciding)[..., lanes]
        acts = np.zeros(matters.shape, bool)
        acts[..., lanes] = (low <= values) & (values <= high) & matters[..., lanes]
        acts &= self._allowed(acts, slice(None))
        self._note(node, acts, slice(None))
        self._approach(values - values.clip(low, high), lanes)
        return acts

    def _allowed(self, array: np.ndarray, lanes: slice) -> Any:
        rows, columns, _ = array.shape
        places = np.arange(rows * columns).reshape(rows, columns, 1)
        return self._only is None or places == self._only[lanes]

    def _note(self, node: int, acts: np.ndarray, lanes: slice) -> None:
        acts = acts.reshape(-1, acts.shape[-1])
        if node not in self.acted_in:
            self.acted_in[node] = np.zeros((len(acts), self.lanes), bool)
        self.acted_in[node][:, lanes] |= acts
        self.acted[lanes] |= acts.any(axis=0)

    def _in_each_lane(self, array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, (*array.shape[:2], self.lanes))

    def _approach(self, gaps: Floats, lanes: slice | Numbers) -> None:
        gaps = gaps.reshape(-1, gaps.shape[-1])
        gaps = np.vstack([self.gap[lanes], np.where(np.isnan(gaps), _FAR, gaps)])
        self.gap[lanes] = gaps[abs(gaps).argmin(axis=0), np.arange(gaps.shape[1])]


def _lanes_and_ends(aimed: Sequence[tuple[Bin, slice]]) -> tuple[Numbers, Floats, Floats]:
    lanes = np.concatenate([np.arange(it.start, it.stop) for _, it in aimed])
    ends = [(it.corner.low, it.corner.high) for it, _ in aimed]
    low, high = np.repeat(np.array(ends, float), [it.stop - it.start for _, it in aimed], 0).T
    return lanes, low, high


def _gaps(corner: Corner, values: Floats) -> Floats:
    gaps: Floats = values - np.minimum(np.maximum(values, corner.low), corner.high)
    if len(corner.remainders) != 1:
        return gaps
    # A tie's lowest bit is worth half an LSB, and scaling a factor moves that bit.
    mantissas, exponents = np.frexp(np.nan_to_num(values))
    bits = (mantissas * 2.0**53).astype(np.int64)
    places = np.log2(bits & -bits) + exponents - 53
    return abs(gaps) + np.where(bits == 0, math.inf, abs(places + 1) / 64)
