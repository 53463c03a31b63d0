"""Numeric columns from a user's table: delimited text, or NumPy's .npy and .npz."""

import gzip
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.readers.columns import MAX_BYTES, FixableError, Name, check_size, folded, places_of
from fixloop.readers.delimited import text_columns
from fixloop.readers.labels import LabelColumn


@dataclass(frozen=True)
class Table:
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
) -> Table:
    """Read the named columns, or all if none is named. A number names a column, from 0.

    With `suggest_keys`, a message names the key of the study's [data] that would mend the fault.
    """
    labels = None if label_column is None else LabelColumn(label_column)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"is over the limit of {MAX_BYTES >> 30} GB; keep fewer rows")
        if path.suffix.lower() in (".npy", ".npz"):
            columns = _numpy_columns(path, names, missing, labels)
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
        _check_unpacked_size(len(content))
    return content


def _check_unpacked_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"unpacks to over the limit of {MAX_BYTES >> 30} GB")


def _full_rows(
    columns: dict[Name, Floats], marks: Sequence[float], labels: LabelColumn | None
) -> Table:
    text = labels.name if labels and labels.texts else None
    gaps = [
        (np.isnan(it) | np.isin(it, () if name == text else marks)).any(axis=1)
        for name, it in columns.items()
    ]
    full = ~np.any(gaps, axis=0)
    if not full.any():
        emptiest = list(columns)[int(np.argmax(np.sum(gaps, axis=1)))]
        raise InputError(f"no row has a value in every column; {emptiest!r} lacks the most")
    return Table(
        {name: it[full] for name, it in columns.items()}, full, labels.texts if labels else ()
    )


def _numpy_columns(
    path: Path, names: Sequence[Name], missing: Sequence[str | float], labels: LabelColumn | None
) -> dict[Name, Floats]:
    try:
        arrays = _numpy_arrays(path, names)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, MemoryError):
        raise InputError("is not a whole NumPy file of numbers; objects are never loaded") from None
    for name, array in arrays.items():
        if labels and name == labels.name and array.dtype.kind == "U" and array.ndim == 1:
            arrays[name] = labels.finished(labels.read(array.tolist()), missing)
        elif array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
            raise InputError(
                f"{name!r} is {array.dtype} of shape {array.shape}, not rows of numbers"
            )
    if len(lengths := {len(array) for array in arrays.values()}) != 1:
        raise InputError(f"its arrays differ in length: {sorted(lengths)}")
    check_size(max(lengths), sum(array[0].size for array in arrays.values()))
    text = labels.name if labels and labels.texts else None
    return {
        name: _checked(name, it, ["nan"] if name == text else missing)
        for name, it in arrays.items()
    }


def _numpy_arrays(path: Path, names: Sequence[Name]) -> dict[Name, NDArray[Any]]:
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(stored, np.ndarray):
        with stored:
            _check_unpacked_size(sum(member.file_size for member in stored.zip.infolist()))
            places = places_of(names or stored.files, stored.files)
            return {name: np.asarray(stored[stored.files[at]]) for name, at in places.items()}
    if labels := stored.dtype.names:
        return {name: stored[labels[at]] for name, at in places_of(names or labels, labels).items()}
    if stored.ndim not in (1, 2):
        raise InputError(f"has shape {stored.shape}, but a table has rows and columns")
    if named := [name for name in names if isinstance(name, str)]:
        raise InputError(f"has no column names, so no {named[0]!r}; give numbers, from 0")
    columns = np.atleast_2d(stored.T)
    places = places_of(names or range(len(columns)), [""] * len(columns))
    return {name: columns[at] for name, at in places.items()}


def _checked(name: Name, array: NDArray[Any], missing: Sequence[str | float]) -> Floats:
    values = np.array(array, dtype=np.float64).reshape(len(array), -1)
    for mark in missing:
        if not isinstance(mark, str):  # in the array's own type: -9.99 is another number in float32
            values[(array == mark).reshape(values.shape)] = mark
    nan_is_gap = "nan" in map(folded, missing)
    bad = np.isinf(values) if nan_is_gap else ~np.isfinite(values)
    if bad.any():
        raise FixableError(
            f"row {np.argwhere(bad)[0, 0]} (from 0) of {name!r} is {values[bad][0]}",
            'if NaN marks a gap, add "nan" to data.missing',
        )
    return values
