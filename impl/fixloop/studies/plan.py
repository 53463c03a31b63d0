"""Everything that one run needs, as plain arrays: what the runner, a diff or an export replays."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixloop.engine.eigenvalues import extreme_eigenvalues
from fixloop.engine.hessian import check_hessian, hessian
from fixloop.engine.inputs import as_theta
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.studies import data as sources
from fixloop.studies.data import Data, Stream, generator
from fixloop.studies.data_files import FileRows
from fixloop.studies.datapaths import as_data
from fixloop.studies.drift import Drift, Drifting, Samples
from fixloop.studies.labels import unordered
from fixloop.studies.loops import loop_of
from fixloop.studies.metrics import Metric
from fixloop.studies.model_fit import Fit, fit_of
from fixloop.studies.pretraining import Tick, pretrained_theta, pretraining_key
from fixloop.studies.recipe import Recipe
from fixloop.studies.scoring import Chunk, window_edges

DEFAULT_STEPS = 1000
DEFAULT_LOG_ROWS = 10_000
_TUNING = {key: Recipe.model_fields[key].default for key in ("learning_rate", "controller")}
_CURVATURE_PARAMETERS = 512
_CURVATURE_ROWS = 1000
_SAME_UNDER_ANY_LOOP = (
    "probe",
    "variance",
    "target",
    "window_edges",
    "onset",
    "end_step",
    "log_every",
    "metric",
)
_MODELS_MARGIN = 1.25
_LOOSEST_TARGET = 0.5
_CHUNK_STEPS = 16_384
_CHUNK_VALUES = 1 << 21


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    seed: int
    recipe: Recipe
    loop: Loop
    steps: int
    data: Data
    drifting: Drifting
    file: FileRows | None

    @staticmethod
    def build(name: str, seed: int, recipe: Recipe, file: FileRows | None) -> "Plan":
        data_seed = seed if recipe.data.seed is None else recipe.data.seed
        loop, steps = outline(recipe, file)
        data = _data(recipe, file, data_seed)
        drifts = [_taught(it, recipe, data_seed, at) for at, it in enumerate(recipe.drift)]
        drifting = Drifting(drifts, data.teacher, data.input_scaling)
        return Plan(name, seed, recipe, loop.with_seed(seed), steps, data, drifting, file)

    @cached_property
    def theta(self) -> Floats:
        """The pre-trained θ, before its starting cast."""
        return self.pretrain(None)

    def pretrain(self, tick: Tick) -> Floats:
        return pretrained_theta(self.recipe, self.loop, self.data, self.seed, tick)

    @cached_property
    def drift_steps(self) -> tuple[int, ...]:
        return tuple(sorted({drift.step for drift in self.recipe.drift}))

    @cached_property
    def onset(self) -> int:
        return min(self.drift_steps, default=0)

    @cached_property
    def log_every(self) -> int:
        return self.recipe.log.every or default_log_every(self.steps)

    @cached_property
    def end_step(self) -> int:
        """Where the end begins: the last quarter of the steps since the last drift (VERDICT-9)."""
        last = max((it.step + (it.kind == "spike") for it in self.recipe.drift), default=0)
        return self.steps - max(math.ceil((self.steps - last) / 4), 1)

    @cached_property
    def window_edges(self) -> NDArray[np.int64]:
        shock_ends = (min(drift.shock.stop, self.steps) for drift in self.recipe.drift)
        marks = (*self.drift_steps, *shock_ends, self.end_step)
        return window_edges(self.steps, self.loop.batch, marks)

    @cached_property
    def probe(self) -> Samples:
        """The held-out rows, or the end's rows of a file, as the last step sees them (DRIFT-6)."""
        rows = self.data.held_out or self._rows_of(self.end_step, self.steps - self.end_step)
        return self.drifting.lasting().seen(rows, self.steps - 1)

    @cached_property
    def variance(self) -> float:
        """What errors are shares of (VERDICT-1)."""
        drifts = tuple(self.drifting.drifts)
        moved = drifts if any(drift.changes_targets for drift in drifts) else self.end_step
        return self.data.shared(("variance", moved, self.steps, self.loop.batch), self._variance)

    def _variance(self) -> float:
        baseline = self.metric.baseline
        variance = baseline(self.probe.y)
        if self.recipe.data.classes and not variance:
            raise InputError(
                "the rows that the run is judged on all have one class, so their accuracy shows "
                "nothing; shuffle a file that is sorted by class, or change data.rows"
            )
        if not (
            self.data.held_out or self.recipe.data.classes
        ):  # a file may end in an idle stretch
            targets = self._rows_of(0, self.steps).y
            quarters = sorted(map(baseline, np.array_split(targets, 4)))
            variance = max(variance, quarters[1]) or baseline(targets)
        if not 0 < variance < math.inf:
            raise InputError("the targets have no finite variance to judge an error against")
        return variance

    @cached_property
    def metric(self) -> Metric:
        return self.recipe.data.metric

    @cached_property
    def target(self) -> float:
        """The goal, as a share of `variance` (VERDICT-13)."""
        recipe = self.recipe
        if recipe.accuracy_target:
            return (1 - recipe.accuracy_target) / self.variance
        is_open = recipe.data.classes and "error_target" not in recipe.model_fields_set
        if is_open and (fit := self.model_fit):
            share = _MODELS_MARGIN * fit.error / self.variance
            return share if recipe.error_target <= share <= _LOOSEST_TARGET else recipe.error_target
        return recipe.error_target

    @property
    def model_fit(self) -> Fit | None:
        """How a user's trained model does on the first rows of their file."""
        return fit_of(self.recipe, self.loop, self.data)

    @property
    def curvature(self) -> float:
        """The greatest that the pre-trained θ meets on the drifted rows. NaN if it is not known."""
        loop = self.loop
        has_meaning = loop.is_relu_network and loop.has_known_hessian and loop.takes_gradient_steps
        if loop.parameter_count > _CURVATURE_PARAMETERS or not has_meaning:
            return math.nan
        start = pretraining_key(self.recipe, loop, self.seed)
        return self.data.shared((start, loop.loss, self.recipe.drift, self.steps), self._curvature)

    def tuned_loop(self, settings: Mapping[str, Any]) -> Loop:
        """Its loop with the learning rate and the controller of these settings."""
        tuning = {key: settings.get(key, default) for key, default in _TUNING.items()}
        loop = loop_of(self.recipe.learner_keys | {"batch": self.loop.batch} | tuning)
        return loop.with_seed(self.seed) if loop.is_random else loop

    def under(self, loop: Loop, theta: Floats) -> "Plan":
        """This run with other formats or tuning, from a θ that is pre-trained already."""
        other = replace(self, loop=loop.with_seed(self.seed) if loop.is_random else loop)
        # This fills the cached properties.
        vars(other).update(
            {name: getattr(self, name) for name in _SAME_UNDER_ANY_LOOP}, theta=theta
        )
        return other

    def seen(self, step: int, rows: Any) -> Samples:
        """These rows of the stream, as `step` would see them."""
        return self.drifting.seen(self.data.stream[rows], step)

    def chunks(
        self,
        first_step: int = 0,
        end: int | None = None,
        cuts: Iterable[int] = (),
        most_steps: int = _CHUNK_STEPS,
    ) -> Iterator[Chunk]:
        """The drifted data of steps `first_step` to `end` − 1. A new chunk begins at each cut.

        Replay one with `learner.advance(chunk.x, chunk.y, chunk.steps, first_row=0)`.
        """
        step, end = first_step, self.steps if end is None else min(end, self.steps)
        for cut in sorted({*cuts, *self.drifting.turning_steps(), end}):
            while step < min(cut, end):
                chunk = self._chunk(step, min(cut - step, most_steps, _CHUNK_STEPS))
                yield chunk
                step += chunk.steps

    def batches(
        self, first_step: int = 0, end: int | None = None
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """Each step's number, inputs and targets."""
        batch = self.loop.batch
        for chunk in self.chunks(first_step, end):
            for offset in range(chunk.steps):
                rows = Samples(chunk.x, chunk.y).going_round(offset * batch, batch)
                yield chunk.first_step + offset, rows.x, rows.y

    def as_dict(self) -> dict[str, Any]:
        """Plain JSON that reads back as a study of this one run."""
        recipe, loop, classes = self.recipe, self.loop, self.data.classes
        if not loop.datapath.is_built_in:
            loop = loop.replaced(datapath=as_data(loop))
        scaling = recipe.input_scaling if recipe.data.file else None
        return {
            **{key: it for key, it in loop.as_dict().items() if key != "seed"},
            **({"input_scaling": scaling.as_dict()} if scaling else {}),
            "seeds": [self.seed],
            "steps": self.steps,
            "theta": recipe.theta if isinstance(recipe.theta, str) else list(recipe.theta),
            "error_target": recipe.error_target if recipe.accuracy_target else self.target,
            **({"accuracy_target": recipe.accuracy_target} if recipe.accuracy_target else {}),
            "data": recipe.data.as_dict() | ({"classes": list(classes)} if classes else {}),
            "pretraining": recipe.pretraining.model_dump(exclude_none=True),
            "drift": [drift.as_dict() for drift in recipe.drift],
            "log": {**recipe.log.model_dump(), "every": self.log_every},
        }

    def _curvature(self) -> float:
        rows = self.drifting.lasting().seen(self.data.stream[-_CURVATURE_ROWS:], self.steps - 1)
        return float(
            extreme_eigenvalues(hessian(self.loop, self.theta, rows.x, rows.y)[None])[0, 1]
        )

    def _chunk(self, step: int, steps: int) -> Chunk:
        stream, batch = self.data.stream, self.loop.batch
        moving = self.drifting.is_moving(step)
        most_rows = max(batch, _CHUNK_VALUES // max(self.recipe.teacher_sizes))
        if moving or len(stream) > most_rows:
            steps = min(steps, most_rows // batch)
        rows = self._rows_of(step, steps, repeats=moving)
        seen = self.drifting.seen(rows, step, batch if moving else None)
        return Chunk(step, steps, seen.x, seen.y, seen.noise)

    def _rows_of(self, step: int, steps: int, repeats: bool = False) -> Samples:
        """The rows that these steps take, before any drift. Each comes once, unless `repeats`."""
        stream, batch = self.data.stream, self.loop.batch
        count = steps * batch if repeats else min(steps * batch, len(stream))
        return stream.going_round(step * batch, count)


def default_log_every(steps: int) -> int:
    """Odd, so that a swing between two values shows in the log."""
    least = math.ceil(steps / DEFAULT_LOG_ROWS)
    return least if least % 2 else least + 1


def outline(recipe: Recipe, file: FileRows | None) -> tuple[Loop, int]:
    """The run's Loop and its number of steps. This checks the settings, and draws no data."""
    rows = len(recipe.data.order or ()) or recipe.data.generated_rows
    if file:
        _check_columns(recipe, file)
        data = _data(recipe, file, 0)
        if file.labels and isinstance(recipe.theta, tuple) and not recipe.data.labels:
            raise unordered(data.classes)
        rows = len(data.stream)
    open_batch = "batch" not in recipe.model_fields_set and recipe.datapath != "default"
    loop = loop_of(recipe.learner_keys | {"batch": recipe.batch or rows}, or_batch_of_1=open_batch)
    steps = recipe.steps or (max(rows // loop.batch, 1) if file and recipe.batch else DEFAULT_STEPS)
    for drift in recipe.drift:
        if drift.step >= steps:
            raise InputError(f"drift.step is {drift.step}, but the run has only {steps} steps")
    _check_against_loop(recipe, loop)
    return loop, steps


def _check_against_loop(recipe: Recipe, loop: Loop) -> None:
    if loop.loss == "cross_entropy" and recipe.loss != loop.loss:
        raise InputError('the datapath is a classifier\'s; set loss = "cross_entropy"')
    if not isinstance(recipe.theta, str):
        as_theta(loop, recipe.theta)
    if recipe.log.hessian_every:
        check_hessian(loop, "log.hessian_every")
    _check_pretraining_size(recipe.layers, recipe.bias, recipe.pretraining.batch)


@lru_cache(maxsize=64)
def _check_pretraining_size(layers: tuple[int, ...], bias: bool, batch: int) -> None:
    loop_of({"layers": layers, "bias": bias, "batch": batch})


def _check_columns(recipe: Recipe, file: FileRows) -> None:
    (_, columns), (_, targets), taps = file.samples.x.shape, file.samples.y.shape, recipe.data.taps
    inputs, *_, outputs = recipe.layers
    if inputs != columns * taps:
        raise InputError(
            f"the network begins with {_counted(inputs, 'input')}, but data names "
            f"{_counted(columns, 'input column')}{f', with {taps} taps' * (taps > 1)}; "
            f"change data.inputs, or let layers begin with {columns * taps}"
        )
    if outputs != targets and not recipe.data.classes:
        remedy = f"change data.targets, or let layers end with {targets}"
        raise InputError(
            f"the network ends with {_counted(outputs, 'output')}, but data names "
            f"{_counted(targets, 'target column')}; {remedy}"
            + '; for a classifier, set loss = "cross_entropy"'
            * (targets == 1)
        )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _data(recipe: Recipe, file: FileRows | None, seed: int) -> Data:
    if file:
        return sources.from_file(
            file, recipe.data, recipe.pretraining.rows, recipe.layers[-1], recipe.input_scaling
        )
    return sources.generated(recipe, seed)


def _taught(drift: Drift, recipe: Recipe, seed: int, number: int) -> Drift:
    """A change of teacher that names no new one gets a random one."""
    if drift.kind != "teacher" or drift.teacher:
        return drift
    draws = generator(seed, Stream.NEW_TEACHER, number)
    teacher = recipe.blank_teacher.random(
        recipe.teacher_sizes, recipe.bias, recipe.data.range, draws
    )
    return drift.model_copy(update={"teacher": teacher.as_layers()})
