"""What is known of a finished run. `fixloop.Run` adds plotting and saving."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(eq=False, repr=False)
class RunRecord:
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
    underflows: dict[str, Any] = field(default_factory=dict)
    """For each role of the optimiser's state, the values of each layer that were cast to zero."""
