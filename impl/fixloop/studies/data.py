"""The rows of a run before any drift: drawn from a teacher, or read from a file and scaled."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from fixloop.compiler.record import Floats
from fixloop.errors import InputError
from fixloop.studies.data_files import FileRows
from fixloop.studies.drift import Samples
from fixloop.studies.recipe import DataSettings
from fixloop.studies.teacher import Teacher

_HELD_OUT_SPACING = 4  # of a file's last rows, every fourth is held out
_SHARED_RESULTS = 512
_SMALL_VALUES = 200_000

Result = TypeVar("Result")


class Stream(IntEnum):
    """Each use of a seed has its own random stream, so that no setting disturbs another's draws."""

    INPUTS = 0  # the same as numpy.random.default_rng(seed)
    TEACHER = 1
    NOISE = 2
    HELD_OUT = 3
    THETA = 4
    SHUFFLE = 5
    NEW_TEACHER = 6


def generator(seed: int, stream: Stream, *more: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, *more] if stream else seed)


@dataclass(frozen=True, eq=False)
class Data:
    source: Samples
    """All rows, in their own order."""
    stream: Samples
    """What the online steps take, in order, going round."""
    pretraining: Samples
    held_out: Samples
    before: Samples
    """Where the error before the drift is measured."""
    teacher: Teacher | None = None
    scaling: dict[str, list[float]] | None = None
    """For a file: each column's offset and divisor, which firmware must apply too."""
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def shared(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """Make something once for all the runs on these data."""
        found: Result | None = self._shared.get(key)
        if found is None:
            if len(self._shared) >= _SHARED_RESULTS:
                self._shared.clear()
            found = self._shared[key] = make()
        return found


@lru_cache(maxsize=4)
def from_file(rows: FileRows, settings: DataSettings, pretraining_rows: int) -> Data:
    """The first rows pre-train and set the scaling. The rest are the stream, less the held-out."""
    samples = rows.samples[: settings.rows]
    online = len(samples) - pretraining_rows
    if online < 2 * _HELD_OUT_SPACING:
        raise InputError(
            f"{settings.file}: has {len(samples):,} full rows, too few to learn online after "
            f"{pretraining_rows:,} for pre-training; lower pretraining.rows"
        )
    first = samples[:pretraining_rows]
    x_offset, x_divisor = _fitted_scaling(first.x, settings.scaling)
    y_offset, y_divisor = _fitted_scaling(first.y, settings.scaling)
    scaled = Samples((samples.x - x_offset) / x_divisor, (samples.y - y_offset) / y_divisor)
    scaling = {
        "input_offset": x_offset.tolist(),
        "input_divisor": x_divisor.tolist(),
        "target_offset": y_offset.tolist(),
        "target_divisor": y_divisor.tolist(),
    }
    held = np.zeros(len(samples), bool)
    count = min(settings.held_out, online // _HELD_OUT_SPACING)
    held[len(samples) - 1 - _HELD_OUT_SPACING * np.arange(count)] = True
    streamed = ~held
    streamed[:pretraining_rows] = False
    first = scaled[:pretraining_rows]
    return Data(scaled, scaled[streamed], first, scaled[held], first, scaling=scaling)


def _fitted_scaling(values: Floats, scaling: str) -> tuple[Floats, Floats]:
    """What to subtract from each column, and what to divide it by."""
    low, span = values.min(axis=0), np.ptp(values, axis=0)
    if scaling == "none":
        return np.zeros_like(low), np.ones_like(span)
    if scaling == "standard":
        # A constant column's computed deviation is rounding error, not always 0.
        low, span = values.mean(axis=0), np.where(span > 0, values.std(axis=0), 0)
    return low, np.where(span > 0, span, 1)


def generated(
    settings: DataSettings, sizes: tuple[int, ...], bias: bool, pretraining_rows: int, seed: int
) -> Data:
    values = (settings.generated_rows + settings.held_out) * (sizes[0] + sizes[-1])
    recent = _recent_small if values <= _SMALL_VALUES else _recent_large
    return recent(settings, sizes, bias, pretraining_rows, seed)


def _generate(
    settings: DataSettings, sizes: tuple[int, ...], bias: bool, pretraining_rows: int, seed: int
) -> Data:
    if settings.teacher:
        teacher = Teacher.of(settings.teacher)
    else:
        teacher = random_teacher(settings, sizes, bias, generator(seed, Stream.TEACHER))
    held_stream = generator(seed, Stream.HELD_OUT)
    shape = (settings.generated_rows, sizes[0])
    x = generator(seed, Stream.INPUTS).uniform(*settings.range, shape)
    held_x = held_stream.uniform(*settings.range, (settings.held_out, sizes[0]))
    held_y = teacher(held_x)
    spread = settings.noise * held_y.std(axis=0)
    rows = _labelled(settings, x, teacher(x), spread, generator(seed, Stream.NOISE))
    # Held-out targets are free of noise: the verdict is on what was learnt, not on the noise.
    held_out = _labelled(settings, held_x, held_y, 0 * spread, held_stream)
    stream = rows[list(settings.order)] if settings.order else rows
    return Data(rows, stream, rows[:pretraining_rows], held_out, held_out, teacher)


_recent_small = lru_cache(maxsize=64)(_generate)
_recent_large = lru_cache(maxsize=2)(_generate)


def random_teacher(
    settings: DataSettings, sizes: tuple[int, ...], bias: bool, draws: np.random.Generator
) -> Teacher:
    return Teacher.random(sizes, bias, sum(settings.range) / 2, draws)


def _labelled(
    settings: DataSettings, x: Floats, y: Floats, spread: Floats, draws: np.random.Generator
) -> Samples:
    noise = draws.standard_normal(y.shape) * spread if spread.any() else None
    y = y if noise is None else y + noise
    if settings.float32:
        x, y = (values.astype(np.float32).astype(np.float64) for values in (x, y))
    return Samples(x, y, noise)
