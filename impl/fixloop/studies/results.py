"""A finished study: what `fixloop.sweep` returns and `fixloop.load` reads back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fixloop.errors import InputError, unknown
from fixloop.studies.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    question: str
    answer: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()


@dataclass(eq=False, repr=False)
class Results:
    """Iterate over it for the runs that were kept, or index it by a run's name or number."""

    title: str
    settings: dict[str, Any]
    axes: dict[str, list[Any]]
    """The swept values, by their column in `rows`. The seed is not among them."""
    rows: list[Row]
    """The summary of every run."""
    findings: Sequence[Finding] = ()
    runs: Mapping[str, Run] = field(default_factory=dict)
    """The runs that were kept, by name. A large sweep keeps only `rows`."""

    def __getitem__(self, key: str | int) -> Run:
        if not isinstance(key, str):
            return self.runs[list(self.runs)[key]]
        if key in self.runs:
            return self.runs[key]
        names = [row["name"] for row in self.rows]
        if key in names:
            raise InputError(f"only the summary of {key!r} was kept; run that cell on its own")
        raise InputError(unknown("run", key, names[:200]))

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs.values())

    def __len__(self) -> int:
        return len(self.runs)

    def __contains__(self, name: object) -> bool:
        return name in self.runs

    def plot_map(self, x: str, y: str) -> "list[Figure]":
        """Draw the verdicts over any two axes: a figure for each mix of the other axes."""
        from fixloop.reports.study.maps import draw_verdicts
        from fixloop.reports.study.stability import stability_map

        return [draw_verdicts(panel) for panel in stability_map(self, x, y).panels]

    def write_report(self, path: str | Path) -> None:
        """Write the study's page, as `fixloop run` does."""
        from fixloop.reports.study.page import write_report

        write_report(self, Path(path))

    def __repr__(self) -> str:
        return f"<Results {self.title!r}: {len(self.rows)} runs, {len(self.runs)} kept>"
