"""What is known of a finished study. `fixloop.Results` adds the ways to look at it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fixloop.studies.run import RunRecord

Row = dict[str, Any]
ANSWER = "Which configuration should I use?"
"""The question of the first finding of a user's study."""


@dataclass(frozen=True)
class Finding:
    question: str
    answer: str
    """A first line that answers it, and then a line for each further point."""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()


@dataclass(frozen=True)
class Curve:
    """Errors along the stream: shares of the variance, or for a classifier of the rows."""

    case: str
    lines: Mapping[str, Sequence[Sequence[float]]]
    """Each point is the share of the stream gone by, and the error there."""
    goal: float
    drifts: Sequence[float]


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
    baselines: list[Row] = field(default_factory=list)
    """The summaries of the runs with no controller that were added for comparison."""
    curve: Curve | None = None
