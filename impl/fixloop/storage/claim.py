"""Claiming an output folder, so that no command writes over what something else left there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from fixloop.errors import InputError
from fixloop.storage.files import LEDGER, remove, remove_drafts, to_json, write_json

_CLAIM = ".fixloop-claim"
_LOCK = ".fixloop-lock"
# What file browsers and version control leave in a folder that is otherwise empty.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep"}
# Logs and journals can be huge, and no one keeps notes in them.
_UNWATCHED = ".jsonl"


@dataclass(frozen=True)
class _Claim:
    """The note that a command leaves in its folder."""

    kind: str
    settings: Any
    written: dict[str, str | None]
    """Entries that fixloop wrote, with digests unless it is running or was killed."""


@contextmanager
def claim(folder: Path, kind: str, settings: Any, *, overwrite: bool = False) -> Iterator[bool]:
    """Hold `folder` for results of this kind and these settings.

    Yield whether the same command has written there before. `overwrite` first removes the entries
    that fixloop wrote there, and no others.
    """
    folder, settings = Path(folder), orjson.loads(to_json(settings))
    _check(folder, kind, settings, overwrite)  # before locking, so that a refusal leaves no trace
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        own = _check(folder, kind, settings, overwrite)
        remove_drafts(folder)
        if overwrite:
            for name in own:
                remove(folder / name)
        own &= _entries(folder)
        write_json(folder / _CLAIM, _Claim(kind, settings, dict.fromkeys(sorted(own))))
        (folder / LEDGER).write_bytes(b"")
        try:
            yield bool(own)
        finally:
            with suppress(OSError):  # on a full disk the first note and the ledger still serve
                own = _entries(folder) & (own | _in_ledger(folder))
                written = {name: _digest(folder / name) for name in sorted(own)}
                write_json(folder / _CLAIM, _Claim(kind, settings, written))
                (folder / LEDGER).unlink()


def claimed_kind(folder: Path) -> str | None:
    """The kind of results that a command began to write in `folder`, if one did."""
    earlier = _earlier_claim(folder)
    return earlier.kind if earlier else None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system drops the lock when its process ends, however it ends."""
    lock = FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder}: another fixloop command is writing there") from None
    try:
        yield
    finally:
        lock.release()


def _check(folder: Path, kind: str, settings: Any, overwrite: bool) -> set[str]:
    """Refuse a folder in which something would be lost. Return the entries that fixloop wrote."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, but results need a folder")
    entries = _entries(folder)
    if not entries:
        return entries
    earlier = _earlier_claim(folder)
    if earlier is None:
        raise InputError(
            f"{folder}: holds files that fixloop did not write, such as {min(entries)!r}; "
            "choose a new or empty folder"
        )
    if not overwrite:
        _refuse_other_results(folder, earlier, kind, settings)
        _refuse_edited_files(folder, earlier)
    return entries & (set(earlier.written) | _in_ledger(folder))


def _in_ledger(folder: Path) -> set[str]:
    ledger = folder / LEDGER
    return set(os.fsdecode(ledger.read_bytes()).split("\0")) if ledger.exists() else set()


def _refuse_other_results(folder: Path, earlier: _Claim, kind: str, settings: Any) -> None:
    change = next(_differences(earlier.settings, settings, ()), None)
    if earlier.kind != kind:
        change = f"of kind {earlier.kind!r}"
    if change:
        raise InputError(
            f"{folder}: holds other results ({change}); "
            "choose another folder, or replace them with --overwrite"
        )


def _refuse_edited_files(folder: Path, earlier: _Claim) -> None:
    for name, digest in earlier.written.items():
        if digest and _digest(folder / name) not in (digest, None):
            raise InputError(
                f"{folder / name}: was edited after fixloop wrote it; "
                "move it elsewhere, or replace it with --overwrite"
            )


def _earlier_claim(folder: Path) -> _Claim | None:
    """A claim that cannot be read vouches for nothing, which keeps the folder's files safe."""
    try:
        return _Claim(**orjson.loads((folder / _CLAIM).read_bytes()))
    except (FileNotFoundError, orjson.JSONDecodeError, TypeError):
        return None


def _entries(folder: Path) -> set[str]:
    names = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    return {name for name in names - _LITTER if not name.startswith(".fixloop-")}


def _digest(path: Path) -> str | None:
    if not path.is_file() or path.suffix == _UNWATCHED:
        return None
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _differences(old: Any, new: Any, keys: tuple[str, ...]) -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*keys, str(key)))
    elif old != new:
        yield f"{'.'.join(keys) or 'the setting'} was {old!r:.40} and is now {new!r:.40}"
