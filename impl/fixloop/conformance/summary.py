"""A report in a few lines, for the terminal."""

from collections import Counter
from collections.abc import Iterator
from textwrap import fill, indent, shorten
from typing import Any

from fixloop.conformance.report import Report, counts, replay_command

_FAILURES_IN_FULL = 3
_MESSAGE_LINES = 8
_REASONS = 4


def summary_lines(report: Report) -> Iterator[str]:
    clauses = report["clauses"]
    yield from _failures([clause for clause in clauses if clause["status"] == "failed"])
    yield from _not_tested([clause for clause in clauses if clause["status"] == "not_tested"])
    for test in report["other_tests"]:
        if test["status"] == "failed":
            yield f"{test['test']} failed: {test['reason']}"
    yield from (f"Problem: {problem}" for problem in report["problems"])
    if previous := report["previous"]:
        replaced = f"Replaced the report on {previous['subject']} of {previous['date']}"
        yield f"{replaced}; clauses whose status changed: {len(previous['changes'])}."
    examples = sum(clause["examples"] for clause in clauses)
    yield f"Subject {report['subject']}: clauses {counts(clauses)}; {examples:,} examples."
    if not report["passed"]:
        yield f"Replay: {replay_command(report)}"


def _failures(failed: list[dict[str, Any]]) -> Iterator[str]:
    """One fault fails many clauses. The shortest counterexamples show it best."""
    by_size = sorted(failed, key=lambda clause: len(clause["failures"][0]["counterexample"] or ""))
    for clause in by_size[:_FAILURES_IN_FULL]:
        failure = clause["failures"][0]
        yield f"{clause['id']} {clause['title']}: failed in {failure['test']}"
        yield indent("\n".join(failure["message"].strip().splitlines()[:_MESSAGE_LINES]), "  ")
        if failure["counterexample"]:
            yield f"  example: {failure['counterexample']}"
    if failed:
        yield _listed("Failed", [clause["id"] for clause in failed])


def _not_tested(clauses: list[dict[str, Any]]) -> Iterator[str]:
    if not clauses:
        return
    topics = Counter(clause["id"].partition("-")[0] for clause in clauses)
    by_topic = [f"{topic} ({count})" for topic, count in topics.items()]
    few = len(clauses) <= len(topics) + _REASONS
    yield _listed("Not tested", [clause["id"] for clause in clauses] if few else by_topic)
    for reason, count in Counter(clause["reason"] for clause in clauses).most_common(_REASONS):
        yield f"  {count}: {shorten(reason, 90)}"


def _listed(heading: str, ids: list[str]) -> str:
    text = f"{heading}: {', '.join(ids)}"
    return fill(text, 100, subsequent_indent="  ", break_on_hyphens=False)
