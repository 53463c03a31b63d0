"""Refuses a trace that was made before the last edit of the sources that it should speak for."""

import os
from collections.abc import Iterable
from pathlib import Path

from fixloop.errors import InputError
from fixloop.firmware.codes import COUNTS, INPUTS, TARGETS, WEIGHTS
from fixloop.storage.inventory import unedited_files

_SOURCE_SUFFIXES = (".h", ".hpp", ".c", ".cc", ".cpp", ".v", ".sv")
_CODE_FILES = (INPUTS, TARGETS, WEIGHTS, COUNTS)
# Copying or checking out a project gives its files nearly the same time, in any order.
_COPYING_SECONDS = 2


def check_export_trace(export: Path, trace: Path) -> None:
    """Files that are as fixloop wrote them do not count, so a copy of the folder still passes."""
    unedited = unedited_files(export)
    edited = [path for path in export.iterdir() if path.name not in unedited]
    sources = _sources(edited)
    _refuse_older(trace, [*sources, *(path for path in edited if path.name in _CODE_FILES)])
    if programs := [path for path in edited if _is_program(path)]:
        _refuse_older(max(programs, key=_modified), sources)


def check_project_trace(project: Path, traces: Iterable[Path]) -> None:
    """An hls4ml project has its bench at the top, and the design under firmware/."""
    sources = _sources([*project.iterdir(), *project.glob("firmware/**/*")])
    _refuse_older(min(traces, key=_modified), sources, _COPYING_SECONDS)


def _sources(paths: Iterable[Path]) -> list[Path]:
    visible = (path for path in paths if not path.name.startswith("."))
    return [path for path in visible if path.suffix.lower() in _SOURCE_SUFFIXES and path.is_file()]


def _is_program(path: Path) -> bool:
    """Scripts and libraries have other suffixes."""
    return path.suffix in ("", ".exe", ".out") and path.is_file() and os.access(path, os.X_OK)


def _refuse_older(product: Path, sources: list[Path], slack_seconds: float = 0) -> None:
    for source in sorted(sources, key=_modified, reverse=True):
        if _is_newer(source.stat(), product.stat(), slack_seconds):
            raise InputError(
                f"{product}: is older than the edited {source}; rebuild and run the bench"
            )


def _is_newer(source: os.stat_result, product: os.stat_result, slack_seconds: float) -> bool:
    """`mv` and `cp -p` keep a file's mtime, but its ctime shows when it arrived."""
    if source.st_mtime > product.st_mtime + slack_seconds:
        return True
    was_copied = product.st_ctime != product.st_mtime
    return source.st_ctime > product.st_ctime + (_COPYING_SECONDS if was_copied else slack_seconds)


def _modified(path: Path) -> float:
    return path.stat().st_mtime
