"""The hidden record of what fixloop wrote in an output folder, and for which command."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Any

import orjson

from fixloop.storage.files import write_json
from fixloop.storage.schemas import STEPS_FILE

_RECORD = ".fixloop-claim"
_LEDGER = ".fixloop-ledger"
"""Lists the files written since the record was, so that it can be put right after a kill."""
# Logs and journals can be huge, and no one keeps notes in them.
_UNWATCHED = ".jsonl"


@dataclass
class Inventory:
    kind: str
    settings: Any
    written: dict[str, str | None]
    """fixloop's files by their path in the folder. Those at the top have a digest, once closed."""

    @staticmethod
    def read(folder: Path) -> "Inventory | None":
        """A record that cannot be read vouches for nothing, which keeps the folder's files safe."""
        try:
            record = Inventory(**orjson.loads((folder / _RECORD).read_bytes()))
            listed = record.written | dict.fromkeys(_in_ledger(folder))
        except (FileNotFoundError, orjson.JSONDecodeError, TypeError):
            return None
        record.written = {
            file: digest for name, digest in listed.items() for file in _files_of(folder, name)
        }
        return record

    def write(self, folder: Path) -> None:
        write_json(folder / _RECORD, self)
        (folder / _LEDGER).unlink(missing_ok=True)

    def add(self, folder: Path, names: Iterable[str]) -> None:
        """Note files that are about to be written."""
        # A listed file without a digest is known to be in flux already.
        if new := [name for name in names if self.written.get(name, "") is not None]:
            with (folder / _LEDGER).open("ab") as ledger:
                ledger.write(b"".join(os.fsencode(name) + b"\0" for name in new))
            self.written |= dict.fromkeys(new)

    def close(self, folder: Path) -> None:
        """Record the files as they now are, so that a later edit shows."""
        self.written = {
            name: digest or _digest(folder, name)
            for name, digest in sorted(self.written.items())
            if (folder / name).is_file()
        }
        self.write(folder)

    def edited(self, folder: Path) -> list[str]:
        return [name for name, it in self.written.items() if it and it != _digest(folder, name)]


def recorded_kind(folder: Path) -> str | None:
    """The kind of results that a command began to write in `folder`, if one did."""
    inventory = Inventory.read(folder)
    return inventory.kind if inventory else None


def unedited_files(folder: Path) -> set[str]:
    """The files in `folder` that are as fixloop wrote them."""
    inventory = Inventory.read(folder)
    return set(inventory.written).difference(inventory.edited(folder)) if inventory else set()


def _in_ledger(folder: Path) -> list[str]:
    ledger = folder / _LEDGER
    return os.fsdecode(ledger.read_bytes()).split("\0")[:-1] if ledger.exists() else []


def _files_of(folder: Path, name: str) -> list[str]:
    """The files that an entry still stands for. Release 0.1.0 listed a run's folder as a whole."""
    names = [f"{name}/run.json", f"{name}/{STEPS_FILE}"] if (folder / name).is_dir() else [name]
    return [it for it in names if _is_plain_file(folder, Path(it))]


def _is_plain_file(folder: Path, name: Path) -> bool:
    """fixloop makes no links, so what lies behind one is the user's."""
    if name.is_absolute() or ".." in name.parts:
        return False
    linked = any((folder / part).is_symlink() for part in (name, *name.parents[:-1]))
    return not linked and (folder / name).is_file()


def _digest(folder: Path, name: str) -> str | None:
    if "/" in name or name.endswith(_UNWATCHED):
        return None
    with (folder / name).open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
