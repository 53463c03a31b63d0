"""Other values that firmware may hold for the learning rate and the controller's constants."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from fixloop.errors import InputError
from fixloop.firmware.changes import Change
from fixloop.firmware.job import Job
from fixloop.firmware.replay import Replay
from fixloop.firmware.trace import Trace, trace_table
from fixloop_compare.table import Opened

FACTORS = (2, 1 / 2, 4, 1 / 4, 10, 1 / 10)
_MOST_DIGITS = 8
_NEAR_CODES = (0, -1, 1, -2, 2, -3, 3)

# The tensors that η scales, the most direct first, each with the update that it holds.
_SCALED = (
    {"raw_weight_update": "raw_weight_update", "raw_bias_update": "raw_bias_update"},
    {"weight_update": "weight_update", "bias_update": "bias_update"},
    {"weight": "weight_update", "bias": "bias_update"},
)


def constant_changes(job: Job, trace: Trace, step: int) -> list[Change]:
    """`step` is the first at which the trace differs."""
    return [*_rate_changes(job, trace, step), *_controller_changes(job)]


def _rate_changes(job: Job, trace: Trace, step: int) -> Iterator[Change]:
    """Rates that the rate format cannot tell apart come once, as the roundest of them."""
    loop, seen = job.loop, {job.loop.rate}
    factors = (*FACTORS, loop.batch, 1 / loop.batch)
    rates = [_rounded(loop.learning_rate * factor, 15) for factor in factors]
    if implied := _implied_rate(job, trace, step):
        rates += _near(implied, job)
    for rate in rates:
        with suppress(InputError):  # the rate format cannot hold it
            if (cast := job.changed(learning_rate=rate).loop.rate) not in seen:
                seen.add(cast)
                description = f"the learning rate is {rate}, not {loop.learning_rate}"
                yield Change(description, {"learning_rate": rate})


def _near(rate: float, job: Job) -> Iterator[float]:
    """Rounded updates only roughly imply a rate, so take the round numbers and codes around it."""
    for digits in range(1, _MOST_DIGITS + 1):
        unit = 10.0 ** (np.floor(np.log10(rate)) - digits + 1)
        yield from (_rounded(rate + offset * unit, digits) for offset in (0, -1, 1))
    if not (format := job.loop.precision[0]["rate"]).is_float:
        yield from ((round(rate / format.lsb) + offset) * format.lsb for offset in _NEAR_CODES)


def _implied_rate(job: Job, trace: Trace, step: int) -> float | None:
    """The η under which the run's updates at `step` best fit the traced ones, by least squares."""
    if step >= job.steps or (opened := Replay(job, trace).open(step)) is None:
        return None
    for tensors in _SCALED:
        if pairs := list(_updates_and_excesses(job, trace, step, opened, tensors)):
            update, excess = np.concatenate(pairs, axis=1)
            with np.errstate(all="ignore"):
                rate = job.loop.rate * (1 + (update @ excess) / (update @ update))
            return float(rate) if 1e-100 < rate < 1e100 else None
    return None


def _updates_and_excesses(
    job: Job, trace: Trace, step: int, opened: Opened, tensors: dict[str, str]
) -> Iterator[np.ndarray]:
    """Two rows for each traced tensor: the run's update, and what the trace has on top of it."""
    for series in trace.series:
        tensor, layer = series.place
        if tensor not in tensors or step not in series.rows or layer is None:
            continue
        if (expected := opened[tensor][layer]) is not None:
            format = trace_table(job.loop)[series.place].format
            traced = series.real_values(series.rows[step], format)
            rows = np.stack([np.ravel(opened[tensors[tensor]][layer]), traced - np.ravel(expected)])
            # A saturated value says nothing about the rate.
            inside = format.is_float or (format.lowest < traced) & (traced < format.highest)
            yield rows[:, np.isfinite(traced) & inside]


def _controller_changes(job: Job) -> Iterator[Change]:
    settings = job.loop.controller.model_dump(exclude_none=True)
    for key, old in settings.items():
        for new in _multiples(old) if isinstance(old, float) else ():
            description = f"the controller's {key} is {new}, not {old}"
            yield Change(description, {"controller": settings | {key: new}})


def _multiples(value: float) -> list[float]:
    """Each also as someone would type it, since a default may follow η after its cast."""
    found = (_rounded(value * factor, digits) for factor in (1, *FACTORS) for digits in (3, 15))
    return [it for it in dict.fromkeys(found) if it != _rounded(value, 15)]


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
