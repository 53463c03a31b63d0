"""Which of a folder's earlier runs still stand, and which runs are to be done."""

from typing import NamedTuple

from fixloop.errors import InputError
from fixloop.storage.output import OutputFolder
from fixloop.studies.results import Row
from fixloop.studies.store import runs_with_logs
from fixloop.studies.study import Study
from fixloop.sweeps import journal


class Request(NamedTuple):
    study: Study
    logs: bool
    by_name: bool
    """Whether the runs were asked for by name. They are then done afresh."""
    overwrite: bool
    runs_users_code: bool


def resume(output: OutputFolder, request: Request) -> tuple[dict[str, Row], dict[str, bool]]:
    """The rows that stand, and the runs to do, each with whether its log is kept.

    Also tells `output` whether the earlier results are to go.
    """
    asked = dict.fromkeys(request.study.names, request.logs)
    if request.overwrite and not request.study.patterns:
        return {}, asked
    earlier = journal.finished_rows(output.folder) if output.earlier_kind == "study" else {}
    others = {name: row for name, row in earlier.items() if name not in asked}
    with_logs = runs_with_logs(output.folder)
    if output.change:
        if request.by_name and others:
            _refuse_to_remove(output, others)
        return {}, asked
    if request.runs_users_code:  # the other runs are redone too, or they might be of older code
        output.replaces_all = True
        known = set(request.study.whole().names)
        return {}, asked | {name: name in with_logs for name in others if name in known}
    if request.by_name or request.overwrite:
        output.replaces_all = request.overwrite and not others
        return others, asked
    rows = {
        name: row
        for name, row in earlier.items()
        if name in others or name in with_logs or not request.logs
    }
    return rows, {name: logs for name, logs in asked.items() if name not in rows}


def _refuse_to_remove(output: OutputFolder, others: dict[str, Row]) -> None:
    raise InputError(
        f"{output.folder}: holds other results ({output.change}), and --run would not replace "
        f"{len(others):,} of their runs, such as {min(others)}; "
        "choose another folder, or leave out --run"
    )
