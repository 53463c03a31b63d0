"""Opens NumPy's files for tables, models and checkpoints alike. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from fixloop.errors import InputError

# What NumPy and zipfile raise for a damaged file.
_DAMAGE = (
    *(ValueError, EOFError, MemoryError, RuntimeError, SyntaxError, TokenError),
    *(zipfile.BadZipFile, zlib.error),
)


@contextmanager
def opened_numpy(path: Path, most_bytes: int, remedy: str = "") -> Iterator[Any]:
    """An array that stays on disk, or an archive whose arrays are read when they are asked for."""
    try:
        if not _is_archive(path):
            yield np.load(path, mmap_mode="r", allow_pickle=False)
            return
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            _check_members(archive, most_bytes)
            yield archive
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(
            f"is not a whole NumPy file of numbers; objects are never loaded{remedy}"
        ) from None


def _is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _check_members(archive: Any, most_bytes: int) -> None:
    members: list[zipfile.ZipInfo] = archive.zip.infolist()
    if sum(member.file_size for member in members) > most_bytes:
        raise InputError(f"unpacks to over the limit of {most_bytes >> 20:,} MB")
    # The list of members has no checksum. A damaged length makes a comment of the later entries.
    if any(member.comment for member in members):
        raise InputError("is damaged: its list of arrays is cut short")
