"""Numeric columns from a user's table: delimited text, or NumPy's .npy and .npz."""

import csv
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError, unknown

MAX_ROWS = 5_000_000
MAX_VALUES = 50_000_000
MAX_BYTES = 1 << 30
_HEADER_ROWS = 100
_ROWS_AT_ONCE = 8192
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"\x93NUMPY", b"PAR1")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_THOUSANDS = {
    ".": re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?\d{1,3}(\.\d{3})+(,\d*)?"),
}

Floats = NDArray[np.float64]
Name = str | int
_Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    columns: dict[Name, Floats]
    """For each name asked for, a row a sample. An array of an .npz file may be several columns."""
    dropped: int
    """Rows left out because a value that was asked for is missing. Empty rows do not count."""


def read_table(
    path: Path,
    names: Sequence[Name],
    missing: Sequence[str | float] = (),
    decimal: str | None = None,
) -> Table:
    """Read the named columns. Letter case does not matter, and a number names a column from 0."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"is over the limit of {MAX_BYTES >> 30} GB; keep fewer rows")
        if path.suffix.lower() in (".npy", ".npz"):
            columns = _numpy_columns(path, names, missing)
        else:
            columns = _text_columns(path, names, _Numbers(missing, decimal))
        return _full_rows(columns, [mark for mark in missing if not isinstance(mark, str)])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def _full_rows(columns: dict[Name, Floats], marks: Sequence[float]) -> Table:
    gaps = [(np.isnan(it) | np.isin(it, marks)).any(axis=1) for it in columns.values()]
    full = ~np.any(gaps, axis=0)
    if not full.any():
        emptiest = list(columns)[int(np.argmax(np.sum(gaps, axis=1)))]
        raise InputError(f"no row has a value in every column; {emptiest!r} lacks the most")
    return Table({name: it[full] for name, it in columns.items()}, int((~full).sum()))


def _folded(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def _place(name: Name, labels: Sequence[str]) -> int:
    """The column that `name` stands for. An exact match beats one in another letter case."""
    if isinstance(name, int):
        if not 0 <= name < len(labels):
            raise InputError(f"has no column {name}; they run from 0 to {len(labels) - 1}")
        return name
    exact = [at for at, label in enumerate(labels) if label.strip() == name]
    places = exact or [at for at, label in enumerate(labels) if _folded(label) == _folded(name)]
    if len(places) > 1:
        raise InputError(f"has {len(places)} columns named {name!r}; rename all but one")
    if not places:
        raise InputError(unknown("column", name, [it[:40] for it in labels[:100] if it.strip()]))
    return places[0]


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_VALUES:
        raise InputError(
            f"is over the limit of {MAX_ROWS:,} rows or {MAX_VALUES:,} values; keep fewer rows"
        )


# Delimited text


@dataclass
class _Numbers:
    """Reads cells as numbers, and holds the file to one decimal mark."""

    missing: Sequence[str | float]
    decimal: str | None
    first_with: dict[str, str] = field(default_factory=dict)
    """Where each decimal mark was first seen."""
    commas_may_group: bool = True

    def read(self, name: Name, lines: Sequence[int], cells: Sequence[str]) -> Floats:
        """One column's cells, with NaN for the missing."""
        text = "\0".join(cells)
        marks = [mark for mark in ".," if mark in text]
        if marks and marks != ([self.decimal] if self.decimal else list(self.first_with)):
            return self._one_by_one(name, lines, cells)
        if "_" in text or (marks == [","] and self.commas_may_group) or self._has_marker(cells):
            return self._one_by_one(name, lines, cells)
        try:
            values = np.array(list(map(float, text.replace(",", ".").split("\0"))))
        except ValueError:
            return self._one_by_one(name, lines, cells)
        whole = len(values) == len(cells) and np.isfinite(values).all()
        return values if whole else self._one_by_one(name, lines, cells)

    def _has_marker(self, cells: Sequence[str]) -> bool:
        markers = {_folded(mark) for mark in self.missing if isinstance(mark, str)}
        return bool(markers) and not markers.isdisjoint(map(_folded, cells))

    def _one_by_one(self, name: Name, lines: Sequence[int], cells: Sequence[str]) -> Floats:
        markers = {"", *(_folded(mark) for mark in self.missing if isinstance(mark, str))}
        return np.array(
            [
                np.nan
                if _folded(cell) in markers
                else self._number(cell.strip(), f"row {line}, column {name!r}: {cell!r:.40}")
                for line, cell in zip(lines, cells, strict=True)
            ]
        )

    def _number(self, cell: str, place: str) -> float:
        cell = cell.replace("−", "-")
        if self.decimal and _THOUSANDS[self.decimal].fullmatch(cell):
            cell = cell.replace("," if self.decimal == "." else ".", "")
        try:
            value = float(cell.replace(",", ".").replace("_", "?"))
        except ValueError:
            grouped = any(pattern.fullmatch(cell) for pattern in _THOUSANDS.values())
            fix = "set data.decimal" if grouped else "if it marks a gap, add it to data.missing"
            raise InputError(f"{place} is not a number; {fix}") from None
        if not np.isfinite(value):
            raise InputError(f"{place} is not finite; if it marks a gap, add it to data.missing")
        self._note_mark(cell, place)
        return value

    def _note_mark(self, cell: str, place: str) -> None:
        for mark in (mark for mark in ".," if mark in cell):
            if self.decimal not in (None, mark):
                raise InputError(f"{place} does not use the decimal mark {self.decimal!r}")
            self.first_with.setdefault(mark, place)
            if mark == "," and not _MAYBE_THOUSANDS.fullmatch(cell):
                self.commas_may_group = False
        if len(self.first_with) > 1:
            raise InputError(
                f"{self.first_with['.']} has a point, but {self.first_with[',']} a comma; "
                "use one decimal mark, and set data.decimal if the other groups thousands"
            )

    def check_unambiguous(self) -> None:
        if "," in self.first_with and self.commas_may_group and not self.decimal:
            raise InputError(
                f'{self.first_with[","]} may hold thousands or decimals; set data.decimal to "." '
                'or ","'
            )


