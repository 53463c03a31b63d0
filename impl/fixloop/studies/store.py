"""Runs and studies on disk.

A run is a folder with run.json and steps.jsonl. A study is a folder with study.json and, for each
run that was kept, a folder of that run's name.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.errors import InputError
from fixloop.storage.digests import digest
from fixloop.storage.files import move_folder
from fixloop.storage.inventory import Inventory
from fixloop.storage.output import output_folder
from fixloop.storage.paths import found_from_folder, relative_to_folder, without_folders
from fixloop.storage.reading import read_log, read_run
from fixloop.storage.schemas import STEPS_FILE
from fixloop.storage.writing import (
    Log,
    RecordWriter,
    draft_record,
    joined,
    open_record,
    write_record,
)
from fixloop.studies.results import Curve, Finding, StudyRecord
from fixloop.studies.run import RunRecord

CURVE_FIELDS = ("step", "loss", "alpha", "cosine")
"""What a report draws of a run."""
_SHORT_LOG = 10_000
_RUN_FIELDS = [field.name for field in fields(RunRecord) if field.name not in ("log", "theta")]


def load_record(folder: Path) -> RunRecord | StudyRecord:
    """Read back a run's folder or a study's."""
    if folder.name in ("run.json", "steps.jsonl", "study.json") and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if (folder / "study.json").exists():
        return load_results(folder)
    if (folder / "run.json").exists():
        run = load_run(folder)
        run.log = dict(run.log)
        return run
    finished = sorted(path.parent.name for path in folder.glob("[!.]*/run.json"))
    if not finished:
        raise InputError(f"{folder}: holds neither a run (run.json) nor a study (study.json)")
    runs = stored_runs(folder, finished)
    return StudyRecord(
        f"{folder.name} (unfinished)", {}, {}, [runs[n].summary for n in runs], (), runs
    )


def save_run(run: RunRecord, folder: Path) -> None:
    with open_run(folder) as writer:
        writer.append(run.log)
        writer.finish(run)


def save_alone(run: RunRecord, folder: Path, overwrite: bool) -> None:
    """Store a run that is part of no study. Its data are not known, so its end tells it apart."""
    end = {"steps done": run.steps, "the digest of θ": digest(run.theta)[:12]}
    identity = without_folders(run.settings) | end
    with output_folder(folder, "ablation", identity, overwrite=overwrite) as output:
        if output.has_results and output.earlier_kind == "study":
            _refuse_other_runs(folder, run.name)
        save_run(run, folder)


def _refuse_other_runs(folder: Path, name: str) -> None:
    study = load_record(folder)
    if isinstance(study, StudyRecord) and any(row["name"] != name for row in study.rows):
        raise InputError(
            f"{folder}: holds a study, whose other runs this one would not replace; "
            "choose another folder"
        )


@contextmanager
def open_run(folder: Path) -> Iterator["RunWriter"]:
    """Yield a writer for a run too long to hold. Its folder appears when the block ends well."""
    with open_record(folder, "ablation") as record:
        yield RunWriter(record, folder)


@contextmanager
def draft_run(draft: Path, destination: Path) -> Iterator["RunWriter"]:
    """The same in a new hidden folder, which `move_run` is to take to `destination`."""
    draft.mkdir()
    with draft_record(draft, "ablation") as record:
        yield RunWriter(record, destination)


def move_run(draft: Path, folder: Path) -> None:
    move_folder(draft, folder, together=("run.json", STEPS_FILE))


def runs_with_logs(folder: Path) -> set[str]:
    """The runs of the study in `folder` that have a folder there, and not any that a user added."""
    inventory = Inventory.read(folder)
    files = map(Path, inventory.written if inventory else ())
    return {file.parent.name for file in files if file.match("*/run.json")}


class RunWriter:
    def __init__(self, record: RecordWriter, folder: Path) -> None:
        self._record, self._folder = record, folder
        self._curves: list[Log] = []

    def append(self, log: Log) -> None:
        self._record.append(log)
        if log and self._record.rows <= _SHORT_LOG:
            self._curves.append({name: np.array(log[name]) for name in CURVE_FIELDS if name in log})

    @property
    def curves(self) -> Log | None:
        """The CURVE_FIELDS of the log, if it is short."""
        return joined(self._curves) if self._record.rows <= _SHORT_LOG else None

    def finish(self, run: RunRecord) -> None:
        """Store all of `run` but its log, which is what was appended."""
        stored = {name: getattr(run, name) for name in _RUN_FIELDS}
        settings = relative_to_folder(run.settings, self._folder)
        self._record.finish({**stored, "settings": settings, "theta": run.theta})


def load_run(folder: Path) -> RunRecord:
    """Read run.json now, and the log when it is first used."""
    stored = read_run(folder, "ablation")
    plain = {name: stored[name] for name in _RUN_FIELDS if name in stored}
    plain["drift_steps"] = tuple(plain["drift_steps"])
    plain["settings"] = found_from_folder(plain["settings"], folder)
    theta = np.array(stored["theta"], dtype=np.float64)
    return RunRecord(theta=theta, log=_StoredLog(folder.absolute(), stored), **plain)


def some_fields(run: RunRecord, names: Collection[str]) -> Log:
    """These fields of a run's log. A stored log is read without holding its other fields."""
    if isinstance(run.log, _StoredLog):
        return run.log.only(names)
    return {name: run.log[name] for name in names if name in run.log}


