"""Writes a job as a folder of C++, codes and settings, and reads such a folder back."""

from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.job import Job, Phase, theta_parts
from fixloop.firmware.source import cpp_sources, obstacle
from fixloop.firmware.trace import MAX_VALUES, trace_table
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.storage.digests import digest
from fixloop.storage.files import to_json, write_file
from fixloop.storage.output import output_folder
from fixloop.storage.reading import read_run
from fixloop.storage.writing import open_record

KIND = "export"
_DIGEST_LENGTH = 16


def export(job: Job, folder: Path, *, every: int = 1, overwrite: bool = False) -> list[str]:
    """Write the test bench of `job`, tracing every Nth step. Return the names of its files."""
    check_exportable(job.name, job.loop, job.steps, every)
    job = job.resolved().cast()
    codes = _code_files(job)
    run = {
        "settings": job.loop.as_dict(),
        "phases": [{"rows": len(phase.x), "steps": phase.steps} for phase in job.phases],
        "every": every,
    }
    mark = digest(to_json(run), *codes.values())[:_DIGEST_LENGTH]
    files = {**cpp_sources(job, every, mark), **codes}
    record = {"name": job.name, **run, "digest": mark}
    identity = {**record, "the digest of its files": digest(*files.values())}
    with (
        output_folder(folder, KIND, identity, overwrite=overwrite),
        open_record(folder, KIND) as writer,
    ):
        for name, text in files.items():
            write_file(writer.folder / name, text)
        writer.finish(record)
    return [*files, f"{KIND}.json"]


def check_exportable(name: str, loop: Loop, steps: int, every: int) -> None:
    if cause := obstacle(loop):
        raise InputError(f"{name}: {cause}")
    count = sum(entry.size for entry in trace_table(loop).values()) * -(-steps // every)
    if count > MAX_VALUES:
        raise InputError(
            f"{name}: the trace would hold {count:,} values, over the limit of {MAX_VALUES:,}; "
            "export fewer steps with --steps, or trace every Nth with --every"
        )


def _code_files(job: Job) -> dict[str, str]:
    formats = job.loop.precision[0]
    weights = (_lines([part], format) for part, format in theta_parts(job.loop, job.theta))
    return {
        "inputs.txt": "".join(_lines(phase.x, formats["input"]) for phase in job.phases),
        "targets.txt": "".join(_lines(phase.y, formats["target"]) for phase in job.phases),
        "weights.txt": "".join(weights),
    }


def _lines(rows: Iterable[Floats], format: Format) -> str:
    codes = (np.asarray(rows) / format.lsb).astype(np.int64)
    return "".join(" ".join(map(str, row)) + "\n" for row in codes.tolist())


def is_export(folder: Path) -> bool:
    return (folder / f"{KIND}.json").is_file()


def export_digest(folder: Path) -> str:
    """What the bench in `folder` prints in the header of its trace."""
    return str(read_run(folder, KIND)["digest"])


def load_export(folder: Path) -> Job:
    record = read_run(folder, KIND)
    try:
        loop = Loop.build(**record["settings"])
        if cause := obstacle(loop):
            raise InputError(cause)
    except (InputError, TypeError) as error:
        raise InputError(f"{folder / KIND}.json: settings: {error}") from None
    formats, phases = loop.precision[0], record["phases"]
    ends = list(accumulate(phase["rows"] for phase in phases))
    if not ends:
        raise InputError(f"{folder / KIND}.json: phases: is empty")
    x = _read_codes(folder / "inputs.txt", ends[-1], loop.layers[0]) * formats["input"].lsb
    y = _read_codes(folder / "targets.txt", ends[-1], loop.layers[-1]) * formats["target"].lsb
    theta = _read_codes(folder / "weights.txt", 1, loop.parameter_count)[0]
    for part, format in theta_parts(loop, theta):
        part *= format.lsb
    steps = (phase["steps"] for phase in phases)
    parts = map(Phase, np.split(x, ends[:-1]), np.split(y, ends[:-1]), steps)
    return Job(record["name"], loop, theta, tuple(parts))


def _read_codes(path: Path, rows: int, columns: int) -> Floats:
    """As the bench reads them: integers, however they are spaced."""
    try:
        codes = np.array(path.read_text(encoding="utf-8-sig").split(), np.int64)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: expected only integer codes ({error})") from None
    if len(codes) != rows * columns:
        raise InputError(f"{path}: holds {len(codes):,} codes, but the run has {rows * columns:,}")
    return codes.reshape(rows, columns).astype(np.float64)