def _text_columns(path: Path, names: Sequence[Name], numbers: _Numbers) -> dict[Name, Floats]:
    lines = _lines(path)
    header, early_rows = _header(list(islice(lines, _HEADER_ROWS)), names)
    places = {name: _place(name, header) for name in names}
    parts: dict[Name, list[Floats]] = {name: [] for name in names}
    rows, block = 0, early_rows or list(islice(lines, _ROWS_AT_ONCE))
    while block:
        rows += len(block)
        _check_size(rows, len(places))
        line_numbers = [line for line, _ in block]
        columns = list(zip(*_fitted(block, len(header)), strict=True))
        for name, place in places.items():
            parts[name].append(numbers.read(name, line_numbers, columns[place]))
        block = list(islice(lines, _ROWS_AT_ONCE))
    if not rows:
        raise InputError("has no rows under its header")
    numbers.check_unambiguous()
    return {name: np.concatenate(part)[:, None] for name, part in parts.items()}


def _lines(path: Path) -> Iterator[_Line]:
    """The rows that are not empty, as text, with their numbers in the file."""
    from frictionless import Detector, Dialect, FrictionlessException
    from frictionless.resources import TableResource

    # As bytes, because Frictionless would read a path as a URL or a package descriptor.
    content = path.read_bytes()
    if content.startswith(_BINARY):
        raise InputError("is a workbook, an archive or another binary file; save it as CSV")
    options = {"dialect": Dialect(header=False), "detector": Detector(field_type="string")}
    try:
        with TableResource(data=content, scheme="buffer", format="csv", **options) as resource:
            for line, cells in enumerate(resource.cell_stream, start=1):
                if "".join(cells).strip():
                    yield line, cells
    except (FrictionlessException, csv.Error) as error:
        raise InputError(f"cannot be read as CSV: {' '.join(str(error).split()):.200}") from None


