"""The numbered clauses, read from the specification's Markdown."""

import re
from collections import defaultdict
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from fixloop.errors import InputError, unknown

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
def clauses() -> tuple[Clause, ...]:
    found = [
        clause
        for group in GROUPS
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
            raise InputError(f"--clause: {unknown('clause', name, members)}")
    return {id_ for name in names for id_ in members[name.upper()]}


def _topic_and_number(clause: Clause) -> tuple[str, int]:
    topic, number = clause.id.split("-")
    return topic, int(number)
