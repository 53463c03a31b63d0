"""Claiming an output folder, so that no command writes over what another left there."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from fixloop.errors import InputError
from fixloop.records.files import PARTIAL, remove, to_json, write_json

_CLAIM = ".fixloop-claim"
_LOCK = ".fixloop-lock"
# What file browsers leave in any folder they have shown.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep"}


@contextmanager
def claim(folder: Path, kind: str, settings: Any, *, overwrite: bool = False) -> Iterator[bool]:
    """Hold `folder` for results of this kind and these settings.

    Yield whether the same command has written there before. `overwrite` removes what earlier
    claims wrote; files that fixloop did not write are never removed.
    """
    wanted = {"kind": kind, "settings": orjson.loads(to_json(settings))}
    _check(folder, wanted, overwrite)  # before the lock file, so that a refusal leaves no trace
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        earlier = _check(folder, wanted, overwrite)
        for draft in folder.glob(f"{PARTIAL}*"):
            remove(draft)
        foreign = _entries(folder) - _written(folder, earlier)
        if overwrite:
            for name in _written(folder, earlier):
                remove(folder / name)
        repeat = bool(_entries(folder) - foreign)
        write_json(folder / _CLAIM, {**wanted, "foreign": sorted(foreign)})
        try:
            yield repeat
        finally:
            # The open claim already tells our files from others; closing it only sharpens that.
            with suppress(OSError):
                written = sorted(_entries(folder) - foreign)
                write_json(folder / _CLAIM, {**wanted, "written": written})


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


def _check(folder: Path, wanted: dict[str, Any], overwrite: bool) -> dict[str, Any]:
    """Refuse a folder that holds anything but the wanted results. Return its earlier claim."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, but results need a folder")
    earlier = _earlier_claim(folder)
    written = _written(folder, earlier)
    foreign = _entries(folder) - written
    change = _change(earlier, wanted) if earlier else None
    if foreign and not (earlier and (overwrite or not change)) and not written:
        raise InputError(
            f"{folder}: holds files that fixloop did not write, such as {min(foreign)!r}; "
            "choose a new or empty folder"
        )
    if written and change and not overwrite:
        raise InputError(
            f"{folder}: holds other results ({change}); "
            "choose another folder, or replace them with --overwrite"
        )
    return earlier


def _earlier_claim(folder: Path) -> dict[str, Any]:
    """A claim that cannot be read vouches for nothing, which keeps the folder's files safe."""
    try:
        earlier = orjson.loads((folder / _CLAIM).read_bytes())
    except (FileNotFoundError, orjson.JSONDecodeError):
        return {}
    return earlier if isinstance(earlier, dict) and {"kind", "settings"} <= set(earlier) else {}


def _entries(folder: Path) -> set[str]:
    names = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    return {name for name in names - _LITTER if not name.startswith(".fixloop-")}


def _written(folder: Path, earlier: dict[str, Any]) -> set[str]:
    """The entries that fixloop wrote. A claim whose process was killed lists the others."""
    if "foreign" in earlier:
        return _entries(folder) - set(earlier["foreign"])
    return _entries(folder) & set(earlier.get("written", ()))


def _change(earlier: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    if earlier["kind"] != wanted["kind"]:
        return f"of kind {earlier['kind']!r}"
    return next(_differences(earlier["settings"], wanted["settings"], ()), None)


def _differences(old: Any, new: Any, keys: tuple[str, ...]) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*keys, key))
    elif old != new:
        yield f"{'.'.join(keys) or 'the setting'} was {old!r:.40} and is now {new!r:.40}"
