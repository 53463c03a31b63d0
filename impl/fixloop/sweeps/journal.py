"""The record of a sweep's finished runs, from which it resumes."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import orjson

from fixloop.errors import InputError
from fixloop.storage.files import announce, to_json
from fixloop.studies.results import Row
from fixloop.studies.store import load_run, runs_with_logs

JOURNAL = "journal.jsonl"


def finished_rows(folder: Path) -> dict[str, Row]:
    """The rows of the runs that have finished in `folder`."""
    rows = _noted_rows(folder / JOURNAL)
    for name in runs_with_logs(folder) - rows.keys():  # stopped before the run was noted
        with suppress(InputError):
            rows[name] = load_run(folder / name).summary
    return rows


def note(folder: Path, rows: Iterable[Row]) -> None:
    """Add finished runs. A write that fails is taken back, so that the journal stays whole."""
    path = folder / JOURNAL
    lines = b"".join(to_json(row) + b"\n" for row in rows)
    if not lines:
        return
    announce([path])
    with path.open("ab", buffering=0) as journal:
        length = journal.tell()
        try:
            while lines:
                lines = lines[journal.write(lines) :]
        except OSError as error:
            journal.truncate(length)
            raise OSError(error.errno, error.strerror, str(path)) from None


def _noted_rows(path: Path) -> dict[str, Row]:
    if not path.exists():
        return {}
    content = path.read_bytes()
    os.truncate(path, content.rfind(b"\n") + 1)  # a kill may have torn the last line
    rows = {}
    for line in content.split(b"\n")[:-1]:
        with suppress(orjson.JSONDecodeError, KeyError, TypeError):  # that run is done again
            row = orjson.loads(line)
            rows[row["name"]] = row
    return rows
