"""A report in a few lines, for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from textwrap import fill, indent, shorten
from typing import Any

from fixloop.conformance.report import Report, counts, replay_command

_FAILURES_IN_FULL = 3
_MESSAGE_LINES = 8
_REASONS = 4

Entry = dict[str, Any]


def summary_lines(report: Report, chosen: Sequence[str] = (), replay: str = "") -> Iterator[str]:
    """With `chosen` clauses or topics, the others appear only if they failed."""
    clauses = [clause for clause in report["clauses"] if _is_wanted(clause, chosen)]
    partly = [clause for clause in clauses if _is_partly_tested(clause)]
    yield from _failures([clause for clause in clauses if clause["status"] == "failed"])
    yield from _partly_tested(partly)
    yield from _not_tested(clauses, partly)
    for test in report["other_tests"]:
        if test["status"] == "failed":
            yield f"{test['test']} failed: {test['reason']}"
    yield from (f"Problem: {problem}" for problem in report["problems"])
    if previous := report["previous"]:
        replaced = f"Replaced the report on {previous['subject']} of {previous['date']}"
        yield f"{replaced}; clauses whose status changed: {len(previous['changes'])}."
    examples = sum(clause["examples"] for clause in clauses)
    totals = f"{'chosen ' * bool(chosen)}clauses {counts(clauses)}{' in full' * bool(partly)}"
    yield f"Subject {report['subject']}: {totals}; {examples:,} examples."
    if not report["passed"]:
        yield f"Replay: {replay or replay_command(report, chosen)}"


def _is_wanted(clause: Entry, chosen: Sequence[str]) -> bool:
    named = any(name.upper() in (clause["id"], _topic(clause)) for name in chosen)
    return named or not chosen or clause["status"] == "failed"


def _is_partly_tested(clause: Entry) -> bool:
    return bool(clause["status"] == "not_tested" and clause["examples"] and clause["declined"])


def _failures(failed: list[Entry]) -> Iterator[str]:
    clearest = [
        (clause, min(clause["failures"], key=partial(_obscurity, clause))) for clause in failed
    ]
    for clause, failure in sorted(clearest, key=lambda pair: _obscurity(*pair))[:_FAILURES_IN_FULL]:
        yield f"{clause['id']} {clause['title']}: failed in {failure['test']}"
        yield indent("\n".join(failure["message"].splitlines()[:_MESSAGE_LINES]), "  ")
        if failure["counterexample"]:
            yield f"  example: {failure['counterexample']}"
    if failed:
        yield _listed("Failed", [clause["id"] for clause in failed])


def _obscurity(clause: Entry, failure: Entry) -> tuple[bool, int]:
    """One fault fails many clauses. Best is one whose own value differs, in a short example."""
    is_the_cause = failure["message"].startswith(f"{clause['id']} ")
    return not is_the_cause, len(failure["counterexample"] or "")


def _partly_tested(clauses: list[Entry]) -> Iterator[str]:
    if not clauses:
        return
    agreed, declined = (sum(clause[key] for clause in clauses) for key in ("examples", "declined"))
    yield _listed("Partly tested", [clause["id"] for clause in clauses])
    yield (
        f"  {agreed:,} examples agreed, but the subject declined {declined:,}, "
        "so the status stays not_tested."
    )


def _not_tested(clauses: list[Entry], partly: list[Entry]) -> Iterator[str]:
    untested = [it for it in clauses if it["status"] == "not_tested" and it not in partly]
    if not untested:
        return
    touched = {_topic(clause) for clause in clauses if clause not in untested}
    names = (it["id"] if _topic(it) in touched else f"{_topic(it)}-*" for it in untested)
    yield _listed("Not tested", list(dict.fromkeys(names)))
    for reason, count in Counter(clause["reason"] for clause in untested).most_common(_REASONS):
        yield f"  {count} × {shorten(reason, 90)}"


def _topic(clause: Entry) -> str:
    return str(clause["id"]).partition("-")[0]


def _listed(heading: str, ids: list[str]) -> str:
    text = f"{heading}: {', '.join(ids)}"
    return fill(text, 100, subsequent_indent="  ", break_on_hyphens=False)