def save_results(results: StudyRecord, folder: Path) -> None:
    """Write study.json. The kept runs are in `folder` already."""
    stored = {
        "title": results.title,
        "settings": results.settings,
        "axes": results.axes,
        "findings": [asdict(finding) for finding in results.findings],
        "members": list(results.runs),
        "rows": results.rows,
        "baselines": results.baselines,
        "curve": asdict(results.curve) if results.curve else None,
    }
    write_record(folder, "study", stored)


def load_results(folder: Path) -> StudyRecord:
    stored = read_run(folder, "study")
    findings = [Finding(**finding) for finding in stored["findings"]]
    runs = stored_runs(folder, stored["members"])
    results = StudyRecord(
        stored["title"], stored["settings"], stored["axes"], stored["rows"], findings, runs
    )
    results.baselines = stored.get("baselines", [])  # version 1 has neither of these
    results.curve = Curve(**stored["curve"]) if stored.get("curve") else None
    return results


def stored_runs(folder: Path, names: Iterable[str]) -> Mapping[str, RunRecord]:
    """The named runs of a study. Each is read when asked for, and none is held on to."""
    return StoredRuns({name: folder.absolute() / name for name in names})


class StoredRuns(Mapping[str, RunRecord]):
    def __init__(self, folders: dict[str, Path], run_type: type[RunRecord] = RunRecord) -> None:
        self._folders, self._run_type = folders, run_type

    def read_as(self, run_type: type[RunRecord]) -> "StoredRuns":
        return StoredRuns(self._folders, run_type)

    def __getitem__(self, name: str) -> RunRecord:
        return self._run_type(**vars(load_run(self._folders[name])))

    def __contains__(self, name: object) -> bool:
        return name in self._folders

    def __iter__(self) -> Iterator[str]:
        return iter(self._folders)

    def __len__(self) -> int:
        return len(self._folders)


class _StoredLog(Mapping[str, NDArray[Any]]):
    def __init__(self, folder: Path, stored: dict[str, Any]) -> None:
        self._folder, self._stored = folder, stored

    def only(self, names: Collection[str]) -> dict[str, NDArray[Any]]:
        return read_log(self._folder, self._stored, names)

    @cached_property
    def _arrays(self) -> dict[str, NDArray[Any]]:
        return read_log(self._folder, self._stored)

    def __getitem__(self, field: str) -> NDArray[Any]:
        return self._arrays[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)
