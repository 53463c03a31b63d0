"""Checking every stored result under a folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fixloop.errors import InputError
from fixloop.progress import Progress, silent
from fixloop.storage.checking import Problem, Row, checked_rows, checked_run
from fixloop.storage.files import PARTIAL
from fixloop.storage.inventory import recorded_kind
from fixloop.storage.schemas import STEPS_FILE, file_name, versions

PROBLEMS_KEPT = 100
UNFINISHED = "the study is unfinished; the `fixloop run` command that began it resumes it"


@dataclass
class Validation:
    records: int = 0
    rows: int = 0
    problem_count: int = 0
    problems: list[Problem] = field(default_factory=list)
    """The first PROBLEMS_KEPT of them."""
    unfinished: list[str] = field(default_factory=list)
    """The folders of studies that were stopped, or are still running."""

    @property
    def passed(self) -> bool:
        return self.records > 0 and self.problem_count == 0

    def note(self, *problems: Problem) -> None:
        self.problem_count += len(problems)
        self.problems += problems[: PROBLEMS_KEPT - len(self.problems)]


def validate(place: str | Path, progress: Progress = silent) -> Validation:
    """Check each result at or under `place` against the schema of its kind and version."""
    validation = Validation()
    paths = list(_result_files(Path(place), validation.unfinished))
    if not paths and validation.unfinished:
        raise InputError(f"{validation.unfinished[0]}: nothing to check yet, as {UNFINISHED}")
    if not paths:
        raise InputError(f"{place}: holds no fixloop results ({', '.join(_result_names())})")
    for done, path in enumerate(paths, 1):
        _check_record(path, validation)
        progress(done, len(paths))
    return validation


def _result_names() -> list[str]:
    return sorted({file_name(kind) for kind in versions()})


def _result_files(place: Path, unfinished: list[str]) -> Iterator[Path]:
    """Yield each result's main file, and a run.json that a log implies but is not there.

    Studies that lack their main file are added to `unfinished`.
    """
    if place.is_file():
        yield place.with_name("run.json") if place.name == STEPS_FILE else place
        return
    if not place.is_dir():
        raise InputError(f"{place}: no such folder")
    wanted = set(_result_names())
    for folder, subfolders, names in os.walk(place, onerror=_raise):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(PARTIAL))
        if file_name("study") not in names and recorded_kind(Path(folder)) == "study":
            unfinished.append(folder)
        found = wanted.intersection(names) | ({"run.json"} if STEPS_FILE in names else set())
        yield from (Path(folder, name) for name in sorted(found))


def _raise(error: OSError) -> None:
    raise error


def _check_record(path: Path, validation: Validation) -> None:
    if not path.is_file():
        validation.note(Problem(str(path), None, None, f"is missing beside {STEPS_FILE}"))
        return
    validation.records += 1
    run = checked_run(path)
    if isinstance(run, list):
        validation.note(*run)
        return
    validation.note(*_missing_members(path, run))
    if "log" in run:
        _check_log(path.with_name(STEPS_FILE), run, validation)


def _missing_members(path: Path, run: Row) -> Iterator[Problem]:
    """A result made of others, such as a study, lists their folders under `members`."""
    for name in run.get("members", ()):
        if not (path.parent / name / "run.json").is_file():
            yield Problem(str(path), None, "members", f"the run {name!r} is missing")


def _check_log(path: Path, run: Row, validation: Validation) -> None:
    if not run["log"]:
        if path.exists():
            validation.note(Problem(str(path), None, None, "is there, but its run declares no log"))
        return
    for row in checked_rows(path, run):
        if isinstance(row, Problem):
            validation.note(row)
        else:
            validation.rows += 1
