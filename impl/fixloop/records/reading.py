"""Reading a stored result back. What does not fit its schema is refused, never half read."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError
from fixloop.records.checking import Problem, Row, checked_rows, checked_run
from fixloop.records.schemas import STEPS_FILE, file_name, narrowed, schema

_ROWS_AT_ONCE = 256
_ARRAY_TYPES = {"integer": np.int64, "number": np.float64, "boolean": np.bool_, "string": np.str_}


def read_run(place: Path, kind: str) -> Row:
    """Read the run.json of this kind that is, or is in, `place`."""
    path = place / file_name(kind) if place.is_dir() else place
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    run = checked_run(path)
    if isinstance(run, list):
        raise InputError(str(run[0]))
    if run["kind"] != kind:
        raise InputError(f"{path}: holds a result of kind {run['kind']!r}, not {kind!r}")
    return run


def read_log(folder: Path, run: Row) -> dict[str, NDArray[Any]]:
    """Read the log that `run` declares: an array a field, with NaN for null."""
    if not run["log"]:
        return {}
    steps = narrowed(schema(run["kind"], "steps", run["schema_version"]), run["log"])
    fields = steps["properties"]
    chunks: dict[str, list[NDArray[Any]]] = {name: [] for name in fields}
    rows = _sound_rows(folder / STEPS_FILE, run)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        for name, field in fields.items():
            chunks[name].append(_column([row[name] for row in some], field))
    return {
        name: np.concatenate(chunks.pop(name) or [_column([], field)])
        for name, field in fields.items()
    }


def _sound_rows(path: Path, run: Row) -> Iterator[Row]:
    for row in checked_rows(path, run):
        if isinstance(row, Problem):
            raise InputError(str(row))
        yield row


def _column(cells: list[Any], field: dict[str, Any]) -> NDArray[Any]:
    if field["type"] != "array":
        return np.array(cells, dtype=_array_type(field["type"]))
    items = [item for cell in cells for item in cell]  # NumPy reads flat lists far faster
    return _column(items, field["items"]).reshape(len(cells), field.get("minItems", 0))


def _array_type(json_type: str | list[str]) -> Any:
    if json_type in (["number", "null"], ["integer", "null"]):
        return np.float64
    return _ARRAY_TYPES.get(str(json_type), object)
