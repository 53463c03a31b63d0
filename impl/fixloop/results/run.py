"""One training run: what `fixloop.train` returns and `fixloop.load` reads back."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from numpy.typing import ArrayLike

from fixloop.formats.arrays import Floats
from fixloop.models.scaling import InputScaling
from fixloop.studies.run import RunRecord
from fixloop.studies.store import save_alone

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run(RunRecord):
    """A run's final θ, log, settings and totals."""

    @classmethod
    def of(cls, record: RunRecord) -> Self:
        return cls(**vars(record))

    def predict(self, x: ArrayLike) -> Floats:
        """The last layer's outputs for each row of x, by the run's own forward pass and final θ.

        Both are in the network's units. A study of a file says in `scaling` how it got to those.
        Only an `input_scaling`, which is part of the model, is applied to x here.
        """
        from fixloop.engine.predicting import predict  # loading results needs no compiler

        if scaling := self.settings.get("input_scaling"):
            x = InputScaling.parse(scaling)(x)
        return predict(self.settings, self.theta, x)

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw every logged family against the step, with each drift marked.

        A notebook shows the figure by itself. With `path`, it is also saved: .png, .svg or .pdf.
        """
        from fixloop.reports.figures import save  # Matplotlib is slow to import
        from fixloop.reports.study.run_plot import plot_run

        drawn = plot_run(self)
        if path is not None:
            save(drawn, Path(path))
        return drawn

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write run.json and steps.jsonl in a new or empty folder, for `fixloop.load`."""
        save_alone(self, Path(folder), overwrite)

    def __repr__(self) -> str:
        ending = ", stopped on a non-finite value" if self.stopped else ""
        verdict = f", {self.verdict}" if self.verdict else ""
        return f"<Run {self.name!r}: {self.steps} steps{ending}{verdict}>"
