"""What a trace holds, whichever files it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

import numpy as np

from fixloop.diffing.oracle_engine import table_of
from fixloop.engine.loop import Loop
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import FLOAT, Format
from fixloop.readers.text import decoded
from fixloop_compare.table import entry_at

MAX_VALUES = 100_000_000
SCALARS = ("loss", "curvature", "instability", "alpha")

Notation = Literal["codes", "hex", "real"]


class Place(NamedTuple):
    """A tensor of a layer, or a scalar of the step."""

    tensor: str
    layer: int | None = None

    def __str__(self) -> str:
        unique = self.layer is None or self.tensor in ("input", "target")
        return self.tensor if unique else f"{self.tensor}.{self.layer}"

    def format(self, loop: Loop) -> Format:
        if self.layer is not None:
            format: Format = entry_at(table_of(loop), *self).format
            return format
        return loop.precision[0]["rate"] if self.tensor == "alpha" else FLOAT

    def shape(self, loop: Loop) -> tuple[int, ...]:
        if self.layer is None:
            return (loop.batch,) if self == SAMPLE_LOSS else ()
        inputs, outputs = loop.layers[self.layer : self.layer + 2]
        if "weight" in self.tensor:
            return outputs, inputs
        if "bias" in self.tensor:
            return (outputs,)
        return loop.batch, inputs if self.tensor == "input" else outputs


# The loss of each sample in the batch, which ENABOL's bench prints in place of their mean.
SAMPLE_LOSS = Place("sample_loss")


def places(loop: Loop) -> list[Place]:
    """All that a step computes, with causes before their effects."""
    entries = (it for it in table_of(loop) if it.layer is not None or it.name in SCALARS)
    ordered = (Place(entry.name, entry.layer) for entry in entries)
    return [place for place in ordered if loop.bias or "bias" not in place.tensor]


@dataclass(frozen=True)
class Series:
    """The values of one place, a flat row for each step that has them."""

    place: Place
    rows: Mapping[int, int]  # by step
    values: Floats
    notation: Notation = "real"
    # How far each value may lie from the exact one. Infinite where the trace has no value.
    tolerance: Floats | None = None

    @property
    def count(self) -> int:
        absent = 0 if self.tolerance is None else int(np.isinf(self.tolerance).sum())
        return self.values.size - absent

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

    @cached_property
    def steps(self) -> list[int]:
        return sorted(set().union(*(series.rows for series in self.series)))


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
