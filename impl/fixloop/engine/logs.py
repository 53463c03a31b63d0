"""From the rows that recorded steps leave to the columns of a log (clauses LOG-1 to LOG-5)."""

import functools
import math
import threading

import numpy as np
from numpy.typing import NDArray

from fixloop.engine.figures import LOG, SORTED, limit_names
from fixloop.engine.ranking import SLACK, neighbours_at
from fixloop.engine.work import size_of, storage_of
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
_WORTH_COMPILING = 20_000  # values
_BLOCK_VALUES = 1 << 17  # of rows whose percentiles are still to be taken: they stay in the cache
_this_thread = threading.local()


class LogFormat:
    """A recorded row holds the figures, then the tensors to sort, then the overflow counts.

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
        self._figures = self.recorded_width = len(self.nodes)
        self._sorted: list[slice] = []
        self._lay_out_percentiles(program, layers)
        self.shuffled = len(self.nodes) - self._figures
        self._counts = self._figures + len(self._shares)
        for number, counter in enumerate(program.counters):
            start = self._counts + number * layers
            self._columns[f"overflow_{counter}"] = slice(start, start + layers)
        self._slots = self._counts + places_of_slots(program)
        self.width = self._counts + len(program.counters) * layers
        self.recorded_width += len(self._slots)
        self._lay_out_whole_numbers()
        self.block = max(_BLOCK_VALUES // self.recorded_width, 1)

    def _lay_out_percentiles(self, program: Program, layers: int) -> None:
        positions: list[tuple[int, float]] = []
        for family in (
            ("activation", "gradient") if f"{SORTED}activation.0" in program.marks else ()
        ):
            spans = []
            for layer in range(layers):
                nodes, start = program.marks[f"{SORTED}{family}.{layer}"], self.recorded_width
                self.nodes += nodes
                self.recorded_width += sum(size_of(program, node) for node in nodes)
                spans.append(slice(start, self.recorded_width))
            self._sorted += (span for span in spans if span.stop - span.start > 1)
            for name, share in _PERCENTILES.items():
                start = self._figures + len(positions)
                self._columns[f"{family}_{name}"] = slice(start, start + layers)
                positions += ((it.start, (it.stop - it.start - 1) * share) for it in spans)
        # A position is negative where a layer has no such tensor, which makes its percentile null.
        self._below = np.array([start + math.floor(at) for start, at in positions], np.intp)
        self._above = np.array(
            [start + math.ceil(at) - (at < 0) for start, at in positions], np.intp
        )
        self._shares = np.array([at % 1 if at >= 0 else np.nan for _, at in positions])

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
        counts = recorded[:, self.recorded_width - len(self._slots) :]
        if np.count_nonzero(counts):
            table[:, self._slots] = counts
        if len(self._below):
            below, above = self._beside_percentiles(recorded)
            with np.errstate(all="ignore"):
                table[:, self._figures : self._counts] = below + (above - below) * self._shares

    def _beside_percentiles(self, recorded: Floats) -> tuple[Floats, Floats]:
        many = recorded.size > _WORTH_COMPILING
        long = [span for span in self._sorted if many and span.stop - span.start > _SORTED_WHOLE]
        for span in self._sorted:
            if span not in long:
                recorded[:, span].sort()
        below, above = recorded[:, self._below], recorded[:, self._above]
        for span in long:
            columns = (span.start <= self._below) & (self._below < span.stop - 1)
            ranks = (self._below[columns] - span.start).tolist()
            below[:, columns], above[:, columns] = neighbours_at(recorded[:, span], ranks)
        return below, above

    def columns(self, table: Floats) -> Log:
        tables = table, table.take(self._whole, axis=1).astype(np.int64)
        return {name: tables[is_whole][place] for name, is_whole, place in self._sources}


@functools.lru_cache(maxsize=256)
def places_of_slots(program: Program) -> NDArray[np.intp]:
    """In a flat table of counters × layers."""
    layers = len(program.about["layers"]) - 1
    return np.array([program.counters.index(c) * layers + n for c, n in program.slots], np.intp)


format_of_log = functools.lru_cache(maxsize=256)(LogFormat)


def room_for_rows(count: int, width: int) -> Floats:
    """It is this thread's until it asks again: fresh memory would cost more than the steps do."""
    room = getattr(_this_thread, "room", None)
    if room is None or len(room) < count * width + SLACK:
        room = _this_thread.room = np.empty(max(count * width, _BLOCK_VALUES) + SLACK)
    return room[: count * width].reshape(count, width)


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
