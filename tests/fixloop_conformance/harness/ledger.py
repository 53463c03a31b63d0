"""The part of the plugin that gathers a session's outcomes and sums them up by clause."""

import json
from collections import Counter
from pathlib import Path

from fixloop_conformance.harness.statuses import ResultOfTest, judge_clauses


class Ledger:
    def __init__(self, description: str, groups: tuple[str, ...], file: Path | None):
        self._description, self._groups, self._file = description, groups, file
        self._outcomes: list[ResultOfTest] = []
        self._other_tests: list[dict] = []
        self._problems: list[str] = []

    def pytest_sessionstart(self):
        self._save(finished=False)  # all that will be left if the subject crashes the process

    def pytest_collectreport(self, report):
        if report.failed:
            self._problems.append(f"{report.nodeid} does not load: {_reason(report)}")

    def pytest_runtest_logreport(self, report):
        if hasattr(report, "conformance"):
            self._outcomes.append(ResultOfTest(**report.conformance))
        elif report.when == "call" or not report.passed:
            status = "not_tested" if report.skipped else report.outcome
            self._other_tests.append(
                {"test": report.nodeid, "status": status, "reason": _reason(report)}
            )

    def pytest_sessionfinish(self):
        self._save(finished=True)

    def pytest_terminal_summary(self, terminalreporter):
        if not self._outcomes or self._file:  # whoever asked for the file sums up from it
            return
        judged = judge_clauses(self._outcomes, self._groups)
        terminalreporter.section(f"conformance: {self._description}")
        for entry in judged:
            if entry["status"] == "failed":
                terminalreporter.line(f"{entry['id']} {entry['title']}: failed", red=True)
        counts = Counter(entry["status"] for entry in judged)
        terminalreporter.line(
            f"clauses: {counts['passed']} passed, {counts['failed']} failed, "
            f"{counts['not_tested']} not tested"
        )

    def _save(self, finished: bool) -> None:
        if self._file:
            found = {
                "finished": finished,
                "clauses": judge_clauses(self._outcomes, self._groups),
                "other_tests": self._other_tests,
                "problems": self._problems,
            }
            self._file.write_text(json.dumps(found), encoding="utf-8")


def _reason(report) -> str | None:
    if report.passed:
        return None
    if isinstance(report.longrepr, tuple):  # a skip: file, line and reason
        return report.longrepr[2].removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    return crash.message if crash else report.longreprtext.strip().rpartition("\n")[2]
