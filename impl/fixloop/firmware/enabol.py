"""Turns the traces of ENABOL's hls4ml fork into a job and a trace of it.

Its bench feeds one sample a call, reshuffles every epoch, and prints six significant digits.
The files have no end marker, so each must reach the end of the epochs that they declare.
"""

from dataclasses import dataclass, replace

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.enabol_files import Counts, TraceFile
from fixloop.firmware.enabol_headers import declared_rate, disagreements
from fixloop.firmware.job import Job
from fixloop.firmware.origin import MAX_DATA_VALUES, Origin
from fixloop.firmware.stand_ins import in_order, sample_loss, source_of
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
    series = (
        *(_sample_series(file, schedule, loop, loss_format) for file in by_sample),
        *(_epoch_series(file, schedule) for file in by_epoch),
    )
    job = origin.shuffled(schedule.batches(_order(by_sample, schedule, origin)))
    remarks = (_precision_remark(series[0], loop), *disagreements(files, loop))
    trace = Trace(in_order(series, loop), remarks, declared_rate(by_sample[0]))
    return _with_loss_format(job, loss_format), trace


def _with_loss_format(job: Job, loss_format: Format | None) -> Job:
    """A datapath that has a fixed-point loss takes the format as that of its role."""
    program = job.loop.program
    loss = program.by_place.get(sample_loss(job.loop))
    if not loss or not loss_format or (word := program.word_of(loss.node)) is None:
        return job
    cell = program.words[word].layer, program.words[word].role
    return job.with_formats({cell: loss_format})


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
    marks = loop.program.marks
    lsbs = [loop.format_of(marks[key][0]).lsb for key in ("output", "target")]
    exact = min(lsbs) ** 2
    lsb = exact if loss_format is None else loss_format.lsb
    return loop.layers[-1] * (lsb / 2 if lsb <= exact else lsb)


def _sample_series(
    file: TraceFile, schedule: _Schedule, loop: Loop, loss_format: Format | None
) -> Series:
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
    tolerance = printing_error(values, DIGITS)
    tolerance[np.isnan(values)] = np.inf
    series = Series(file.place, steps, np.nan_to_num(values), "real", tolerance)
    if is_loss:
        return replace(series, place=sample_loss(loop), margin=_loss_margin(loop, loss_format))
    return series


def _epoch_series(file: TraceFile, schedule: _Schedule) -> Series:
    if file.epoch.tolist() != list(range(1, schedule.epochs + 1)):
        raise InputError(
            f"{file.path}: is cut short or out of order: it needs a row for each of "
            f"{schedule.epochs} epochs"
        )
    steps = file.epoch * schedule.steps_an_epoch - 1
    return Series(file.place, steps, file.values, "real", printing_error(file.values, DIGITS))


def _precision_remark(first: Series, loop: Loop) -> str:
    if not source_of(loop, first.place).rounded:
        return f"Values were compared at {DIGITS} digits."
    return (
        f"Values were compared at {DIGITS} digits, and a loss within {first.margin:.3g} more, "
        f"as the datapath {loop.datapath.name} has no fixed-point loss."
    )
