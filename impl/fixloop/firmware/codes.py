"""The files that a bench reads: integer codes of the data and θ, and the counts of a run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.hardware.ports import learning_loop
from fixloop.firmware.job import Job, Phase, as_labels, data_format, theta_parts
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format

INPUTS, TARGETS, WEIGHTS, COUNTS = "inputs.txt", "targets.txt", "weights.txt", "counts.txt"
Counts = Sequence[tuple[int, int]]
"""The rows and the steps of each phase."""


def port_formats(loop: Loop) -> tuple[Format, Format]:
    """Those of the codes in inputs.txt and targets.txt."""
    learning = learning_loop(loop)
    return data_format(learning, "x"), data_format(learning, "y")


def code_files(job: Job, every: int = 1) -> dict[str, str]:
    """All that a built bench needs to run this job, by file name."""
    job = replace(job, loop=learning_loop(job.loop)).cast()
    inputs, targets = port_formats(job.loop)
    weights = (_lines([part], format) for part, format in theta_parts(job.loop, job.theta))
    counts = [(job.steps, every), *((len(phase.x), phase.steps) for phase in job.phases)]
    return {
        INPUTS: "".join(_lines(phase.x, inputs) for phase in job.phases),
        TARGETS: "".join(_lines(phase.y, targets) for phase in job.phases),
        WEIGHTS: "".join(weights),
        COUNTS: "".join(f"{first} {second}\n" for first, second in counts),
    }


def _lines(rows: Iterable[Floats], format: Format) -> str:
    codes = (np.asarray(rows) / format.lsb).astype(np.int64)
    return "".join(" ".join(map(str, row)) + "\n" for row in codes.tolist())


def read_counts(path: Path) -> Counts:
    numbers = _read_integers(path).tolist()
    if len(numbers) < 4 or len(numbers) % 2 or min(numbers) < 1:
        raise InputError(
            f"{path}: expected STEPS EVERY, and then ROWS STEPS for each phase, all from 1 up"
        )
    if (total := sum(numbers[3::2])) != numbers[0]:
        raise InputError(f"{path}: declares {numbers[0]:,} steps, but its phases have {total:,}")
    return list(zip(numbers[2::2], numbers[3::2], strict=True))


def read_job(folder: Path, name: str, loop: Loop, counts: Counts) -> Job:
    rows, steps = zip(*counts, strict=True)
    ends, (inputs, targets) = list(accumulate(rows)), port_formats(loop)
    x = _read_codes(folder / INPUTS, ends[-1], loop.layers[0]) * inputs.lsb
    y = as_labels(loop, _read_codes(folder / TARGETS, ends[-1], loop.layers[-1]) * targets.lsb)
    theta = _read_codes(folder / WEIGHTS, 1, loop.parameter_count)[0]
    for part, format in theta_parts(loop, theta):
        part *= format.lsb
    phases = map(Phase, np.split(x, ends[:-1]), np.split(y, ends[:-1]), steps)
    return Job(name, loop, theta, tuple(phases))


def _read_codes(path: Path, rows: int, columns: int) -> Floats:
    codes = _read_integers(path)
    if len(codes) != rows * columns:
        raise InputError(f"{path}: holds {len(codes):,} codes, but the run has {rows * columns:,}")
    return codes.reshape(rows, columns).astype(np.float64)


def _read_integers(path: Path) -> np.ndarray:
    """As a bench reads them, however they are spaced."""
    try:
        return np.array(path.read_text(encoding="utf-8-sig").split(), np.int64)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: expected only integer codes ({error})") from None
