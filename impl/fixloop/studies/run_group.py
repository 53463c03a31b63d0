"""How the verdicts and errors of several runs are put together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf, sqrt
from statistics import median

from fixloop.studies.results import Row
from fixloop.studies.verdicts import VERDICTS

FAILED = "failed to run"
_Z = 1.959964  # two-sided 95%


def verdict_of(row: Row) -> str:
    return row.get("verdict") or FAILED


def classifies(row: Row) -> bool:
    return row.get("frozen_end_accuracy") is not None


@dataclass(frozen=True)
class Share:
    hits: int
    total: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval, which stays sensible for few seeds and at 0 and 1."""
        spread = _Z * sqrt(self.hits * (self.total - self.hits) / self.total + _Z**2 / 4)
        centre, weight = self.hits + _Z**2 / 2, self.total + _Z**2
        return max((centre - spread) / weight, 0.0), min((centre + spread) / weight, 1.0)

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.hits}/{self.total} ({100 * low:.0f}–{100 * high:.0f}%)"


@dataclass(frozen=True)
class RunGroup:
    """Runs that share a place in a table or a map."""

    rows: Sequence[Row]

    @property
    def counts(self) -> dict[str, int]:
        """From the best verdict to the worst, without those that no run has."""
        counted = Counter(map(verdict_of, self.rows))
        return {it: counted[it] for it in (*VERDICTS, FAILED) if it in counted}

    @property
    def verdict(self) -> str:
        """The commonest verdict; of several equally common, the worst."""
        counts = self.counts
        return max(reversed(counts), key=counts.__getitem__)

    @property
    def recovered(self) -> Share:
        return Share(self.counts.get("recovered", 0), len(self.rows))

    @property
    def error(self) -> float | None:
        """The median final error. A non-finite one is stored as null, and counts as infinite."""
        errors = (row.get("final_error") for row in self.rows if row.get("verdict"))
        return _median(float("inf") if error is None else error for error in errors)

    @property
    def accuracy(self) -> float | None:
        """The median final accuracy, if all are classifiers. A run that stopped has 0."""
        judged = [row for row in self.rows if row.get("verdict")]
        return (
            _median(it["final_accuracy"] or 0 for it in judged)
            if all(map(classifies, judged))
            else None
        )

    @property
    def counts_text(self) -> str:
        return ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts.items())

    def median_text(self, column: str) -> str:
        """A column of errors, or for classifiers the accuracy. Null stands for infinite."""
        rows = self.rows
        if all(map(classifies, rows)):
            wrong = (1 if it[column] is None else it[column] * it["target_variance"] for it in rows)
            return f"{1 - median(wrong):.1%}"
        error = median(inf if row[column] is None else row[column] for row in rows)
        return "∞" if error == inf else f"{error:.3g}"

    def median_of(self, column: str) -> float | None:
        """Over the runs that have a value in that column of the summary."""
        return _median(row[column] for row in self.rows if row.get(column) is not None)


def _median(values: Iterable[float]) -> float | None:
    listed = list(values)
    return median(listed) if listed else None
