"""Numbers from delimited or aligned text, as spreadsheets, programs and people save it."""

import io
import re
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.readers.cells import Layout, Row, find_layout, fitted, rows
from fixloop.readers.columns import Name, check_size, folded, places_of
from fixloop.readers.labels import LabelColumn
from fixloop.readers.numbers import Numbers, gap_texts
from fixloop.readers.text import decoded
from fixloop.readers.totals import summary_row

_ROWS_AT_ONCE = 2048
_CELLS_AT_ONCE = 1_000_000
_RADIX = "Radix - "  # begins the row under the header of a Vivado ILA capture
_BINARY_FILES: dict[bytes | tuple[bytes, ...], str] = {
    b"PK\x03\x04": "an .xlsx workbook or another zip archive",
    b"\xd0\xcf\x11\xe0": "an .xls workbook",
    b"\x93NUMPY": "a NumPy file whose name does not end in .npy",
    b"\x89HDF": "an HDF5 file",
    b"PAR1\x15": "a Parquet file",
    b"ARROW1\0": "an Arrow file",
    b"SQLite format 3\0": "an SQLite database",
    b"%PDF-": "a PDF file",
    (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"): "a MATLAB .mat file",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a Python pickle",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): "packed, but not with gzip",
}


def text_columns(
    content: bytes,
    names: Sequence[Name],
    missing: Sequence[str | float],
    decimal: str | None,
    labels: LabelColumn | None = None,
) -> dict[Name, Floats]:
    """The named columns, with NaN where a cell is empty or holds a text marker."""
    _check_is_text(content)
    layout = find_layout(content, {folded(it) for it in names if isinstance(it, str)}, decimal)
    radix = [row for row in layout.titles + layout.first_rows[:1] if row[1][0].startswith(_RADIX)]
    start = len(layout.titles) + (bool(radix) and radix[0] not in layout.titles)
    body, width = islice(rows(content, layout.separator), start, None), len(layout.header)
    if not width:
        raise InputError("is empty" if next(body, None) is None else "has no header")
    places = places_of(names or _filled_columns(layout), layout.header)
    numbers = _numbers(layout, missing, decimal)
    lines: list[int] = []
    parts: dict[Name, list[Floats]] = {name: [] for name in places}
    while block := list(islice(body, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // width + 1))):
        check_size(len(lines) + len(block), len(places))
        whole = (row[1] if len(row[1]) == width else fitted(row, layout) for row in block)
        cells = list(zip(*whole, strict=True))
        for name, at in places.items():
            if labels and name == labels.name:
                parts[name].append(labels.read(cells[at]))
                continue
            _check_is_decimal(name, cells[at], fitted(radix[0], layout)[at] if radix else None)
            parts[name].append(numbers.read(cells[at], partial(_place, name, block, cells[at])))
        lines += [line for line, _ in block]
    if not lines:
        raise InputError("has no rows under its header")
    numbers.check_unambiguous()
    columns = {name: np.concatenate(part) for name, part in parts.items()}
    measured = [it for name, it in columns.items() if not (labels and name == labels.name)]
    if measured and (total := summary_row(measured)) is not None:
        raise InputError(f"row {lines[total]} sums up other rows, and is no sample; remove it")
    if labels and labels.name in columns:
        columns[labels.name] = labels.finished(columns[labels.name], missing)
    return {name: column[:, None] for name, column in columns.items()}


def _check_is_text(content: bytes) -> None:
    kinds = [kind for magic, kind in _BINARY_FILES.items() if content.startswith(magic)]
    start = decoded(io.BytesIO(content), "replace").read(4096)
    # Zero bytes pass for UTF-16 or -32, in which a real text has no undecodable letters.
    strange = "[\0-\x08\x0e-\x19\ufffd]" if b"\0" in content[:4] else "[\0-\x08\x0e-\x19]"
    if kinds or len(re.findall(strange, start)) > len(start) / 50:
        raise InputError(f"is {kinds[0] if kinds else 'a binary file'}; save it as CSV")


def _filled_columns(layout: Layout) -> list[int]:
    """A separator at the end of each line makes no further column."""
    last = max(
        at for _, cells in layout.first_rows for at, cell in enumerate(cells) if cell.strip()
    )
    return list(range(min(last + 1, len(layout.header))))


def _numbers(layout: Layout, missing: Sequence[str | float], decimal: str | None) -> Numbers:
    """Where people write semicolons or decimal commas, they also group thousands with points."""
    cells = (cell for _, row in layout.first_rows for cell in row if "," in cell)
    commas = any(re.fullmatch(r"[-+−]?[\d.]+,(\d\d?|\d{4,}) *", cell) for cell in cells)
    suspects = {",", "."} if commas or layout.separator == ";" else {","}
    return Numbers(gap_texts(missing), decimal, suspects, doubt_points=layout.separator != ",")


def _check_is_decimal(name: Name, cells: Sequence[str], radix: str | None) -> None:
    """Bits do not say whether they are signed, so they are refused. One bit is safe."""
    if radix and not radix.strip().endswith("SIGNED") and not set(cells) <= {"0", "1"}:
        raise InputError(
            f"column {name!r} has the radix {radix.removeprefix(_RADIX):.20}; "
            "in Vivado, set it to Signed or Unsigned Decimal and export again"
        )
    bits = re.compile(f"[01]{{{max(len(cells[0]), 4)}}}")
    if all(map(bits.fullmatch, cells)) and min(cells)[0] == "0" and len(set(cells)) > 2:
        raise InputError(f"column {name!r} holds bits, as in {min(cells):.40}; write decimals")


def _place(name: Name, block: Sequence[Row], cells: Sequence[str], at: int) -> str:
    return f"row {block[at][0]}, column {name!r}: {cells[at]!r:.40}"
