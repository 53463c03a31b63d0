"""Reading a stored result back. What does not fit its schema is refused, never half read."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError
from fixloop.storage.checking import Problem, Row, checked_rows, checked_run
from fixloop.storage.schemas import STEPS_FILE, file_name, narrowed, schema

_ROWS_AT_ONCE = 1024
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


def read_log(folder: Path, run: Row, only: Collection[str] = ()) -> dict[str, NDArray[Any]]:
    """Read the log that `run` declares, or `only` some fields: an array each, with NaN for null."""
    if not run["log"]:
        return {}
    steps = narrowed(schema(run["kind"], "steps", run["schema_version"]), run["log"])
    fields = {name: it for name, it in steps["properties"].items() if not only or name in only}
    rows, count = _sound_rows(folder / STEPS_FILE, run), run["log"]["rows"]
    chunks = [_flat_arrays((), fields)]
    for first in rows:
        chunks.append(_flat_arrays(chain([first], islice(rows, _ROWS_AT_ONCE)), fields))
    return {
        name: np.concatenate([chunk.pop(name) for chunk in chunks]).reshape(_shape(count, field))
        for name, field in fields.items()
    }


def _sound_rows(path: Path, run: Row) -> Iterator[Row]:
    for row in checked_rows(path, run):
        if isinstance(row, Problem):
            raise InputError(str(row))
        yield row


def _flat_arrays(rows: Iterable[Row], fields: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """Each row is let go at once: many live rows would keep the garbage collector busy."""
    cells: dict[str, list[Any]] = {name: [] for name in fields}
    takers = [
        (name, cells[name].extend if field["type"] == "array" else cells[name].append)
        for name, field in fields.items()
    ]
    for row in rows:
        for name, take in takers:
            take(row[name])
    return {
        name: np.array(cells[name], dtype=_array_type(field.get("items", field)["type"]))
        for name, field in fields.items()
    }


def _shape(rows: int, field: dict[str, Any]) -> tuple[int, ...]:
    return (rows, field.get("minItems", 0)) if field["type"] == "array" else (rows,)


def _array_type(json_type: str | list[str]) -> Any:
    if json_type in (["number", "null"], ["integer", "null"]):
        return np.float64
    return _ARRAY_TYPES.get(str(json_type), object)
