"""Other values that firmware may hold for the learning rate and the options of other settings."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fixloop.errors import InputError
from fixloop.firmware.changes import Change, choices
from fixloop.firmware.job import Job, theta_parts
from fixloop.firmware.replay import engine_for, recorded, run_until
from fixloop.firmware.trace import Trace, trace_table
from fixloop.formats.arrays import Floats
from fixloop.program.program import Place
from fixloop.settings import Settings

FACTORS = (2, 1 / 2, 4, 1 / 4, 10, 1 / 10)
_MOST_DIGITS = 8
_NEAR_CODES = (0, -1, 1, -2, 2, -3, 3)
# The standard names of what η scales in a parameter, the most direct first.
_SCALED = ("raw_{}_update", "{}_update", "{}")


def constant_changes(job: Job, trace: Trace, step: int) -> list[Change]:
    """`step` is the first at which the trace differs."""
    return [*_rate_changes(job, trace, step), *_option_changes(job)]


def other_values(settings: type[Settings], given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each key with each other value that is worth trying for it."""
    for key, old in given.items():
        values = _multiples(old) if isinstance(old, float) else choices(settings, key)
        yield from ((key, new) for new in values if new != old)


def _rate_changes(job: Job, trace: Trace, step: int) -> Iterator[Change]:
    """Rates that the rate format cannot tell apart come once, as the roundest of them."""
    loop, seen = job.loop, {job.loop.rate}
    factors = (*FACTORS, loop.batch, 1 / loop.batch)
    rates = [trace.learning_rate] if trace.learning_rate else []
    rates += (_rounded(loop.learning_rate * factor, 15) for factor in factors)
    if implied := _implied_rate(job, trace, step):
        rates += _near(implied, job)
    for rate in rates:
        change = Change.of(
            f"the learning rate is {rate}, not {loop.learning_rate}", learning_rate=rate
        )
        with suppress(InputError):  # the rate format cannot hold it
            if (cast := change.apply(job).loop.rate) not in seen:
                seen.add(cast)
                yield change


def _near(rate: float, job: Job) -> Iterator[float]:
    """Rounded updates only roughly imply a rate, so take the round numbers and codes around it."""
    for digits in range(1, _MOST_DIGITS + 1):
        unit = 10.0 ** (np.floor(np.log10(rate)) - digits + 1)
        yield from (_rounded(rate + offset * unit, digits) for offset in (0, -1, 1))
    for node in job.loop.program.marks.get("rate", ()):
        if lsb := job.loop.format_of(node).lsb:
            yield from ((round(rate / lsb) + offset) * lsb for offset in _NEAR_CODES)


def _implied_rate(job: Job, trace: Trace, step: int) -> float | None:
    """The η under which the run's updates at `step` best fit the traced ones, by least squares."""
    learner, places = engine_for(job), list(job.loop.program.by_place)
    run_until(job, learner, step)
    before = learner.theta
    rows = recorded(job, learner, np.array([step]), places)
    if learner.stopped:
        return None
    values = {place: it[0] for place, it in zip(places, rows, strict=True)}
    for name in _SCALED:
        updates = _updates(job, values, learner.theta - before, name)
        if pairs := list(_updates_and_excesses(job, trace, step, values, updates)):
            update, excess = np.concatenate(pairs, axis=1)
            with np.errstate(all="ignore"):
                rate = job.loop.rate * (1 + (update @ excess) / (update @ update))
            return float(rate) if 1e-100 < rate < 1e100 else None
    return None


def _updates(
    job: Job, values: dict[Place, Floats], moved: Floats, name: str
) -> dict[Place, Floats]:
    """For each parameter's tensor of this name, the part of it that is proportional to η."""
    program, updates = job.loop.program, {}
    for node, (change, _) in zip(program.marks["theta"], theta_parts(job.loop, moved), strict=True):
        parameter, layer = (program.nodes[node].options[key] for key in ("name", "layer"))
        place = Place(name.format(parameter), layer)
        if place.name == parameter:
            # Its update has more bits than its change, and may be subtracted.
            update = values.get(Place(f"{parameter}_update", layer), change)
            updates[place] = (
                update * np.sign(update @ change) if update.size == change.size else change
            )
        elif place in values:
            updates[place] = values[place]
    return updates


def _updates_and_excesses(
    job: Job, trace: Trace, step: int, values: dict[Place, Floats], updates: dict[Place, Floats]
) -> Iterator[Floats]:
    """Two rows for each traced tensor: the run's update, and what the trace has on top of it."""
    table = trace_table(job.loop)
    for series in trace.series:
        place, rows = series.place, series.rows_within(step, step)
        if place in updates and rows.start < rows.stop:
            format = table[place].format
            traced = series.real_values(rows.start, format)
            # A saturated value says nothing about the rate.
            inside = (format.lowest < traced) & (traced < format.highest)
            yield np.stack([updates[place], traced - values[place]])[:, inside]


def _option_changes(job: Job) -> Iterator[Change]:
    """Those of the controller, and of every other setting that has options, as an optimizer has."""
    for name, setting in {"controller": job.loop.controller, **job.loop.variations}.items():
        given = setting.model_dump(exclude_none=True) if isinstance(setting, Settings) else {}
        for key, new in other_values(type(setting), given):
            description = f"the {name}'s {key} is {new}, not {given[key]}"
            yield Change.of(description, **{name: given | {key: new}})


def _multiples(value: float) -> list[float]:
    """Each also as someone would type it, since a default may follow η after its cast."""
    found = (_rounded(value * factor, digits) for factor in (1, *FACTORS) for digits in (3, 15))
    return [it for it in dict.fromkeys(found) if it != _rounded(value, 15)]


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
