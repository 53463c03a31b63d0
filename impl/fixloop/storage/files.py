"""Files and folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from secrets import token_hex
from typing import Any, BinaryIO

import orjson

PARTIAL = ".fixloop-partial-"
"""Begins the name of whatever is still being written. Readers pass over it."""

Watcher = Callable[[Sequence[Path]], None]
_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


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
        announce([path])
        draft.replace(path)


@contextmanager
def whole_folder(path: Path, together: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files appear in `path` once the block has ended well.

    A new folder appears in one step. In an existing one, each file replaces its namesake and all
    others stay. `together` names files that must never be a mix of old and new.
    """
    with _draft_of(path, inside=path.is_dir()) as draft:
        draft.mkdir()
        yield draft
        move_folder(draft, path, together)


def move_folder(draft: Path, folder: Path, together: Sequence[str] = ()) -> None:
    """The first of `together` goes first and arrives last, so it vouches for all the rest."""
    files = sorted(draft.iterdir(), key=lambda file: file.name in together[:1])
    for file in files:
        _sync(file)
    announce([folder / name for name in {*together, *(file.name for file in files)}])
    if not folder.is_dir():
        draft.rename(folder)
        return
    if len(together) > 1:
        for name in together:
            (folder / name).unlink(missing_ok=True)
    for file in files:
        file.replace(folder / file.name)
    draft.rmdir()


def _sync(path: Path) -> None:
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """Yield a hidden folder in `home`, which is gone after the block."""
    with _draft_of(home, inside=True) as draft:
        draft.mkdir()
        yield draft


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Within the block, `watcher` hears of each file just before it is put in place."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def announce(paths: Sequence[Path]) -> None:
    """Tell the watchers that these files are about to be written. One may refuse, by raising."""
    for watcher in _watchers.get():
        watcher(paths)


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
