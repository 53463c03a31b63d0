"""Numbers from a table that NumPy saved, as .npy or .npz."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.readers.columns import MAX_BYTES, FixableError, Name, check_size, folded, places_of
from fixloop.readers.labels import LabelColumn
from fixloop.readers.numpy_files import opened_numpy


def numpy_columns(
    path: Path, names: Sequence[Name], missing: Sequence[str | float], labels: LabelColumn | None
) -> dict[Name, Floats]:
    with opened_numpy(path, MAX_BYTES) as stored:
        arrays = _named_arrays(stored, names)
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


def _named_arrays(stored: Any, names: Sequence[Name]) -> dict[Name, NDArray[Any]]:
    if not isinstance(stored, np.ndarray):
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
