"""A finished study: what `fixloop.sweep` returns and `fixloop.load` reads back."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fixloop.errors import InputError, unknown
from fixloop.results.run import Run
from fixloop.studies.results import StudyRecord
from fixloop.studies.store import StoredRuns

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(StudyRecord):
    """Iterate over it for the runs that were kept, or index it by a run's name or number."""

    runs: Mapping[str, Run]

    @classmethod
    def of(cls, record: StudyRecord) -> Self:
        kept = record.runs
        runs = (
            kept.read_as(Run)
            if isinstance(kept, StoredRuns)
            else {name: Run.of(run) for name, run in kept.items()}
        )
        return cls(**{**vars(record), "runs": runs})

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
