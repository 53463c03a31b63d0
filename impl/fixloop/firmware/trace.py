"""What a trace holds, whichever files it came from."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from fixloop.engine.loop import Loop
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.program.program import NamedTensor, Place
from fixloop.readers.text import decoded

MAX_VALUES = 100_000_000
NO_NODE = -1

Notation = Literal["codes", "hex", "real"]
Steps = NDArray[np.int64]  # rising


class Entry(NamedTuple):
    """A tensor that a trace may hold, under the name `str(place)`."""

    place: Place
    node: int  # NO_NODE where a stand-in gives the values
    shape: tuple[int, ...]
    format: Format  # a floating one is printed as decimal values, and any other as codes
    origin: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def entry_of(loop: Loop, tensor: NamedTensor) -> Entry:
    shape, format = loop.program.shape_of(tensor), loop.format_of(tensor.node)
    return Entry(tensor.place, tensor.node, shape, format, tensor.origin)


def trace_table(loop: Loop) -> dict[Place, Entry]:
    """The program's named tensors, with causes before their effects."""
    return {tensor.place: entry_of(loop, tensor) for tensor in loop.program.tensors}


def places(loop: Loop) -> list[Place]:
    return list(loop.program.by_place)


@dataclass(frozen=True)
class Series:
    """The values of one place, a flat row for each step that has them."""

    place: Place
    steps: Steps
    values: Floats
    notation: Notation = "real"
    # How far each value may lie from the exact one. Infinite where the trace has no value.
    tolerance: Floats | None = None
    margin: float = 0  # how much further, if firmware rounds what the run keeps in binary64

    @property
    def count(self) -> int:
        absent = 0 if self.tolerance is None else int(np.isinf(self.tolerance).sum())
        return self.values.size - absent

    def rows_within(self, first: int, last: int) -> slice:
        return slice(*self.steps.searchsorted((first, last + 1)).tolist())

    def real_values(self, row: int, format: Format) -> Floats:
        """What a row's codes or words stand for."""
        numbers: Floats = self.values[row]
        if self.notation == "real":
            return numbers
        if self.notation == "hex" and format.signed:
            words = 2.0**format.width
            numbers = np.where((words / 2 <= numbers) & (numbers < words), numbers - words, numbers)
        return numbers * format.lsb


@dataclass(frozen=True)
class Trace:
    series: tuple[Series, ...]  # in the order of `places`
    remarks: tuple[str, ...] = ()  # what whoever reads the outcome should know
    learning_rate: float | None = None  # if its header gives one

    @cached_property
    def steps(self) -> Steps:
        distinct = {id(series.steps): series.steps for series in self.series}
        steps = np.sort(np.concatenate([*distinct.values()]))
        return steps[np.diff(steps, prepend=-1) > 0]


def open_text(path: Path) -> TextIO:
    """UTF-8, or UTF-16 as PowerShell's > writes it. Only comments can hold other than ASCII."""
    return decoded(path.open("rb"), errors="replace")


def printing_error(values: Floats, digits: int) -> Floats:
    """Half a unit of the last of `digits` significant digits. Only 0 prints as 0."""
    sizes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    with np.errstate(divide="ignore"):
        half_unit = 10.0 ** (np.floor(np.log10(sizes)) - digits + 1) / 2
    # A tie is exactly half a unit off, but the decimal that we read is itself rounded.
    return np.where(sizes > 0, half_unit + 2 * np.spacing(sizes), 0.0)
