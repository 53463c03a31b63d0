"""Writes a job as a folder of sources, codes and settings, and reads such a folder back."""

from collections.abc import Callable
from pathlib import Path

from fixloop.engine.loop import Loop
from fixloop.errors import InputError, unknown
from fixloop.firmware.codes import COUNTS, code_files, read_counts, read_job
from fixloop.firmware.cpp.sources import cpp_sources
from fixloop.firmware.hardware.design import Design
from fixloop.firmware.hardware.ports import obstacle
from fixloop.firmware.job import Job
from fixloop.firmware.trace import MAX_VALUES, trace_table
from fixloop.firmware.verilog import verilog_sources
from fixloop.storage.digests import digest
from fixloop.storage.files import to_json, write_file
from fixloop.storage.output import output_folder
from fixloop.storage.reading import read_run
from fixloop.storage.writing import open_record

KIND = "export"
_DIGEST_LENGTH = 16

# Each takes the design, the job and the export's digest, and gives its files' text by name. It
# raises InputError for a design that it cannot describe.
LANGUAGES: dict[str, Callable[[Design, Job, str], dict[str, str]]] = {
    "cpp": cpp_sources,
    "verilog": verilog_sources,
}


def export(
    job: Job, folder: Path, *, language: str = "cpp", every: int = 1, overwrite: bool = False
) -> list[str]:
    """Write the learner and bench of `job`, tracing every Nth step. Return the files' names."""
    if language not in LANGUAGES:
        raise InputError(unknown("language", language, LANGUAGES))
    check_exportable(job.name, job.loop, job.steps, every)
    job = job.resolved()
    codes = code_files(job, every)
    run = {
        "settings": job.loop.as_dict(),
        "phases": [{"rows": len(phase.x), "steps": phase.steps} for phase in job.phases],
        "every": every,
        "language": language,
    }
    mark = digest(to_json(run), *codes.values())[:_DIGEST_LENGTH]
    files = {**_sources(job, language, mark), **codes}
    record = {"name": job.name, **run, "digest": mark}
    record |= {"classes": list(job.classes)} if job.classes else {}
    identity = {**record, "the digest of its files": digest(*files.values())}
    with (
        output_folder(folder, KIND, identity, overwrite=overwrite),
        open_record(folder, KIND) as writer,
    ):
        for name, text in files.items():
            write_file(writer.folder / name, text)
        writer.finish(record)
    (folder / "trace").mkdir(exist_ok=True)  # Verilog cannot make a folder
    return [*files, f"{KIND}.json"]


def _sources(job: Job, language: str, mark: str) -> dict[str, str]:
    try:
        return LANGUAGES[language](Design.of_loop(job.loop), job, mark)
    except InputError as error:
        raise InputError(f"{job.name}: {error}") from None


def check_exportable(name: str, loop: Loop, steps: int, every: int) -> None:
    if cause := obstacle(loop):
        raise InputError(f"{name}: {cause}")
    count = sum(entry.size for entry in trace_table(loop).values()) * -(-steps // every)
    if count > MAX_VALUES:
        raise InputError(
            f"{name}: the trace would hold {count:,} values, over the limit of {MAX_VALUES:,}; "
            "export fewer steps with --steps, or trace every Nth with --every"
        )


def is_export(folder: Path) -> bool:
    return (folder / f"{KIND}.json").is_file()


def export_digest(folder: Path) -> str:
    """What the bench in `folder` prints in the header of its trace."""
    return str(read_run(folder, KIND)["digest"])


def load_export(folder: Path) -> Job:
    """The run that the folder's bench makes. An export of version 1 has no counts.txt."""
    record = read_run(folder, KIND)
    try:
        loop = Loop.build(**record["settings"])
        if cause := obstacle(loop):
            raise InputError(cause)
    except (InputError, TypeError) as error:
        raise InputError(f"{folder / KIND}.json: settings: {error}") from None
    if record["schema_version"] > 1:
        return read_job(folder, record["name"], loop, read_counts(folder / COUNTS))
    if not record["phases"]:
        raise InputError(f"{folder / KIND}.json: phases: is empty")
    counts = [(phase["rows"], phase["steps"]) for phase in record["phases"]]
    return read_job(folder, record["name"], loop, counts)
