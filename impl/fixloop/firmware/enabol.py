"""Turns the traces of ENABOL's hls4ml fork into a job and a trace of it.

Its bench feeds one sample a call, reshuffles every epoch, and prints six significant digits.
The files have no end marker, so each must reach the end of the epochs that they declare.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.enabol_files import Counts, TraceFile
from fixloop.firmware.job import Job
from fixloop.firmware.origin import MAX_DATA_VALUES, Origin
from fixloop.firmware.trace import Series, Trace, printing_error
from fixloop.formats.fixed import Format

DIGITS = 6


@dataclass(frozen=True)
class _Schedule:
    """The samples left at the end of an epoch, too few for a batch, move no weight."""

    epochs: int
    samples: int  # an epoch
    batch: int

    @property
    def steps_an_epoch(self) -> int:
        return self.samples // self.batch

    def batches(self, by_sample: np.ndarray) -> np.ndarray:
        """A row for each step, from an entry for each sample."""
        used = by_sample.reshape(self.epochs, -1)[:, : self.steps_an_epoch * self.batch]
        return used.reshape(-1, self.batch)


def read_enabol(
    files: list[TraceFile], origin: Origin, loss_format: Format | None = None
) -> tuple[Job, Trace]:
    """The run that the firmware made, in its order of rows, and what it printed."""
    loop = origin.job.loop
    by_sample = [file for file in files if file.place.layer is None]
    by_epoch = [file for file in files if file.place.layer is not None]
    schedule = _schedule(by_sample, by_epoch, origin)
    for file in by_sample:
        _check_rows(file, schedule)
    margin = _loss_margin(loop, loss_format)
    series = (
        *(_sample_series(file, schedule, margin) for file in by_sample),
        *(_epoch_series(file, schedule) for file in by_epoch),
    )
    job = origin.shuffled(schedule.batches(_order(by_sample, schedule, origin)))
    return job, Trace(series, tuple(_remarks(by_sample[0], loop, margin)))


def _schedule(by_sample: list[TraceFile], by_epoch: list[TraceFile], origin: Origin) -> _Schedule:
    first, loop = by_sample[0], origin.job.loop
    if (batch := _declared(first, "batchsize")) not in (None, loop.batch):
        raise InputError(f"{first.path}: BatchSize is {batch}, but the run's batch is {loop.batch}")
    samples = _samples_an_epoch(first, by_epoch) or len(origin.table)
    if samples < loop.batch:
        raise InputError(f"{first.path}: an epoch of {samples} samples is less than one batch")
    planned = origin.job.steps // (samples // loop.batch)
    epochs = _declared(first, "epochs") or max(planned, int(first.epoch.max()), 1)
    if epochs * samples * (loop.layers[0] + loop.layers[-1]) > MAX_DATA_VALUES:
        raise InputError(
            f"{first.path}: {epochs:,} epochs of {samples:,} samples are over the limit of "
            f"{MAX_DATA_VALUES:,} values of data; simulate fewer epochs"
        )
    for file in [*by_sample, *by_epoch]:
        if (declared := _declared(file, "epochs")) not in (None, epochs):
            raise InputError(
                f"{file.path}: Epochs is {declared}, but {epochs} in {first.path.name}"
            )
    return _Schedule(epochs, samples, loop.batch)


def _declared(file: TraceFile, key: str) -> int | None:
    text = file.settings.get(key, "")
    return int(text) if text.isdecimal() and len(text) < 19 else None


def _samples_an_epoch(file: TraceFile, by_epoch: list[TraceFile]) -> int:
    """0 if the files do not show it."""
    if (finished := int(file.epoch[-1]) - 1) > 0:
        return int(file.global_step[-1] - file.sample[-1] + 1) // finished
    return max([0, *(int(parameters.sample[0]) for parameters in by_epoch)])


def _check_rows(file: TraceFile, schedule: _Schedule) -> None:
    """A file holds every sample, or every Nth from the first."""
    steps = file.global_step
    every = max(int(np.median(np.diff(steps))), 1) if len(steps) > 1 else 1
    wanted = np.arange(0, schedule.epochs * schedule.samples, every)
    epochs, samples = np.divmod(wanted[: len(steps)], schedule.samples)
    found = np.stack([file.epoch - 1, file.sample - 1, steps])[:, : len(wanted)]
    misplaced = (found != [epochs, samples, wanted[: len(steps)]]).any(axis=0)
    if misplaced.any():
        row = misplaced.argmax()
        raise InputError(
            f"{file.path}: rows are missing or out of order: row {row + 1} under the header should "
            f"be epoch {epochs[row] + 1}, sample {samples[row] + 1}, global_step {wanted[row]}"
        )
    if len(steps) != len(wanted):
        fault = "is cut short" if len(steps) < len(wanted) else "has too many rows"
        raise InputError(
            f"{file.path}: {fault}: it ends at global_step {steps[-1]}, but {schedule.epochs} × "
            f"{schedule.samples} samples end at {wanted[-1]}"
        )


def _order(files: list[TraceFile], schedule: _Schedule, origin: Origin) -> Counts:
    """The row of each sample. The run's own order fills gaps, if the trace keeps to it."""
    planned = np.resize(origin.order, schedule.epochs * schedule.samples)
    order, known = planned.copy(), np.zeros(len(planned), bool)
    rows_of_data = len(origin.table)
    for file in files:
        steps, rows = file.global_step, file.sample_index
        if (strays := rows[(rows < 0) | (rows >= rows_of_data)]).size:
            raise InputError(
                f"{file.path}: has sample_index {strays[0]}, but the data have {rows_of_data} rows"
            )
        if (clashes := steps[known[steps] & (order[steps] != rows)]).size:
            raise InputError(
                f"{file.path}: differs from loss.dat in sample_index at step {clashes[0]}"
            )
        order[steps], known[steps] = rows, True
    if not known.all() and (order != planned).any():
        raise InputError(
            f"{files[0].path}: is shuffled but leaves out samples, so their order is unknown; "
            "trace every sample, or give the order in the study as data.order"
        )
    return order


