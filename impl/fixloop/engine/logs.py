"""From the rows that recorded steps leave to the columns of a log (clauses LOG-1 to LOG-5)."""

import functools
import math
import threading
from itertools import accumulate, count, pairwise, product, starmap

import numpy as np
from numpy.typing import NDArray

from fixloop.engine.figures import LOG, SORTED, limit_names
from fixloop.engine.work import Ranked, Recording, record_width, size_of, storage_of
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.program.program import Program

Log = dict[str, np.ndarray]
MAX_LOG_BYTES = 2_000_000_000
_PERCENTILES = {"p05": 0.05, "p50": 0.5, "p95": 0.95}
_WHOLE_NUMBERS = ("step", "infeasible", "lost_updates", "active_gradients", "layer_lost_updates")
_BY_LAYER = ("layer_", "activation_", "gradient_m", "rail_")
_SORTED_WHOLE = 256  # values; above this, finding three ranks is quicker
_BLOCK_VALUES = 1 << 17  # of rows whose percentiles are still to be taken: they stay in the cache
_this_thread = threading.local()


class LogFormat:
    """A recorded row holds the figures, the tensors to sort, the overflow counts, and ranks.

    A finished row holds the figures, then percentiles, then the counts of every counter and layer.
    """

    def __init__(self, program: Program) -> None:
        layers = len(program.about["layers"]) - 1
        self.nodes: tuple[int, ...] = ()
        self._columns: dict[str, int | slice] = {}
        for key, nodes in program.marks.items():
            if key.startswith(LOG):
                name, start = key.removeprefix(LOG), len(self.nodes)
                self._columns[name] = (
                    slice(start, start + layers) if name.startswith(_BY_LAYER) else start
                )
                self.nodes += nodes
        self._figures = len(self.nodes)
        self._ranked: tuple[Ranked, ...] = ()
        self._lay_out_percentiles(program)
        self._shuffled = len(self.nodes) - self._figures
        self._counts = self._figures + len(self._shares)
        for number, counter in enumerate(program.counters):
            start = self._counts + number * layers
            self._columns[f"overflow_{counter}"] = slice(start, start + layers)
        self._slots = self._counts + places_of_slots(program)
        self.width = self._counts + len(program.counters) * layers
        self._lay_out_whole_numbers()
        self.block = max(_BLOCK_VALUES // self.recorded_width, 1)

    def _lay_out_percentiles(self, program: Program) -> None:
        """Short tensors are recorded and sorted. Of long ones, only the ranks are recorded."""
        groups = {key: nodes for key, nodes in program.marks.items() if key.startswith(SORTED)}
        sizes = {key: sum(size_of(program, node) for node in it) for key, it in groups.items()}
        short = [key for key in groups if sizes[key] <= _SORTED_WHOLE]
        starts = accumulate((sizes[key] for key in short), initial=self._figures)
        spans = dict(zip(short, starmap(slice, pairwise(starts)), strict=True))
        self._sorted = [span for span in spans.values() if span.stop - span.start > 1]
        self.nodes += tuple(node for key in short for node in groups[key])
        self._recorded_counts = record_width(program, self.nodes) - len(program.slots)
        self.recorded_width = self._recorded_counts + len(program.slots)
        neighbours: dict[str, list[tuple[int, int, float]]] = {}
        for key, size in sizes.items():
            positions = [(size - 1) * share for share in _PERCENTILES.values()]
            if size == 0:  # a layer without such a tensor has null percentiles
                neighbours[key] = [(0, 0, math.nan)] * len(positions)
            elif key in spans:
                start = spans[key].start
                neighbours[key] = [
                    (start + int(it), start + math.ceil(it), it % 1) for it in positions
                ]
            else:
                self._ranked += (Ranked(groups[key], tuple(map(int, positions))),)
                pairs = count(self.recorded_width, 2)
                neighbours[key] = [
                    (at, at + 1, it % 1) for at, it in zip(pairs, positions, strict=False)
                ]
                self.recorded_width += 2 * len(positions)
        self._name_percentiles(neighbours)

    def _name_percentiles(self, neighbours: dict[str, list[tuple[int, int, float]]]) -> None:
        """Each has the recorded columns on either side of it, and its share of the way between."""
        found: list[tuple[int, int, float]] = []
        for family, (number, name) in product(("activation", "gradient"), enumerate(_PERCENTILES)):
            start = self._figures + len(found)
            found += (
                it[number] for key, it in neighbours.items() if key.startswith(SORTED + family)
            )
            if neighbours:
                self._columns[f"{family}_{name}"] = slice(start, self._figures + len(found))
        below, above, self._shares = np.reshape(found, (-1, 3)).T
        self._below, self._above = below.astype(np.intp), above.astype(np.intp)

    def _lay_out_whole_numbers(self) -> None:
        """`columns` converts them all at once, into a table of their own."""
        self._sources: list[tuple[str, bool, tuple[slice, int | slice]]] = []
        whole: list[int] = []
        for name, columns in self._columns.items():
            if is_whole := name in _WHOLE_NUMBERS or name.startswith("overflow_"):
                start = len(whole)
                whole += np.atleast_1d(np.arange(self.width)[columns]).tolist()
                place = slice(start, len(whole)) if isinstance(columns, slice) else start
            self._sources.append((name, is_whole, (slice(None), place if is_whole else columns)))
        self._whole = np.array(whole, np.intp)

    def recording(
        self, others: tuple[int, ...], others_width: int, every: int, rows: int
    ) -> Recording:
        """For so many rows, which begin with the `others` nodes."""
        room = _room_for_rows(rows, others_width + self.recorded_width)
        return Recording((*others, *self.nodes), every, room, self._shuffled, self._ranked)

    def new_table(self, entries: int) -> Floats:
        limit = MAX_LOG_BYTES // (8 * self.width)
        if entries > limit:
            raise InputError(
                f"a log of {entries:,} steps is over this network's limit of {limit:,}; "
                "raise log_every"
            )
        return np.zeros((entries, self.width))

    def finish(self, recorded: Floats, table: Floats) -> None:
        """Fill rows of the table from as many recorded ones, which this reorders in place."""
        table[:, : self._figures] = recorded[:, : self._figures]
        counts = recorded[:, self._recorded_counts : self._recorded_counts + len(self._slots)]
        if np.count_nonzero(counts):
            table[:, self._slots] = counts
        if len(self._below):
            for span in self._sorted:
                recorded[:, span].sort()
            below, above = recorded[:, self._below], recorded[:, self._above]
            with np.errstate(all="ignore"):
                table[:, self._figures : self._counts] = below + (above - below) * self._shares

    def columns(self, table: Floats) -> Log:
        tables = table, table.take(self._whole, axis=1).astype(np.int64)
        return {name: tables[is_whole][place] for name, is_whole, place in self._sources}


@functools.lru_cache(maxsize=256)
def places_of_slots(program: Program) -> NDArray[np.intp]:
    """In a flat table of counters × layers."""
    layers = len(program.about["layers"]) - 1
    return np.array([program.counters.index(c) * layers + n for c, n in program.slots], np.intp)


format_of_log = functools.lru_cache(maxsize=256)(LogFormat)


def _room_for_rows(rows: int, width: int) -> Floats:
    """It is this thread's until it asks again: fresh memory would cost more than the steps do."""
    room = getattr(_this_thread, "room", None)
    if room is None or len(room) < rows * width:
        room = _this_thread.room = np.empty(max(rows * width, _BLOCK_VALUES))
    return room[: rows * width].reshape(rows, width)


@functools.lru_cache(maxsize=1024)
def pressure_limits(
    program: Program, formats: tuple[Format, ...]
) -> tuple[NDArray[np.intp], Floats]:
    """LOG-3: the values from which on each word presses on a rail, with their stored places."""
    places, limits, slices = list[int](), list[float](), storage_of(program).slices
    for word, format in enumerate(formats):
        if (names := limit_names(word))[0] in program.settings:
            lowest, highest = (0, 0) if format.is_float else format.codes
            places += (slices[program.settings[name]].start for name in names)
            limits.append(19 * lowest // 20 * format.lsb if lowest else -math.inf)
            limits.append(-(-19 * highest // 20) * format.lsb if highest else math.inf)
    return np.array(places, np.intp), np.array(limits)
