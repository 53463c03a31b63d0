"""What lies in a trace's folder and was not read. A pass must not seem to cover it."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from fixloop.errors import InputError
from fixloop.firmware.trace import open_text
from fixloop.firmware.trace_text import MARKER

# The sums inside ENABOL's throttle, which its bench writes beside their outcome in alpha.dat.
_DIAGNOSTICS = "controller.dat"
_DATA_PREFIX = "tb_"  # hls4ml's inputs and targets
_TRACE_FOLDERS = ("trace", "training")
_TRACE_HEADER = re.compile(rf"(?im)^[ \t\"#]*(?:{MARKER}\W+\d|epoch\W+sample\W+global_step)")
_HEAD_CHARACTERS = 16384
_NAMES_SHOWN = 5


def check_all_read(folder: Path, read: Collection[Path]) -> tuple[str, ...]:
    """Refuse a folder that holds more of a trace than was read. Name its other files."""
    others = [path for path in _visible_files(folder) if path not in read]
    if traces := [path for path in others if _is_trace(path)]:
        raise InputError(
            f"{folder}: holds traced values that would go unchecked, in {_listed(traces, folder)}; "
            "move them out of the folder"
        )
    if folder.resolve().name.lower() not in _TRACE_FOLDERS:  # shared with sources or data
        others = [path for path in others if path.name.lower() == _DIAGNOSTICS]
    return (f"Not compared: {_listed(others, folder)}.",) if others else ()


def _visible_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_trace(path: Path) -> bool:
    name = path.name.lower()
    if name == _DIAGNOSTICS or name.startswith(_DATA_PREFIX) or not path.is_file():
        return False
    if ".dat" in Path(name).suffixes:
        return True
    with open_text(path) as file:
        return bool(_TRACE_HEADER.search(file.read(_HEAD_CHARACTERS)))


def _listed(paths: list[Path], folder: Path) -> str:
    names = ", ".join(path.relative_to(folder).as_posix() for path in paths[:_NAMES_SHOWN])
    more = len(paths) - _NAMES_SHOWN
    return f"{names} and {more:,} more" if more > 0 else names
