"""Writing a result of any kind: run.json, and steps.jsonl chunk by chunk."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fixloop.storage.files import to_json, whole_folder
from fixloop.storage.schemas import STEPS_FILE, fields_of, file_name, has_log, schema, versions

Log = Mapping[str, Any]
"""One array or list a field, with an entry a row."""

_ROWS_AT_ONCE = 1024


def write_record(folder: Path, kind: str, run: Mapping[str, Any], log: Log | None = None) -> None:
    with open_record(folder, kind) as record:
        record.append(log or {})
        record.finish(run)


@contextmanager
def open_record(folder: Path, kind: str) -> Iterator["RecordWriter"]:
    """Yield a writer whose files appear in `folder` once the block has ended well."""
    own_files = [file_name(kind), *([STEPS_FILE] if has_log(kind) else [])]
    with whole_folder(Path(folder), own_files) as draft, draft_record(draft, kind) as writer:
        yield writer


@contextmanager
def draft_record(draft: Path, kind: str) -> Iterator["RecordWriter"]:
    """Yield a writer for a folder that nobody reads until `move_folder` has put it in place."""
    with ExitStack() as open_files:
        yield RecordWriter(draft, kind, open_files)
    if not (draft / file_name(kind)).exists():
        raise RuntimeError(f"the record of kind {kind!r} was never finished")


def joined(chunks: Sequence[Log]) -> Log:
    if len(chunks) < 2:
        return chunks[0] if chunks else {}
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


class RecordWriter:
    def __init__(self, folder: Path, kind: str, open_files: ExitStack) -> None:
        self.folder = folder
        """Where the files are being written. Anything else put here appears along with them."""
        self._kind = kind
        self._open_files = open_files
        self._steps: BinaryIO | None = None
        self._log: dict[str, Any] | None = None

    @property
    def rows(self) -> int:
        return int(self._log["rows"]) if self._log else 0

    def append(self, log: Log) -> None:
        """Add rows to steps.jsonl. Every chunk holds the same fields."""
        if not log:
            return
        steps, fields = schema(self._kind, "steps"), _fields(self._kind, tuple(log))
        if self._steps is None or self._log is None:
            self._steps = self._open_files.enter_context((self.folder / STEPS_FILE).open("xb"))
            self._log = {"rows": 0, "levels": _levels(log, fields), "lengths": {}}
            if "patternProperties" in steps:
                self._log["named"] = [name for name in log if name not in steps["properties"]]
        (rows,) = set(map(len, log.values()))
        for start in range(0, rows, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            self._steps.write(_lines({name: log[name][part] for name in log}, fields))
        self._log["rows"] += rows
        self._log["lengths"] |= _lengths(log, fields) if rows else {}

    def finish(self, run: Mapping[str, Any]) -> None:
        """Write run.json: `run`, under the fields that every kind of result carries."""
        header = {
            "kind": self._kind,
            "schema_version": versions()[self._kind][-1],
            "versions": library_versions(),
            **({"log": self._log} if has_log(self._kind) else {}),
        }
        # The header comes first in the file, and also wins over a key of `run` with its name.
        content = to_json({**header, **run, **header}, indent=True)
        (self.folder / file_name(self._kind)).write_bytes(content)


@cache
def library_versions() -> dict[str, str]:
    libraries = {
        name: metadata.version(name) for name in ("fixloop", "numpy", "llvmlite", "mpmath")
    }
    return {**libraries, "python": platform.python_version()}


@lru_cache(maxsize=64)
def _fields(kind: str, names: tuple[str, ...]) -> dict[str, Any]:
    return fields_of(schema(kind, "steps"), names)


def _levels(log: Log, fields: dict[str, Any]) -> list[str]:
    return sorted({fields[name]["x-level"] for name in log if "x-level" in fields[name]})


def _lengths(log: Log, fields: dict[str, Any]) -> dict[str, int]:
    lists = [name for name in log if fields[name]["type"] == "array"]
    return {fields[name]["x-list"]: len(log[name][0]) for name in lists}


def _lines(log: Log, fields: dict[str, Any]) -> bytes:
    """Encode whole columns and deal them out to lines: no Python object is made per number."""
    parts, columns = [], []
    for name, column in log.items():
        cells = _cells(column, fields[name])
        if len(cells) > 1:
            columns.append(cells)
        value = b"%b" if len(cells) > 1 else cells[0].replace(b"%", b"%%")
        parts.append(_key(name) + (b"[%b]" % value if _is_matrix(column) else value))
    line = b"{%b}\n" % b",".join(parts)
    if not columns:
        return (line % ()) * max(map(len, log.values()))
    return b"".join([line % row for row in zip(*columns, strict=True)])


@lru_cache(maxsize=1024)
def _key(name: str) -> bytes:
    return to_json(name).replace(b"%", b"%%") + b":"


def _cells(column: Any, field: dict[str, Any]) -> list[bytes]:
    """A single cell stands for all. About half of a log's columns never change."""
    if not _is_numeric(column):
        return [to_json(cell) for cell in column]
    values = np.ascontiguousarray(column, dtype=_stored_type(column, field))
    first = values[:1]
    text = to_json(first if values.tobytes() == first.tobytes() * len(values) else values)
    return text[2:-2].split(b"],[") if values.ndim == 2 else text[1:-1].split(b",")


def _stored_type(column: Any, field: dict[str, Any]) -> Any:
    """Counts are written without a decimal point, and float32 as the binary64 value it equals."""
    if field.get("items", field)["type"] == "integer":
        return np.int64
    return np.float64 if column.dtype.kind == "f" else column.dtype


def _is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and column.ndim <= 2


def _is_matrix(column: Any) -> bool:
    return _is_numeric(column) and column.ndim == 2
