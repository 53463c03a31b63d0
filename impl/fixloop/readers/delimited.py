"""Numbers from delimited text, as spreadsheets and people save it. Frictionless finds the cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from fixloop.compiler.record import Floats
from fixloop.errors import InputError
from fixloop.readers.columns import FixableError, Name, check_size, column_of, folded
from fixloop.readers.text import decoded

_HEADER_ROWS = 100
_ROWS_AT_ONCE = 8192
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"\x93NUMPY", b"PAR1")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS = {
    ".": re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?\d{1,3}(\.\d{3})+(,\d*)?"),
}
_TYPOGRAPHY = str.maketrans("−", "-", "\u00a0\u202f")  # a true minus; spaces that group digits
_MARK_THE_GAP = "if it marks a gap, add it to data.missing"
_NO_UNITS = "if the row holds units, remove it"
_TOTALS = {
    *("total", "totals", "grand total", "sum", "average", "mean"),
    *("summe", "gesamt", "gesamtergebnis", "ergebnis", "mittelwert", "durchschnitt"),
    *("somme", "moyenne", "suma", "promedio", "totale", "somma", "media", "totaal", "gemiddelde"),
}

_Line = tuple[int, list[str]]


@dataclass
class _Numbers:
    """Reads cells as numbers, and holds the file to one decimal mark."""

    missing: Sequence[str | float]
    decimal: str | None
    may_group: set[str]
    """The marks that could still be grouping thousands, for all that was seen."""
    first_with: dict[str, str] = field(default_factory=dict)
    """Where each decimal mark was first seen."""

    def read(self, name: Name, lines: Sequence[int], cells: Sequence[str]) -> Floats:
        """One column's cells, with NaN for the missing.

        Plain numbers with the file's known decimal mark are read all at once, which is fast. At
        any doubt the cells are read one by one, so that a fault can be placed.
        """
        text = "\0".join(cells)
        marks = [mark for mark in ".," if mark in text]
        if marks and marks != ([self.decimal] if self.decimal else list(self.first_with)):
            return self._one_by_one(name, lines, cells)
        if "_" in text or self.may_group.intersection(marks) or self._has_marker(cells):
            return self._one_by_one(name, lines, cells)
        try:
            values = np.array(list(map(float, text.replace(",", ".").split("\0"))))
        except ValueError:
            return self._one_by_one(name, lines, cells)
        whole = len(values) == len(cells) and np.isfinite(values).all()
        return values if whole else self._one_by_one(name, lines, cells)

    @cached_property
    def _markers(self) -> set[str]:
        return {folded(mark) for mark in self.missing if isinstance(mark, str)}

    def _has_marker(self, cells: Sequence[str]) -> bool:
        return bool(self._markers) and not self._markers.isdisjoint(map(folded, cells))

    def _one_by_one(self, name: Name, lines: Sequence[int], cells: Sequence[str]) -> Floats:
        markers = {"", *self._markers}
        return np.array(
            [
                np.nan
                if folded(cell) in markers
                else self._number(cell.strip(), f"row {line}, column {name!r}: {cell!r:.40}")
                for line, cell in zip(lines, cells, strict=True)
            ]
        )

    def _number(self, cell: str, place: str) -> float:
        cell = cell.translate(_TYPOGRAPHY)
        if self.decimal and _THOUSANDS[self.decimal].fullmatch(cell):
            cell = cell.replace("," if self.decimal == "." else ".", "")
        try:
            value = float(cell.replace(",", ".").replace("_", "?"))
        except ValueError:
            marks = [mark for mark, pattern in _THOUSANDS.items() if pattern.fullmatch(cell)]
            fix = f'set data.decimal = "{marks[0]}"' if marks else f"{_MARK_THE_GAP}; {_NO_UNITS}"
            raise FixableError(f"{place} is not a number", fix) from None
        if not np.isfinite(value):
            raise FixableError(f"{place} is not finite", _MARK_THE_GAP)
        self._note_mark(cell, place)
        return value

    def _note_mark(self, cell: str, place: str) -> None:
        for mark in (mark for mark in ".," if mark in cell):
            if self.decimal not in (None, mark):
                raise InputError(f"{place} does not use the decimal mark {self.decimal!r}")
            self.first_with.setdefault(mark, place)
            if self.decimal or not _MAYBE_THOUSANDS.fullmatch(cell):
                self.may_group.discard(mark)
        if len(self.first_with) > 1:
            raise FixableError(
                f"{self.first_with['.']} has a point, but {self.first_with[',']} a comma",
                "use one decimal mark, and set data.decimal if the other groups thousands",
            )

    def check_unambiguous(self) -> None:
        for mark in self.may_group.intersection(self.first_with):
            raise FixableError(
                f"{self.first_with[mark]} may hold thousands or decimals",
                'set data.decimal to "." or ","',
            )


def text_columns(
    path: Path, names: Sequence[Name], missing: Sequence[str | float], decimal: str | None
) -> dict[Name, Floats]:
    """The named columns, with NaN where a cell is empty or holds a text marker."""
    content = _as_utf8(path.read_bytes())
    header, lines = _opened(content, names)
    places = {name: column_of(name, header) for name in names}
    # Where spreadsheets separate cells with semicolons, they also group thousands with points.
    semicolons = content.count(b";") >= max(content.count(b"\n"), 1) / 2
    numbers, rows = _Numbers(missing, decimal, {",", "."} if semicolons else {","}), 0
    parts: dict[Name, list[Floats]] = {name: [] for name in names}
    while block := list(islice(lines, _ROWS_AT_ONCE)):
        rows, last = rows + len(block), block[-1]
        check_size(rows, len(places))
        line_numbers = [line for line, _ in block]
        columns = list(zip(*_fitted(block, len(header)), strict=True))
        for name, place in places.items():
            parts[name].append(numbers.read(name, line_numbers, columns[place]))
    if not rows:
        raise InputError("has no rows under its header")
    if not _TOTALS.isdisjoint(map(folded, last[1])):
        raise InputError(f"row {last[0]} sums up the others, and is no sample; remove it")
    numbers.check_unambiguous()
    return {name: np.concatenate(part)[:, None] for name, part in parts.items()}


def _as_utf8(saved: bytes) -> bytes:
    """Unicode, or else the Western code page that Excel's plain CSV has. Digits are alike in all.

    Frictionless would guess from statistics, and takes one "°C" for Chinese.
    """
    if saved.startswith(_BINARY):
        raise InputError("is a workbook, an archive or another binary file; save it as CSV")
    try:
        return decoded(io.BytesIO(saved), "strict").read().encode()
    except UnicodeError:
        return saved.decode("cp1252", "replace").encode()


def _opened(content: bytes, names: Sequence[Name]) -> tuple[list[str], Iterator[_Line]]:
    """The header and the rows under it.

    Decimal commas can mislead Frictionless about the separator; the header's names then settle it.
    """
    wanted = {folded(name) for name in names if isinstance(name, str)}
    readings = []
    for separator in (None, ";", "\t", ","):
        lines = _lines(content, separator)
        header, early_rows = _header(list(islice(lines, _HEADER_ROWS)), wanted)
        found = len(wanted.intersection(map(folded, header)))
        readings.append((found, header, chain(early_rows, lines)))
        if found == len(wanted):
            break
    return max(readings, key=lambda reading: reading[0])[1:]


def _lines(content: bytes, separator: str | None) -> Iterator[_Line]:
    """The rows that are not empty, as text, with their numbers in the file."""
    from frictionless import Detector, Dialect, FrictionlessException
    from frictionless.formats import CsvControl
    from frictionless.resources import TableResource

    controls = [CsvControl(delimiter=separator)] if separator else []
    options = {
        "dialect": Dialect(header=False, controls=controls),
        "detector": Detector(field_type="string"),
        "encoding": "utf-8",
    }
    try:
        # As bytes, because Frictionless would take some paths for URLs or package descriptors.
        with TableResource(data=content, scheme="buffer", format="csv", **options) as resource:
            for line, cells in enumerate(resource.cell_stream, start=1):
                if "".join(cells).strip():
                    yield line, cells
    except (FrictionlessException, csv.Error, UnicodeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"cannot be read ({cause:.200}); save it as CSV in UTF-8") from None


def _header(rows: list[_Line], wanted: set[str]) -> tuple[list[str], list[_Line]]:
    """The header is the first row with the most of the names. Return it and the rows below."""
    if not rows:
        raise InputError("is empty")
    scores = [len(wanted.intersection(map(folded, cells))) for _, cells in rows]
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
