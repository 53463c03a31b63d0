"""From the outcomes of tests to the status of clauses."""

from collections import Counter
from typing import Any, NamedTuple

from fixloop_conformance.harness.citations import citations
from fixloop_conformance.harness.clauses import GROUPS, Clause, clauses


class ResultOfTest(NamedTuple):
    test: str
    status: str  # pytest's: passed, failed or skipped
    message: str
    clauses: list[str]
    nightly: bool
    coverage: dict[str, Any]


def judge_clauses(
    outcomes: list[ResultOfTest], groups: tuple[str, ...] = GROUPS
) -> list[dict[str, Any]]:
    tests = citations(groups) if outcomes else ()
    owed = Counter(id_ for test in tests if not test.nightly for id_ in set(test.clauses))
    return [
        judge_clause(clause, [o for o in outcomes if clause.id in o.clauses], owed[clause.id])
        for clause in clauses(groups)
    ]


def judge_clause(clause: Clause, outcomes: list[ResultOfTest], owed: int) -> dict[str, Any]:
    """`owed` is the number of its tests outside the nightly ones: all of those must have passed."""
    coverages = [outcome.coverage for outcome in outcomes]
    worst = [
        coverage["worst_share"] for coverage in coverages if coverage["worst_share"] is not None
    ]
    status, reason = _status(outcomes, owed)
    return {
        **clause._asdict(),
        "status": status,
        "reason": reason,
        "tests_passed": sum(outcome.status == "passed" for outcome in outcomes),
        "examples": sum(coverage["examples"] for coverage in coverages),
        "vacuous": sum(coverage["vacuous"] for coverage in coverages),
        "declined": sum(coverage["declined"] for coverage in coverages),
        "worst_error_share": max(worst, default=None),
        "coverage": _shares(coverages),
        "failures": [_failure(outcome) for outcome in outcomes if outcome.status == "failed"],
    }


def _status(outcomes: list[ResultOfTest], owed: int) -> tuple[str, str | None]:
    for status, verdict in (("failed", "failed"), ("skipped", "not_tested")):
        for outcome in outcomes:
            if outcome.status == status and not (outcome.nightly and status == "skipped"):
                return verdict, outcome.message.partition("\n")[0]
    if not outcomes:
        return "not_tested", "none of its tests ran"
    ran = len({outcome.test for outcome in outcomes if not outcome.nightly})
    if ran < owed or not ran:
        return "not_tested", f"{ran} of its {owed} tests ran"
    return "passed", None


def _shares(coverages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    hits, totals = Counter(), Counter()
    for coverage in coverages:
        for label, (hit, total) in coverage["shares"].items():
            hits[label] += hit
            totals[label] += total
    del totals["premise met"]  # `examples` and `vacuous` say the same
    return [{"what": label, "hits": hits[label], "of": totals[label]} for label in sorted(totals)]


def _failure(outcome: ResultOfTest) -> dict[str, Any]:
    counterexample = outcome.coverage["counterexample"]
    return {"test": outcome.test, "message": outcome.message, "counterexample": counterexample}
