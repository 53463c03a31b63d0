"""What is known of a finished study. `fixloop.Results` adds the ways to look at it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fixloop.studies.run import RunRecord

Row = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    question: str
    answer: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()


@dataclass(eq=False, repr=False)
class StudyRecord:
    title: str
    settings: dict[str, Any]
    axes: dict[str, list[Any]]
    """The swept values, by their column in `rows`. The seed is not among them."""
    rows: list[Row]
    """The summary of every run."""
    findings: Sequence[Finding] = ()
    runs: Mapping[str, RunRecord] = field(default_factory=dict)
    """The runs that were kept, by name. A large sweep keeps only `rows`."""
