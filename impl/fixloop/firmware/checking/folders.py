"""A case as a folder in the layout of an export."""

import re
from pathlib import Path
from typing import Any

from fixloop.errors import InputError
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.codes import code_files
from fixloop.firmware.export import KIND, is_export, load_export
from fixloop.storage.digests import digest
from fixloop.storage.files import write_file
from fixloop.storage.output import output_folder
from fixloop.storage.reading import read_run
from fixloop.storage.writing import write_record

TRACE = Path("trace", "trace.txt")
_DIGEST_LINE = re.compile(r"^\s*export\s+([0-9a-f]+)", re.MULTILINE)


class Export:
    """The design of an exported folder, and the run that came with it."""

    def __init__(self, folder: Path) -> None:
        if not is_export(folder):
            raise InputError(f"{folder}: has no {KIND}.json; write one with `fixloop export`")
        self.job = load_export(folder).resolved()
        record = read_run(folder, KIND)
        self._record = {key: record[key] for key in ("name", "settings", "digest")}
        self._record["language"] = record.get("language", "cpp")

    def write(self, case: Case, folder: Path, **fields: Any) -> None:
        job = case.job(self.job)
        for name, text in code_files(job).items():
            write_file(folder / name, text)
        phases = [{"rows": len(it.x), "steps": it.steps} for it in job.phases]
        write_record(folder, KIND, self._record | {"phases": phases, "every": 1} | fields)
        (folder / TRACE).parent.mkdir(exist_ok=True)

    def save(self, case: Case, trace: str, home: Path) -> Path:
        """In a folder named after its contents, so that no other failure ever takes its place."""
        name = digest(self._record["digest"], trace, *code_files(case.job(self.job)).values())[:8]
        folder, printed = home / f"failure-{name}", _DIGEST_LINE.search(trace)
        with output_folder(folder, KIND, name, overwrite=True):
            # The device may have been built from another export of the same design.
            self.write(case, folder, **({"digest": printed[1]} if printed else {}))
            if trace:
                write_file(folder / TRACE, trace)
        return folder
