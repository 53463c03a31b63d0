"""The numbered clauses, read from the specification's Markdown."""

import re
from collections import defaultdict
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import pytest

GROUPS = ("core", "studies", "experiments")

_SECTION = re.compile(r"^## ", re.MULTILINE)
_CLAUSE = re.compile(r"(?P<id>[A-Z]+-\d+) (?P<title>.+)\n\s*Origin: (?P<origin>(?:.+\n?)+)")


class Clause(NamedTuple):
    id: str
    title: str
    origin: str


def parse_clauses(text: str, where: str) -> list[Clause]:
    """Every second-level heading is a clause, so that a misspelt one cannot drop out unseen."""
    found = []
    for section in _SECTION.split(text)[1:]:
        match = _CLAUSE.match(section)
        if not match:
            heading = section.partition("\n")[0]
            raise ValueError(f"{where}: {heading!r} is not 'TOPIC-N Title' followed by 'Origin:'")
        found.append(Clause(match["id"], match["title"], " ".join(match["origin"].split())))
    return found


@cache
def clauses(groups: tuple[str, ...] = GROUPS) -> tuple[Clause, ...]:
    found = [
        clause
        for group in groups
        for page in (files("fixloop_spec") / "clauses" / group).iterdir()
        if page.name.endswith(".md")
        for clause in parse_clauses(page.read_text(encoding="utf-8"), page.name)
    ]
    return tuple(sorted(found, key=_topic_and_number))


def chosen_clauses(names: list[str]) -> set[str]:
    """The clauses that these ids and topics stand for."""
    members = defaultdict(set)
    for clause in clauses() if names else ():
        for name in (_topic_and_number(clause)[0], clause.id):
            members[name].add(clause.id)
    for name in names:
        if name.upper() not in members:
            (nearest,) = get_close_matches(name.upper(), members, n=1, cutoff=0)
            raise pytest.UsageError(f"--clause: unknown clause {name!r}; did you mean {nearest!r}?")
    return {id_ for name in names for id_ in members[name.upper()]}


def groups_holding(ids: set[str]) -> set[str]:
    return {group for group in GROUPS if any(clause.id in ids for clause in clauses((group,)))}


def _topic_and_number(clause: Clause) -> tuple[str, int]:
    topic, number = clause.id.split("-")
    return topic, int(number)
