"""Finds the run and the trace that `fixloop verify` was pointed at."""

from pathlib import Path

from fixloop.engine.inputs import long_word
from fixloop.errors import InputError
from fixloop.firmware.enabol import read_enabol
from fixloop.firmware.enabol_files import find_folder
from fixloop.firmware.job import Job
from fixloop.firmware.origin import Origin
from fixloop.firmware.trace import Trace
from fixloop.firmware.trace_text import read_trace
from fixloop.formats.fixed import Format

TRACE_FILE = "trace.txt"


def load_trace(path: Path, origin: Origin, loss_format: Format | None = None) -> tuple[Job, Trace]:
    """Read a trace of either format. Return it with the job that it claims to follow."""
    if cause := long_word(origin.job.loop.precision):
        raise InputError(f"{origin.job.name}: {cause}")
    if folder := find_folder(path):
        return read_enabol(folder, origin, loss_format)
    if loss_format:
        raise InputError(f"{path}: --loss-format is only for ENABOL's loss.dat")
    candidates = (path, path / TRACE_FILE, path / "trace" / TRACE_FILE)
    if file := next((it for it in candidates if it.is_file()), None):
        return origin.job, read_trace(file, origin.job.loop, origin.job.steps, origin.export)
    if path.is_dir():
        raise InputError(
            f"{path}: holds no trace/{TRACE_FILE}, loss.dat or alpha.dat; run the test bench first"
        )
    raise InputError(f"{path}: no such trace")
