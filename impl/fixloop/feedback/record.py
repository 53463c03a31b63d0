"""A capture run as a record: run.json, and beside it the feedback, a plot and a page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fixloop.feedback.capture import GATE, Capture
from fixloop.feedback.criteria import judge
from fixloop.feedback.fits import OVERSHOOT
from fixloop.feedback.product import Array
from fixloop.feedback.report import write_report
from fixloop.storage.digests import digest
from fixloop.storage.files import whole_file
from fixloop.storage.writing import open_record

KIND = "feedback"


def describe(run: Capture) -> dict[str, Any]:
    """The fields of run.json."""
    unchanged = run.digests["before"] == run.digests["after"]
    judged = judge(run.fixed, run.final, run.counts, run.protocol.budget, unchanged)
    demo = run.protocol != GATE
    return {
        **run.settings.model_dump(),
        "demo": demo,
        "passed": None if demo else judged.passed,
        "early_cosine": run.final.early_cosine,
        "all_cosine": run.final.all_cosine,
        **run.counts,
        "finite": judged.finite,
        "forward_unchanged": unchanged,
        "criteria": [criterion._asdict() for criterion in judged.criteria],
        "cause": _overshoot(run) if run.settings.method == "v6" else None,
        "fixed": run.fixed._asdict(),
        "final": run.final._asdict(),
        "edges": [{"edge": edge, **run.figures[edge]} for edge in sorted(run.figures)],
        "digests": {**run.digests, "feedback": digest(*_arrays(run).values())},
        "seconds": run.seconds,
        "cpu_seconds": run.cpu_seconds,
    }


def write_results(folder: Path, run: Capture, described: Mapping[str, Any]) -> None:
    with open_record(folder, KIND) as record:
        with whole_file(record.folder / "feedback.npz") as file:
            np.savez(file, **_arrays(run))  # type: ignore[arg-type]
        write_report(record.folder, described)
        record.finish(described)


def _arrays(run: Capture) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, (kernels, readout) in (("fixed", run.fixed_feedback), ("final", run.feedback)):
        arrays |= {f"{name}_q{edge}": kernels[edge] for edge in range(1, len(kernels))}
        arrays[f"{name}_r"] = readout
    return arrays


def _overshoot(run: Capture) -> str | None:
    eigenvalues = [figures["eigenvalue"] for figures in run.figures.values()]
    over = sum(eigenvalue > OVERSHOOT for eigenvalue in eigenvalues)
    if not over:
        return None
    return (
        f"The diagonal fit overshoots at {over} of {len(eigenvalues)} edges. Its unit step needs "
        f"the top eigenvalue of the contexts' whitened Gram matrix to be under {OVERSHOOT}, but "
        f"the contexts are correlated, and it measures {min(eigenvalues):.3g} to "
        f"{max(eigenvalues):.3g}."
    )
