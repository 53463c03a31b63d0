"""Numeric columns from a user's table: delimited text, or NumPy's .npy and .npz."""

import gzip
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.readers.columns import MAX_BYTES, FixableError, Name
from fixloop.readers.delimited import text_columns
from fixloop.readers.labels import LabelColumn
from fixloop.readers.numpy_columns import numpy_columns


@dataclass(frozen=True)
class Columns:
    columns: dict[Name, Floats]
    """For each name asked for, a row a sample. An array of an .npz file may be several columns."""
    kept: NDArray[np.bool_]
    """For each row of the file that is not empty, whether it has every value asked for."""
    labels: Sequence[str] = ()
    """If the column of labels is text: its labels. The column holds places in this list."""

    @property
    def dropped(self) -> int:
        return int((~self.kept).sum())


def read_table(
    path: Path,
    names: Sequence[Name],
    missing: Sequence[str | float] = (),
    decimal: str | None = None,
    *,
    suggest_keys: bool = True,
    label_column: Name | None = None,
) -> Columns:
    """Read the named columns, or all if none is named. A number names a column, from 0.

    With `suggest_keys`, a message names the key of the study's [data] that would mend the fault.
    """
    labels = None if label_column is None else LabelColumn(label_column)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"is over the limit of {MAX_BYTES >> 30} GB; keep fewer rows")
        if path.suffix.lower() in (".npy", ".npz"):
            columns = numpy_columns(path, names, missing, labels)
        else:
            columns = text_columns(_unpacked(path), names, missing, decimal, labels)
        return _full_rows(columns, [mark for mark in missing if not isinstance(mark, str)], labels)
    except FixableError as error:
        raise InputError(f"{path}: {error if suggest_keys else error.cause}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def _unpacked(path: Path) -> bytes:
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(path) as file:
                content = file.read(MAX_BYTES + 1)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError("is a gzip file that is cut short or damaged") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"unpacks to over the limit of {MAX_BYTES >> 30} GB")
    return content


def _full_rows(
    columns: dict[Name, Floats], marks: Sequence[float], labels: LabelColumn | None
) -> Columns:
    text = labels.name if labels and labels.texts else None
    gaps = [
        (np.isnan(it) | np.isin(it, () if name == text else marks)).any(axis=1)
        for name, it in columns.items()
    ]
    full = ~np.any(gaps, axis=0)
    if not full.any():
        emptiest = list(columns)[int(np.argmax(np.sum(gaps, axis=1)))]
        raise InputError(f"no row has a value in every column; {emptiest!r} lacks the most")
    return Columns(
        {name: it[full] for name, it in columns.items()}, full, labels.texts if labels else ()
    )
