"""A command's output folder: nothing in it is lost, unless new results take its place."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from fixloop.errors import InputError
from fixloop.storage.files import remove_drafts, to_json, watching
from fixloop.storage.inventory import Inventory

_HIDDEN = ".fixloop-"
_LOCK = f"{_HIDDEN}lock"
# What file browsers and version control leave in a folder that is otherwise empty.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep"}


@contextmanager
def output_folder(
    folder: Path, kind: str, settings: Any, *, overwrite: bool = False
) -> Iterator["OutputFolder"]:
    """Lock `folder` for results of this kind and these settings, and keep track of their files.

    With `overwrite`, the earlier results go just before the first new file arrives. A command
    that fails before then leaves them as they were.
    """
    folder, settings = Path(folder), orjson.loads(to_json(settings))
    OutputFolder(folder, kind, settings, overwrite)  # before locking: a refusal leaves no trace
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        output = OutputFolder(folder, kind, settings, overwrite)
        remove_drafts(folder)
        if not output.has_results:
            output.begin()
        try:
            with watching(output.admit):
                yield output
        finally:
            output.close()


class OutputFolder:
    """Making one refuses a folder in which something would be lost."""

    def __init__(self, folder: Path, kind: str, settings: Any, overwrite: bool) -> None:
        self.folder, self._begun = folder, False
        earlier = _earlier_results(folder) or Inventory(kind, settings, {})
        self._inventory = Inventory(kind, settings, earlier.written)
        self.has_results = bool(earlier.written)
        self.earlier_kind = earlier.kind
        self.change = _change(earlier, self._inventory) if self.has_results else None
        """How the earlier results differ from those to come, if they do."""
        self.replaces_all = overwrite
        """Whether the earlier results are to go. It can be changed until a file is written."""
        if not overwrite:
            self._refuse_any_loss()

    def admit(self, paths: Sequence[Path]) -> None:
        """Make way for files that are about to be written."""
        inside = (it.relative_to(self.folder) for it in paths if it.is_relative_to(self.folder))
        names = [it.as_posix() for it in inside if not _is_hidden(it)]
        for name in names:
            if name not in self._inventory.written and os.path.lexists(self.folder / name):
                raise InputError(
                    f"{self.folder / name}: is in the way, and fixloop did not write it; "
                    "move it elsewhere"
                )
        if names and not self._begun:
            self.begin()
        self._inventory.add(self.folder, names)

    def begin(self) -> None:
        """From here on, the folder is this command's."""
        for name in self._inventory.edited(self.folder):
            _set_aside(self.folder / name)
            del self._inventory.written[name]
        if self.replaces_all:
            _remove_results(self.folder, list(self._inventory.written))
            self._inventory.written = {}
        self._inventory.write(self.folder)
        self._begun = True

    def close(self) -> None:
        if self._begun:
            with suppress(OSError):  # on a full disk the first record and the ledger still serve
                self._inventory.close(self.folder)

    def _refuse_any_loss(self) -> None:
        if self.change:
            raise InputError(
                f"{self.folder}: holds other results ({self.change}); "
                "choose another folder, or replace them with --overwrite"
            )
        if edited := self._inventory.edited(self.folder):
            raise InputError(
                f"{self.folder / edited[0]}: was edited after fixloop wrote it; "
                "move it elsewhere, or let --overwrite set it aside"
            )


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


def _earlier_results(folder: Path) -> Inventory | None:
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise InputError(f"{folder}: is a file, but results need a folder")
    inventory = Inventory.read(folder)
    names = {entry.name for entry in folder.iterdir()} - _LITTER
    if inventory is None and (foreign := [it for it in names if not _is_hidden(Path(it))]):
        raise InputError(
            f"{folder}: holds files that fixloop did not write, such as {min(foreign)!r}; "
            "choose a new or empty folder"
        )
    return inventory


def _is_hidden(name: Path) -> bool:
    """Drafts and fixloop's own bookkeeping."""
    return any(part.startswith(_HIDDEN) for part in name.parts)


def _set_aside(path: Path) -> None:
    endings = (f".edited{number if number > 1 else ''}" for number in count(1))
    names = (path.with_name(path.name + ending) for ending in endings)
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    logging.getLogger(__name__).warning("%s was edited, and is kept as %s.", path, kept.name)


def _remove_results(folder: Path, names: Sequence[str]) -> None:
    """Files at the top go first, as they list the runs. A run's folder goes only if it is empty."""
    for name in sorted(names, key=lambda name: "/" in name):
        (folder / name).unlink(missing_ok=True)
    for run in {(folder / name).parent for name in names} - {folder}:
        with suppress(OSError):
            run.rmdir()


def _change(earlier: Inventory, new: Inventory) -> str | None:
    if earlier.kind != new.kind:
        return f"of kind {earlier.kind!r}"
    return next(_differences(earlier.settings, new.settings, ()), None)


def _differences(old: Any, new: Any, keys: tuple[str, ...]) -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*keys, str(key)))
    elif old != new:
        yield f"{'.'.join(keys) or 'the setting'} was {old!r:.40} and is now {new!r:.40}"
