"""The numbered clauses, read from the specification's Markdown."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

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
    pages = (page for page in (files("fixloop_spec") / "clauses").iterdir())
    found = [
        clause
        for page in pages
        if page.name.endswith(".md")
        for clause in parse_clauses(page.read_text(encoding="utf-8"), page.name)
    ]
    return tuple(sorted(found, key=_topic_and_number))


def _topic_and_number(clause: Clause) -> tuple[str, int]:
    topic, number = clause.id.split("-")
    return topic, int(number)
