"""Files and folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any, BinaryIO

import orjson

PARTIAL = ".fixloop-partial-"
"""Begins the name of whatever is still being written. Readers pass over it."""
LEDGER = ".fixloop-ledger"
"""While a command holds a folder, this file in it lists the entries that the command writes."""


def to_json(value: Any, *, indent: bool = False) -> bytes:
    """Strict JSON: floats round-trip, and NaN and infinity become null."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    if indent:
        options |= orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps(value, default=_plain, option=options)


def _plain(value: Any) -> Any:
    """Convert what orjson leaves to us: paths, and arrays that are strided or hold text."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()


def write_json(path: Path, value: Any) -> None:
    write_file(path, to_json(value, indent=True))


def write_file(path: Path, content: str | bytes) -> None:
    with whole_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended well."""
    with _draft_of(path) as draft:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        note_written(path)
        draft.replace(path)


@contextmanager
def whole_folder(path: Path, together: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose entries appear in `path` once the block has ended well.

    A new folder appears in one step. In an existing one, each entry replaces its namesake and all
    others stay. `together` names files that must never be a mix of old and new.
    """
    exists = path.is_dir()
    with _draft_of(path, inside=exists) as draft:
        draft.mkdir()
        yield draft
        if exists:
            _merge(draft, path, together)
        else:
            note_written(path)
            draft.rename(path)


def _merge(draft: Path, folder: Path, together: Sequence[str]) -> None:
    """The first of `together` goes first and arrives last, so it vouches for all the rest."""
    if len(together) > 1:
        for name in together:
            remove(folder / name)
    for entry in sorted(draft.iterdir(), key=lambda entry: entry.name in together[:1]):
        if entry.is_dir():
            remove(folder / entry.name)
        note_written(folder / entry.name)
        entry.replace(folder / entry.name)


def note_written(path: Path) -> None:
    """Tell a claim on the folder of `path` that the entry is fixloop's. Any process may."""
    with suppress(FileNotFoundError):  # no claim, or none on this folder
        ledger = os.open(path.parent / LEDGER, os.O_WRONLY | os.O_APPEND)
        with os.fdopen(ledger, "wb") as file:
            file.write(os.fsencode(path.name) + b"\0")


@contextmanager
def _draft_of(path: Path, *, inside: bool = False) -> Iterator[Path]:
    """Yield an unused name on the file system of `path`, and leave nothing under it."""
    home = path if inside else path.parent
    home.mkdir(parents=True, exist_ok=True)
    draft = home / f"{PARTIAL}{token_hex(8)}"
    try:
        yield draft
    except OSError as error:
        # A failed write names no file, and the draft's name would mean nothing to the user.
        if error.errno and (error.filename is None or PARTIAL in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        remove(draft)


def remove_drafts(folder: Path) -> None:
    """Remove what a killed writer left behind."""
    for draft in list(folder.glob(f"{PARTIAL}*")):
        remove(draft)


def remove(path: Path) -> None:
    """Remove a file, link or folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
