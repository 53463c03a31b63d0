"""`fixloop.load`."""

from pathlib import Path

from fixloop.results.run import Run
from fixloop.results.study import Results
from fixloop.studies.run import RunRecord
from fixloop.studies.store import load_record


def load(folder: str | Path) -> Run | Results:
    """Read back a run's folder as a `Run`, or a study's folder as `Results`."""
    record = load_record(Path(folder))
    return Run.of(record) if isinstance(record, RunRecord) else Results.of(record)
