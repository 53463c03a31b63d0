"""The outcome of a check: in words, as check.json, and as a page."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fixloop.reports.pages import REPORT, write_page
from fixloop.storage.output import output_folder
from fixloop.storage.reading import read_run
from fixloop.storage.writing import open_record

KIND = "check"
STATUSES = {
    "hit": "hit",
    "unreachable": "proved unreachable",
    "missed": "missed",
    "not_run": "not run",
}
_SUSPECTS_SHOWN = 4

Entry = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Report:
    record: dict[str, Any]
    """The fields of check.json."""

    @property
    def passed(self) -> bool:
        return bool(self.record["passed"])

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join([self.headline, *self.failure_lines(), *self.coverage_lines()])

    def by_site(self) -> dict[str, list[Entry]]:
        groups: dict[str, list[Entry]] = {}
        for entry in self.record["bins"]:
            groups.setdefault(entry["site"], []).append(entry)
        return groups

    def rows(self) -> list[list[Any]]:
        """A site, and the count of each status."""
        return [[name, *counts(bins).values()] for name, bins in self.by_site().items()]

    @property
    def headline(self) -> str:
        run, cases, values = (self.record[key] for key in ("run", "cases", "values"))
        if self.passed:
            return f"Passed: {values:,} values in {cases:,} cases agree with the engine on {run}."
        return f"Failed: case {cases:,} of {run}, with seed {self.record['seed']}."

    def failure_lines(self) -> Iterator[str]:
        if not (failure := self.record["failure"]):
            return
        yield failure["message"]
        steps, values = (
            _counted(failure["steps"], "step"),
            _counted(failure["nonzero_values"], "value"),
        )
        yield f"The smallest failing case that was found has {steps} and {values} other than zero."
        if failure["explanation"]:
            yield failure["explanation"]
        if suspects := failure["suspects"]:
            yield "One mistake in one place gives the same trace in this case:"
            yield from (f"  {it}" for it in suspects[:_SUSPECTS_SHOWN])
            if len(suspects) > _SUSPECTS_SHOWN:
                yield f"  ... and {len(suspects) - _SUSPECTS_SHOWN} more, which check.json lists."
        if failure["folder"]:
            yield f"Saved in {shlex.quote(failure['folder'])}; check that folder to replay it."

    def coverage_lines(self) -> Iterator[str]:
        if not (bins := self.record["bins"]):
            return
        tensors = self.record["tensors"]
        named = ", ".join(tensors) if len(tensors) <= 6 else f"{len(tensors)} tensors"
        yield f"The device traces {named} {self.record['traced']}."
        shown = {key: n for key, n in counts(bins).items() if n or key != "not_run"}
        listed = ", ".join(f"{n:,} {STATUSES[key]}" for key, n in shown.items())
        yield f"Of {len(bins):,} bins: {listed}."
        if self.passed and shown["missed"]:
            yield "A fault in a missed bin may go unseen. More traced tensors or effort may hit it."


def counts(bins: list[Entry]) -> dict[str, int]:
    found = Counter(it["status"] for it in bins)
    return {status: found[status] for status in STATUSES}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def reserve_folder(folder: Path) -> None:
    """Refuses, before any work, a folder that holds anything but earlier checks."""
    with output_folder(folder, KIND, {}, overwrite=_holds_a_check(folder)):
        pass


def _holds_a_check(folder: Path) -> bool:
    return (folder / f"{KIND}.json").is_file()


def write_report(folder: Path, report: Report) -> None:
    """It takes the place of the last one. Nothing appears unless it fits its schema."""
    with output_folder(folder, KIND, {}, overwrite=True), open_record(folder, KIND) as writer:
        writer.finish(report.record)
        read_run(writer.folder, KIND)
        title = f"Firmware check: {report.record['run']}"
        write_page(
            writer.folder / REPORT,
            __package__,
            title=title,
            report=report,
            names=STATUSES,
            counts=counts,
        )