def _loss_margin(loop: Loop, loss_format: Format | None) -> float:
    """How far the firmware's fixed-point loss of a sample may lie from the real-valued one.

    If its format holds each squared error, only the shift that halves it loses a bit. In a coarser
    format the square loses up to an LSB first.
    """
    formats = loop.precision[-1]
    exact = min(formats["activation"].lsb, formats["target"].lsb) ** 2
    lsb = exact if loss_format is None else loss_format.lsb
    return loop.layers[-1] * (lsb / 2 if lsb <= exact else lsb)


def _sample_series(file: TraceFile, schedule: _Schedule, loss_margin: float) -> Series:
    values = np.full(schedule.epochs * schedule.samples, np.nan)
    values[file.global_step] = file.values[:, 0]
    is_loss = file.place.name == "loss"
    values = schedule.batches(values)
    if not is_loss:  # α is set by the call that ends a batch
        values = values[:, -1:]
    steps = np.flatnonzero(~np.isnan(values).all(axis=1))
    if not len(steps):
        raise InputError(f"{file.path}: has no row for a sample that ends a batch")
    values = values[steps]
    tolerance = printing_error(values, DIGITS) + loss_margin * is_loss
    tolerance[np.isnan(values)] = np.inf
    place = file.place
    rows = {step: row for row, step in enumerate(steps.tolist())}
    return Series(place, rows, np.nan_to_num(values), "real", tolerance)


def _epoch_series(file: TraceFile, schedule: _Schedule) -> Series:
    if file.epoch.tolist() != list(range(1, schedule.epochs + 1)):
        raise InputError(
            f"{file.path}: is cut short or out of order: it needs a row for each of "
            f"{schedule.epochs} epochs"
        )
    rows = {(row + 1) * schedule.steps_an_epoch - 1: row for row in range(schedule.epochs)}
    return Series(file.place, rows, file.values, "real", printing_error(file.values, DIGITS))


def _remarks(file: TraceFile, loop: Loop, loss_margin: float) -> Iterator[str]:
    losses = f", and a loss within {loss_margin:.3g} more" if file.place.name == "loss" else ""
    yield f"Values were compared at {DIGITS} digits{losses}."
    try:
        learning_rate = float(file.settings.get("learningrate", "").replace(",", "."))
    except ValueError:
        learning_rate = loop.learning_rate  # not given, or "dynamic"
    if not np.isclose(learning_rate, loop.learning_rate, atol=0):
        yield f"The trace says LearningRate {learning_rate}, but the run has {loop.learning_rate}."
    if file.settings.get("loss") == "mse" and loop.layers[-1] > 1:
        yield "ENABOL's mse is a sum over the outputs, and ours a mean. Its half_mse is half_sse."
