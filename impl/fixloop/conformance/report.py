"""invariants.json and its page."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fixloop.conformance.session import Request, Session
from fixloop.errors import InputError
from fixloop.reports.pages import write_page
from fixloop.storage.reading import read_run
from fixloop.storage.schemas import file_name
from fixloop.storage.writing import open_record

KIND = "invariants"
PAGE = "invariants.html"
STATUSES = ("passed", "failed", "not_tested")

Report = dict[str, Any]


def previous_report(folder: Path) -> Report | None:
    """The report that a new one would replace. Asked before a run, so that a refusal is quick."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: is not a folder that a report can be written in")
    if (folder / file_name(KIND)).exists():
        try:
            return read_run(folder, KIND)
        except InputError as error:
            raise InputError(f"{error}; move the file, or choose another folder") from None
    if (folder / PAGE).exists():
        raise InputError(
            f"{folder / PAGE}: belongs to no report; move it, or choose another folder"
        )
    return None


def build_report(
    request: Request,
    session: Session,
    previous: Report | None = None,
    mutation: dict[str, Any] | None = None,
) -> Report:
    statuses = {entry["status"] for entry in (*session.clauses, *session.other_tests)}
    problems = list(session.problems)
    if not problems and "failed" not in statuses:
        problems += _nothing_passed(session.clauses)
    return {
        **request._asdict(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "passed": "failed" not in statuses and not problems,
        "problems": problems,
        "previous": previous and _since(previous, session.clauses),
        "clauses": session.clauses,
        "other_tests": session.other_tests,
        "mutation": mutation,
    }


def _nothing_passed(clauses: list[dict[str, Any]]) -> list[str]:
    """A subject that declines whatever it would fail must not pass."""
    if any(clause["status"] == "passed" for clause in clauses):
        return []
    if not any(clause["examples"] for clause in clauses):
        return ["no clause passed: no example could be checked on this subject"]
    return ["no clause passed: the subject declined or lacks part of every clause that was tried"]


def _since(previous: Report, clauses: list[dict[str, Any]]) -> dict[str, Any]:
    before, after = ({it["id"]: it["status"] for it in of} for of in (previous["clauses"], clauses))
    changes = [
        {"id": name, "before": before.get(name), "after": after.get(name)}
        for name in after | before
        if before.get(name) != after.get(name)
    ]
    return {key: previous[key] for key in (*Request._fields, "date")} | {"changes": changes}


def counts(entries: list[dict[str, Any]]) -> str:
    found = Counter(entry["status"] for entry in entries)
    return ", ".join(f"{found[status]} {status.replace('_', ' ')}" for status in STATUSES)


def replay_command(report: Report, chosen: Sequence[str] = ()) -> str:
    options = [f"--impl={report['subject']}", f"--profile={report['profile']}"]
    options += [f"--seed={report['seed']}", *(f"--clause={name}" for name in chosen)]
    return shlex.join(["fixloop", "conform", *options])


def _transitions(report: Report) -> dict[tuple[str | None, str | None], list[str]]:
    grouped = defaultdict(list)
    for change in report["previous"]["changes"] if report["previous"] else ():
        grouped[change["before"], change["after"]].append(change["id"])
    return grouped


def write_report(folder: Path, report: Report, replay: str = "") -> None:
    """Nothing appears unless the report fits its schema."""
    with open_record(folder, KIND) as record:
        record.finish(report)
        checked = read_run(record.folder, KIND)
        write_page(
            record.folder / PAGE,
            "fixloop.conformance",
            PAGE,
            title=f"Invariant report: {report['subject']}",
            report=checked,
            counts=counts,
            transitions=_transitions(report),
            replay=replay or replay_command(report),
        )
