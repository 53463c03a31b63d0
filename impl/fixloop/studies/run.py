"""One training run: what `fixloop.train` returns and `fixloop.load` reads back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False)
class Run:
    theta: NDArray[Any]
    """The last finite θ."""
    log: Mapping[str, NDArray[Any]]
    """One array a field, one row a logged step. Per-layer fields have a column a layer."""
    settings: dict[str, Any]
    """Everything that defines the run, as plain JSON."""
    steps: int
    """Steps completed."""
    stopped: bool
    """Whether a non-finite value ended the run early."""
    overflows: dict[str, Any]
    """For each counter, the overflowing casts of each layer over the whole run."""
    lost_updates: int
    name: str = "run"
    verdict: str | None = None
    drift_steps: tuple[int, ...] = ()
    evidence: str | None = None
    """The reason for the verdict, in a sentence."""
    summary: dict[str, Any] = field(default_factory=dict)
    """The run's row of its study's summary.csv."""
    scaling: dict[str, list[float]] | None = None
    """For data from a file: the offsets and divisors that took its columns to the network's."""

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw every logged family against the step, with each drift marked.

        A notebook shows the figure by itself. With `path`, it is also saved: .png, .svg or .pdf.
        """
        from fixloop.reports.figures import save
        from fixloop.reports.study.run_plot import plot_run

        drawn = plot_run(self)
        if path is not None:
            save(drawn, Path(path))
        return drawn

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write run.json and steps.jsonl in a new or empty folder, for `fixloop.load`."""
        from fixloop.sweeps.store import save_alone

        save_alone(self, Path(folder), overwrite)

    def __repr__(self) -> str:
        ending = ", stopped on a non-finite value" if self.stopped else ""
        verdict = f", {self.verdict}" if self.verdict else ""
        return f"<Run {self.name!r}: {self.steps} steps{ending}{verdict}>"