def _header(rows: list[_Line], names: Sequence[Name]) -> tuple[list[str], list[_Line]]:
    """The header is the first row with the most of the names. Return it and the rows below."""
    if not rows:
        raise InputError("is empty")
    wanted = {_folded(name) for name in names if isinstance(name, str)}
    scores = [len(wanted.intersection(map(_folded, cells))) for _, cells in rows]
    if not wanted:  # columns by number: the data begin at the first row with a number in it
        starts = (at for at, (_, cells) in enumerate(rows) if any(map(_is_numeral, cells)))
        first = next(starts, 0)
        return [""] * max(len(cells) for _, cells in rows[max(first - 1, 0) :][:2]), rows[first:]
    if not any(scores):  # the widest row serves best for suggestions
        scores = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    at = scores.index(max(scores))
    return rows[at][1], rows[at + 1 :]


def _is_numeral(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]*\d[.,]?(e[-+]?\d+)?", cell.strip().lower()) is not None


def _fitted(block: Iterable[_Line], width: int) -> Iterator[list[str]]:
    """Each row at the header's width. A longer one has lost its place, so it is refused."""
    for line, cells in block:
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"row {line} has {len(cells)} cells under a header of {width}; "
                    "a cell that holds the separator needs quotes"
                )
            cells = (cells + [""] * width)[:width]
        yield cells


# NumPy


def _numpy_columns(
    path: Path, names: Sequence[Name], missing: Sequence[str | float]
) -> dict[Name, Floats]:
    try:
        arrays = _numpy_arrays(path, names)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, MemoryError):
        raise InputError("is not a whole NumPy file of numbers; objects are never loaded") from None
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
            raise InputError(
                f"{name!r} is {array.dtype} of shape {array.shape}, not rows of numbers"
            )
    if len(lengths := {len(array) for array in arrays.values()}) > 1:
        raise InputError(f"its arrays differ in length: {sorted(lengths)}")
    _check_size(max(lengths), sum(array[0].size for array in arrays.values()))
    return {name: _checked(name, array, missing) for name, array in arrays.items()}


def _numpy_arrays(path: Path, names: Sequence[Name]) -> dict[Name, NDArray[Any]]:
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(stored, np.ndarray):
        with stored:
            if sum(member.file_size for member in stored.zip.infolist()) > MAX_BYTES:
                raise InputError(f"unpacks to over the limit of {MAX_BYTES >> 30} GB")
            found = {name: stored.files[_place(name, stored.files)] for name in names}
            return {name: np.asarray(stored[key]) for name, key in found.items()}
    if labels := stored.dtype.names:
        return {name: stored[labels[_place(name, labels)]] for name in names}
    if stored.ndim != 2:
        raise InputError(f"has shape {stored.shape}, but a table has rows and columns")
    if named := [name for name in names if isinstance(name, str)]:
        raise InputError(f"has no column names, so no {named[0]!r}; give numbers, from 0")
    return {name: stored[:, _place(name, [""] * stored.shape[1])] for name in names}


def _checked(name: Name, array: NDArray[Any], missing: Sequence[str | float]) -> Floats:
    values = np.array(array, dtype=np.float64).reshape(len(array), -1)
    for mark in missing:
        if not isinstance(mark, str):  # in the array's own type: -9.99 is another number in float32
            values[(array == mark).reshape(values.shape)] = mark
    nan_is_gap = "nan" in map(_folded, missing)
    bad = np.isinf(values) if nan_is_gap else ~np.isfinite(values)
    if bad.any():
        raise InputError(
            f"row {np.argwhere(bad)[0, 0]} (from 0) of {name!r} is {values[bad][0]}; "
            'if NaN marks a gap, add "nan" to data.missing'
        )
    return values
