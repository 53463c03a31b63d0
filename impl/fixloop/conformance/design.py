"""A check of one fixed design, told by clause as a run of the suite is."""

from collections import defaultdict
from typing import Any

from fixloop.conformance.session import Session

Entry = dict[str, Any]


def session_of(check: Entry, failure_text: str) -> Session:
    """From the fields of check.json. A line of a user's datapath counts as a clause."""
    bins_of: dict[str, list[Entry]] = defaultdict(list)
    for it in check["bins"]:
        bins_of[it["origin"] or "other"].append(it)
    blamed = check["failure"]["origins"] if check["failure"] else []
    failure = {"test": "fixloop check", "message": failure_text, "counterexample": None}
    clauses = [
        _clause(origin, bins_of[origin], check["passed"], [failure] * (origin in blamed))
        for origin in dict.fromkeys([*bins_of, *blamed])
    ]
    return Session(clauses, [], [] if check["passed"] or blamed else [failure_text])


def _clause(origin: str, bins: list[Entry], passed: bool, failures: list[Entry]) -> Entry:
    hits = [it for it in bins if it["status"] == "hit"]
    status, reason = _status(passed, bool(hits), bool(failures))
    reachable = sum(it["status"] != "unreachable" for it in bins)
    return {
        "id": origin,
        "title": ", ".join(dict.fromkeys(it["site"].rpartition(", for ")[2] for it in bins)),
        "origin": "the design",
        "status": status,
        "reason": reason,
        "tests_passed": int(status == "passed"),
        "examples": len({it["case"] for it in hits}),
        "vacuous": 0,
        "declined": 0,
        "worst_error_share": None,
        "coverage": [{"what": "bins hit", "hits": len(hits), "of": reachable}],
        "failures": failures,
    }


def _status(passed: bool, was_hit: bool, is_blamed: bool) -> tuple[str, str | None]:
    if is_blamed:
        return "failed", "the device's trace differs, and a fault here may be the cause"
    if not passed:
        return "not_tested", "the check ended at its first failure"
    return ("passed", None) if was_hit else ("not_tested", "no case hit any of its bins")
