"""The kinds of drift, and what they do to rows (DRIFT-1 to DRIFT-7)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveInt, model_validator

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.settings import Settings
from fixloop.studies.labels import shifted
from fixloop.studies.scaling import Scaling
from fixloop.studies.teacher import Teacher, TeacherLayers

_SHOCK_STEPS = 20
_AFFINE_KEYS = {"gain", "offset", "clip", "targets"}
_KEYS = {
    "step": _AFFINE_KEYS,
    "ramp": _AFFINE_KEYS | {"length"},
    "spike": _AFFINE_KEYS,
    "dead_input": {"inputs", "value", "targets"},
    "teacher": {"teacher"},
}


class Drift(Settings):
    kind: Literal["step", "ramp", "spike", "dead_input", "teacher"] = "step"
    step: NonNegativeInt = 0
    gain: float | tuple[float, ...] = 1.0
    offset: float | tuple[float, ...] = 0.0
    clip: tuple[float, float] | None = None
    length: PositiveInt = 100
    inputs: tuple[NonNegativeInt, ...] = ()
    value: float = 0.0
    targets: Literal["stay", "follow"] = "stay"
    teacher: TeacherLayers | None = None

    @model_validator(mode="after")
    def _check_keys_of_kind(self) -> Self:
        if strays := self.model_fields_set - _KEYS[self.kind] - {"kind", "step"}:
            raise InputError(f"{min(strays)} means nothing to a drift of kind {self.kind!r}")
        if self.kind == "dead_input" and not self.inputs:
            raise InputError("a dead_input needs `inputs`, the numbers of the inputs that die")
        if self.clip and self.clip[0] >= self.clip[1]:
            raise InputError(f"clip must be [low, high] with low < high, not {list(self.clip)}")
        return self

    @property
    def changes_targets(self) -> bool:
        return self.kind == "teacher" or self.targets == "follow"

    @property
    def settled_step(self) -> int:
        """The first step from which this drift treats every batch alike."""
        return self.step + {"ramp": self.length - 1, "spike": 1}.get(self.kind, 0)

    @property
    def shock(self) -> range:
        """The steps in which the error may jump before a controller has reacted (VERDICT-9)."""
        return range(self.step, self.step + (1 if self.kind == "spike" else _SHOCK_STEPS))

    def acts_at(self, step: int) -> bool:
        return step == self.step if self.kind == "spike" else step >= self.step

    def check_inputs(self, count: int) -> None:
        for key, value in (("gain", self.gain), ("offset", self.offset)):
            if isinstance(value, tuple) and len(value) != count:
                raise InputError(f"drift.{key} has {len(value)} values for {count} inputs")
        if self.inputs and max(self.inputs) >= count:
            raise InputError(
                f"drift.inputs names input {max(self.inputs)}, but they run from 0 to {count - 1}"
            )

    def as_dict(self) -> dict[str, Any]:
        keys = _KEYS[self.kind] | {"kind", "step"}
        return self.model_dump(mode="json", include=keys, exclude_none=True)

    def apply(self, x: Floats, steps: int | NDArray[np.int64]) -> Floats:
        """Drift the rows x. `steps` is their step, or a column with the step of each."""
        if self.kind == "dead_input":
            x = x.copy()
            x[:, self.inputs] = self.value
            return x
        gain, offset = np.asarray(self.gain), np.asarray(self.offset)
        if self.kind == "ramp":
            progress = (steps - self.step + 1) / self.length
            gain = np.where(progress < 1, 1 + progress * (gain - 1), gain)
            offset = np.where(progress < 1, progress * offset, offset)
        moved: Floats = gain * x
        moved += offset
        return moved.clip(*self.clip) if self.clip else moved


@dataclass(frozen=True)
class Samples:
    """Rows of inputs and targets, and the label noise that the targets hold."""

    x: Floats
    y: Floats
    noise: Floats | None = None
    readings: Floats | None = None
    """For a file: x before its scaling."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "Samples":
        noise, readings = (None if it is None else it[rows] for it in (self.noise, self.readings))
        return Samples(self.x[rows], self.y[rows], noise, readings)

    def going_round(self, first: int, count: int) -> "Samples":
        """So many rows from this one on, with the first row after the last."""
        first %= len(self)
        if first + count <= len(self):
            return self[first : first + count]
        rounds, rest = divmod(first + count, len(self))

        def taken(rows: Any) -> Any:
            parts = [] if rows is None else [rows[first:], *[rows] * (rounds - 1), rows[:rest]]
            return np.concatenate(parts) if parts else None

        return Samples(*map(taken, vars(self).values()))


@dataclass(frozen=True)
class Drifting:
    """All the drifts of a run. A drift of kind `teacher` has its teacher by now."""

    drifts: Sequence[Drift]
    teacher: Teacher | None = None
    scaling: Scaling | None = None
    """For a file: what is done to the readings once they have drifted."""

    def seen(self, samples: Samples, step: int, batch: int | None = None) -> Samples:
        """The rows as `step` sees them. With `batch`, each next batch is seen a step later.

        No drift may begin, and no spike end, after the first of those steps.
        """
        acting = [drift for drift in self.drifts if drift.acts_at(step)]
        if not acting:
            return samples
        steps = step + np.arange(len(samples))[:, None] // batch if batch else step
        x = source = samples.x if samples.readings is None else samples.readings
        teacher = self.teacher
        with np.errstate(over="ignore", invalid="ignore"):  # the engine refuses what is not finite
            for drift in acting:
                if drift.teacher and teacher:
                    teacher = teacher.given(drift.teacher)
                    continue
                x = drift.apply(x, steps)
                if drift.targets == "follow":
                    source = drift.apply(source, steps)
            if self.scaling:
                return Samples(self.scaling(x), samples.y, samples.noise, x)
            if teacher is None or not any(drift.changes_targets for drift in acting):
                return Samples(x, samples.y, samples.noise, samples.readings)
            y = teacher(source)
        if samples.noise is None or not teacher.classifies:
            return replace(samples, x=x, y=y if samples.noise is None else y + samples.noise)
        noisy = shifted(y, samples.y.argmax(axis=1) - (samples.y - samples.noise).argmax(axis=1))
        return replace(samples, x=x, y=noisy, noise=noisy - y)

    def lasting(self) -> "Drifting":
        drifts = [drift for drift in self.drifts if drift.kind != "spike"]
        return Drifting(drifts, self.teacher, self.scaling)

    def is_moving(self, step: int) -> bool:
        """Whether a ramp is under way."""
        ramps = (drift for drift in self.drifts if drift.kind == "ramp")
        return any(ramp.step <= step < ramp.settled_step for ramp in ramps)

    def turning_steps(self) -> set[int]:
        """The steps at which a drift begins or settles."""
        return {step for drift in self.drifts for step in (drift.step, drift.settled_step)}
