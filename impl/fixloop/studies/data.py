"""The rows of a run before any drift: drawn from a teacher, or read from a file and scaled."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.models.scaling import InputScaling
from fixloop.readers.columns import check_size
from fixloop.storage.digests import digest
from fixloop.studies.data_files import FileRows
from fixloop.studies.drift import Samples
from fixloop.studies.labels import Label, labelled, shifted
from fixloop.studies.recipe import Recipe
from fixloop.studies.scaling import Scaling
from fixloop.studies.sections import DataSettings
from fixloop.studies.teacher import Teacher

_LEAST_ONLINE_ROWS = 2  # one row has no variance
_SHARED_RESULTS = 1024
_SMALL_VALUES = 200_000
_SMALL_KEPT = 64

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
    held_out: Samples | None
    """A file has none: each of its rows is scored before it is learnt."""
    before: Samples
    """Where the error before the drift is measured."""
    teacher: Teacher | None = None
    input_scaling: Scaling | None = None
    target_scaling: Scaling | None = None
    classes: tuple[Label, ...] = ()
    """The label of each output, for a classifier on a file."""
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def scaling(self) -> dict[str, list[float]] | None:
        """For a file: each column's offset and divisor, which firmware must apply too."""
        if not (self.input_scaling and self.target_scaling):
            return None
        sides = {"input": self.input_scaling, "target": self.target_scaling}
        return {
            f"{side}_{name}": values.tolist()
            for side, scaling in sides.items()
            for name, values in vars(scaling).items()
        }

    def shared(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """Make something once for all the runs on these data."""
        found: Result | None = self._shared.get(key)
        if found is None:
            if len(self._shared) >= _SHARED_RESULTS:
                self._shared.clear()
            found = self._shared[key] = make()
        return found


@lru_cache(maxsize=4)
def from_file(
    rows: FileRows,
    settings: DataSettings,
    pretraining_rows: int,
    outputs: int,
    given: InputScaling | None,
) -> Data:
    """The first rows pre-train and set the scaling. All the rest are the stream."""
    samples = rows.samples[: settings.rows]
    _check_rows(max(len(samples) - settings.target_delay, 0), settings, pretraining_rows)
    _check_targets(samples, settings)
    y, classes = _targets(samples.y, rows, settings, outputs)
    targets = Scaling.fitted("none" if settings.classes else settings.scaling, y, pretraining_rows)
    inputs = Scaling.fitted(settings.scaling, samples.x, pretraining_rows).repeated(settings.taps)
    if given:
        inputs = Scaling(np.array(given.offset), np.array(given.divisor))
    x = delay_lines(samples.x, settings.taps, inputs.offset[:: settings.taps])[
        settings.target_delay :
    ]
    scaled = Samples(inputs(x), targets(y[: len(x)]), readings=x)
    first, stream = scaled[:pretraining_rows], scaled[pretraining_rows:]
    before = first if pretraining_rows else stream[: math.ceil(len(stream) / 4)]
    return Data(scaled, stream, first, None, before, None, inputs, targets, classes)


def _targets(
    y: Floats, rows: FileRows, settings: DataSettings, outputs: int
) -> tuple[Floats, tuple[Label, ...]]:
    """Also refuses rows that their taps and classes would make too many values of."""
    try:
        check_size(len(y), rows.samples.x.shape[1] * settings.taps + outputs)
        if not settings.classes:
            return y, ()
        return labelled(y, rows.labels, settings.labels, outputs)
    except InputError as error:
        raise InputError(f"{settings.targets_file or settings.file}: {error}") from None


def delay_lines(x: Floats, taps: int, at_rest: Floats | float = 0.0) -> Floats:
    """Each column as its last `taps` values, newest first (DRIFT-9)."""
    if taps == 1:
        return x
    padded = np.vstack([np.broadcast_to(at_rest, (taps - 1, x.shape[1])), x])
    return np.array(sliding_window_view(padded, taps, axis=0)[:, :, ::-1]).reshape(len(x), -1)


def _check_rows(count: int, settings: DataSettings, pretraining_rows: int) -> None:
    if count - pretraining_rows < _LEAST_ONLINE_ROWS:
        remedy = f" after {pretraining_rows:,} for pre-training; lower pretraining.rows"
        raise InputError(
            f"{settings.file}: has {count:,} full rows, too few to learn online"
            + (remedy if pretraining_rows else "")
        )


def _check_targets(samples: Samples, settings: DataSettings) -> None:
    """Compares values, since a name, a number and a copy can all stand for one column."""
    inputs = {digest(column): place for place, column in enumerate(samples.x.T)}
    for place, column in enumerate(samples.y.T):
        if (twin := inputs.get(digest(column))) is not None and np.ptp(column):
            raise InputError(
                f"{settings.file}: the target {_column(settings.targets, samples.y, place)} is "
                f"also the input {_column(settings.inputs, samples.x, twin)}, so the network would "
                "be handed its answer; take it out of data.inputs"
            )


def _column(names: tuple[str | int, ...], values: Floats, place: int) -> str:
    """One name may stand for a whole matrix."""
    return repr(names[place]) if len(names) == values.shape[1] else f"in column {place}"


def generated(recipe: Recipe, seed: int) -> Data:
    recent = _recent_small if _is_small(recipe) else _recent_large
    return recent(*_description(recipe), seed)


def seeds_in_memory(recipes: Sequence[Recipe]) -> int:
    """For how many seeds at once all these recipes' data are kept, with room to spare."""
    drawn = [recipe for recipe in recipes if not recipe.data.file]
    if not all(map(_is_small, drawn)):
        return 1
    return max(_SMALL_KEPT // (4 * len(set(map(_description, drawn))) or 1), 1)


def _description(recipe: Recipe) -> tuple[DataSettings, Teacher, tuple[int, ...], bool, int]:
    blank, sizes = recipe.blank_teacher, recipe.teacher_sizes
    return recipe.data, blank, sizes, recipe.bias, recipe.pretraining.rows


def _is_small(recipe: Recipe) -> bool:
    settings, sizes = recipe.data, recipe.teacher_sizes
    return (settings.generated_rows + settings.held_out) * (sizes[0] + sizes[-1]) <= _SMALL_VALUES


def _generate(
    settings: DataSettings,
    blank: Teacher,
    sizes: tuple[int, ...],
    bias: bool,
    pretraining_rows: int,
    seed: int,
) -> Data:
    if settings.teacher:
        teacher = blank.given(settings.teacher)
    else:
        teacher = blank.random(sizes, bias, settings.range, generator(seed, Stream.TEACHER))
    held_out_draws = generator(seed, Stream.HELD_OUT)
    shape = (settings.generated_rows, sizes[0] // settings.taps)
    x = delay_lines(generator(seed, Stream.INPUTS).uniform(*settings.range, shape), settings.taps)
    unseen_x = held_out_draws.uniform(*settings.range, (settings.held_out, sizes[0]))
    unseen_y = teacher(unseen_x)
    spread = settings.noise * (np.ones(1) if settings.classes else unseen_y.std(axis=0))
    rows = _labelled(settings, x, teacher(x), spread, generator(seed, Stream.NOISE))
    # Held-out targets are free of noise: the verdict is on what was learnt, not on the noise.
    held_out = _labelled(settings, unseen_x, unseen_y, 0 * spread, held_out_draws)
    stream = rows[list(settings.order)] if settings.order else rows
    return Data(rows, stream, rows[:pretraining_rows], held_out, held_out, teacher)


_recent_small = lru_cache(maxsize=_SMALL_KEPT)(_generate)
_recent_large = lru_cache(maxsize=2)(_generate)


def _labelled(
    settings: DataSettings, x: Floats, y: Floats, spread: Floats, draws: np.random.Generator
) -> Samples:
    noise = _noise(settings, y, spread, draws) if spread.any() else None
    y = y if noise is None else y + noise
    if settings.float32:
        x, y = (values.astype(np.float32).astype(np.float64) for values in (x, y))
    return Samples(x, y, noise)


def _noise(settings: DataSettings, y: Floats, spread: Floats, draws: np.random.Generator) -> Floats:
    if not settings.classes:
        return draws.standard_normal(y.shape) * spread
    is_wrong = draws.random(len(y)) < settings.noise
    return shifted(y, is_wrong * draws.integers(1, y.shape[1], len(y))) - y
