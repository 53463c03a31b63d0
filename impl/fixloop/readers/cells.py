"""The cells of a text table: its separator, its header and its rows."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from fixloop.errors import InputError
from fixloop.readers.columns import folded
from fixloop.readers.text import decoded

_HEAD_ROWS = 100
_NUMERAL = re.compile(r"\s*[-+−]?(\d+|\d{1,3}([.,]\d{3})+|(?=\.\d))(\.\d*|,\d+)?([eE][-+]?\d+)?\s*")
# In aligned text any blank ends a cell or, where cells hold single spaces, only a wider one.
_BLANKS = {"spaces": re.compile(r"[ \t]+"), "wide spaces": re.compile(r"[ \t]{2,}|\t")}

Row = tuple[int, list[str]]  # the number of its first line in the file, and its cells


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    titles: list[Row]
    """The rows above the data, with the header."""
    first_rows: list[Row]


def find_layout(content: bytes, wanted: set[str], decimal: str | None) -> Layout:
    """Try each separator on the first rows. The `wanted` names decide, and then the numbers."""

    def merit(layout: Layout) -> tuple[int, bool, bool, int]:
        cells = [cell for _, row in layout.first_rows[-5:] for cell in row]
        widths = [len(row) for _, row in layout.first_rows[-5:]]
        splits_cells = layout.separator in _BLANKS and any(";" in cell for cell in cells)
        return (
            len(wanted.intersection(map(folded, layout.header))),
            bool(wanted) and len(layout.header) in widths,
            not splits_cells,
            sum(len(cell.strip()) + 1 for cell in cells if _NUMERAL.fullmatch(cell)),
        )

    separators = [*("\t;|," if decimal == "," else ",\t;|"), *_BLANKS]
    return max((_layout(content, separator, wanted) for separator in separators), key=merit)


def _layout(content: bytes, separator: str, wanted: set[str]) -> Layout:
    head: list[Row] = []
    with suppress(InputError):  # if this is the separator, reading all rows meets the fault again
        head.extend(islice(rows(content, separator), _HEAD_ROWS))
    if not head:
        return Layout(separator, [], [], [])
    if wanted:
        headers = [_labels(cells, separator, wanted) for _, cells in head]
        found = [len(wanted.intersection(map(folded, labels))) for labels in headers]
        scores = found if any(found) else [sum(map(bool, labels)) for labels in headers]
        at = scores.index(max(scores))
        return Layout(separator, headers[at], head[: at + 1], head[at + 1 :])
    width = len(head[-1][1]) if separator in _BLANKS else None
    at = next((at for at, (_, cells) in enumerate(head) if _is_data(cells, width)), 0)
    above = 0 if width else len(head[max(at - 1, 0)][1])
    return Layout(separator, [""] * max(above, len(head[at][1])), head[:at], head[at:])


def _labels(cells: list[str], separator: str, wanted: set[str]) -> list[str]:
    """NumPy and MATLAB write the header as a comment."""
    first = cells[0] if folded(cells[0]) in wanted else cells[0].lstrip("#% ")
    return [first, *cells[1:]] if first or separator not in _BLANKS else cells[1:]


def _is_data(cells: list[str], width: int | None) -> bool:
    """Blanks split a title too, so there a row with words must be as wide as the table."""
    numerals = [bool(_NUMERAL.fullmatch(cell)) for cell in cells]
    if re.match(r"[#%]( |$)|//", cells[0]):
        return False
    return any(numerals) if width in (None, len(cells)) else all(numerals)


def rows(content: bytes, separator: str) -> Iterator[Row]:
    """The rows that are not empty. Bytes outside Unicode spoil only the cell that they are in."""
    lines: Iterator[str] = decoded(io.BytesIO(content), errors="replace")
    if blank := _BLANKS.get(separator):
        lines = (blank.sub("\t", it.strip()) + "\n" if it.strip("-= \n") else "" for it in lines)
        separator = "\t"
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if reader.line_num > line and any(_holds_a_row(it, separator, cells) for it in cells):
                raise csv.Error(f"it swallows the rows down to {reader.line_num}")
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f'row {line} has a stray quote ({error}); remove the "') from None


def _holds_a_row(cell: str, separator: str, row: list[str]) -> bool:
    """Two ditto marks make one quoted cell of all between them. A note of several lines is fine."""
    pieces = cell.replace("\n", separator).split(separator)
    return "\n" in cell and len(pieces) > len(row) and any(map(_NUMERAL.fullmatch, pieces))


def fitted(row: Row, layout: Layout) -> list[str]:
    """The row at the header's width, unless its cells may have lost their places."""
    (line, cells), width = row, len(layout.header)
    if layout.separator in _BLANKS:
        remedy = "between spaces, every cell needs a value, and text with a space needs quotes"
    elif "".join(cells[width:]).strip():
        remedy = "a cell that holds the separator needs quotes"
    elif len(cells) < width and any(it.startswith(layout.separator) for it in cells):
        remedy = "remove its ditto marks"
    else:
        return (cells + [""] * width)[:width]
    raise InputError(f"row {line} has {len(cells)} cells, but the table has {width}; {remedy}")
