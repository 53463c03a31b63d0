"""Finds the run and the trace that `fixloop verify` was pointed at."""

from dataclasses import replace
from pathlib import Path

from fixloop.engine.inputs import long_word
from fixloop.errors import InputError
from fixloop.firmware.enabol import read_enabol
from fixloop.firmware.enabol_files import find_folders, read_files
from fixloop.firmware.export import is_export
from fixloop.firmware.job import Job
from fixloop.firmware.origin import Origin
from fixloop.firmware.staleness import check_export_trace, check_project_trace
from fixloop.firmware.trace import Trace
from fixloop.firmware.trace_text import read_trace
from fixloop.firmware.unread import check_all_read
from fixloop.formats.fixed import Format

TRACE_FILE = "trace.txt"


def load_trace(path: Path, origin: Origin, loss_format: Format | None = None) -> tuple[Job, Trace]:
    """Read a trace of either format. Return it with the job that it claims to follow."""
    if cause := long_word(origin.job.loop.precision):
        raise InputError(f"{origin.job.name}: {cause}")
    found = _only_trace(path)
    if found.is_dir():
        return _load_enabol(found, origin, loss_format)
    if loss_format:
        raise InputError(f"{path}: --loss-format is only for ENABOL's loss.dat")
    trace = _load_text(found, origin)
    return origin.job, trace if found == path else _covering(trace, found.parent, {found})


def _only_trace(path: Path) -> Path:
    """A file in fixloop's format, or a folder in ENABOL's."""
    if path.is_file():
        return next(iter(find_folders(path)), path)
    if not path.is_dir():
        raise InputError(f"{path}: no such trace")
    files = (path / TRACE_FILE, path / "trace" / TRACE_FILE)
    found = [*find_folders(path), *filter(Path.is_file, files)]
    if not found:
        raise InputError(
            f"{path}: holds no trace/{TRACE_FILE}, loss.dat or alpha.dat; run the test bench first"
        )
    if len(found) > 1:
        raise InputError(
            f"{path}: holds two traces, {found[0]} and {found[1]}; name one with --trace"
        )
    return found[0]


def _load_text(file: Path, origin: Origin) -> Trace:
    trace = read_trace(file, origin.job.loop, origin.job.steps, origin.export)
    place = file.resolve()
    if place.parts[-2:] == ("trace", TRACE_FILE) and is_export(place.parents[1]):
        check_export_trace(place.parents[1], file)
    return trace


def _load_enabol(folder: Path, origin: Origin, loss_format: Format | None) -> tuple[Job, Trace]:
    files = read_files(folder, origin.job.loop)
    job, trace = read_enabol(files, origin, loss_format)
    paths, place = {file.path for file in files}, folder.resolve()
    if place.parent.name == "tb_data":
        check_project_trace(place.parents[1], paths)
    return job, _covering(trace, folder, paths)


def _covering(trace: Trace, folder: Path, read: set[Path]) -> Trace:
    return replace(trace, remarks=(*trace.remarks, *check_all_read(folder, read)))
