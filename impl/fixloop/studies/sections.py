"""The tables [data], [pretraining] and [log] of a study file."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    StrictBool,
    StrictInt,
    StrictStr,
    model_validator,
)

from fixloop.errors import InputError
from fixloop.learners.activations import Activation, parse_activation
from fixloop.learners.settings import as_plain
from fixloop.readers.columns import MAX_ROWS
from fixloop.settings import Settings
from fixloop.studies.labels import Label
from fixloop.studies.metrics import SQUARED_ERROR, WRONG_CLASSES, Metric
from fixloop.studies.teacher import TeacherLayers

MAX_STEPS = 1_000_000_000
_FILE_KEYS = {"targets_file", "inputs", "targets", "missing", "decimal", "scaling", "target_delay"}
_GENERATED_KEYS = {
    "teacher",
    "teacher_layers",
    "teacher_activation",
    "range",
    "noise",
    "float32",
    "order",
}


def listed(given: Any) -> Any:
    """One value stands for a list of one."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return given if isinstance(given, list | tuple) else [given]


def _classes(given: Any) -> Any:
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if not isinstance(given, bool | list | tuple):
        raise InputError(f"expected true or a list of labels, not {given!r:.60}")
    return given


def at_most(limit: int, things: str) -> AfterValidator:
    def check(count: int) -> int:
        if count > limit:
            raise InputError(f"{count:,} is over the limit of {limit:,}; use fewer {things}")
        return count

    return AfterValidator(check)


_Columns = Annotated[tuple[StrictStr | StrictInt, ...], BeforeValidator(listed)]
_Rows = Annotated[int, Field(ge=1), at_most(MAX_ROWS, "rows")]
Steps = Annotated[int, Field(ge=1), at_most(MAX_STEPS, "steps")]


class DataSettings(Settings):
    rows: _Rows | None = None
    held_out: Annotated[int, Field(ge=2), at_most(MAX_ROWS, "rows")] = 256
    seed: NonNegativeInt | None = None
    taps: Annotated[int, Field(ge=1), at_most(MAX_ROWS, "taps")] = 1
    classes: Annotated[
        StrictBool | tuple[StrictStr | StrictInt | float, ...], BeforeValidator(_classes)
    ] = False
    # Generated data
    teacher: TeacherLayers | None = None
    teacher_layers: Annotated[tuple[PositiveInt, ...], Field(min_length=2)] | None = None
    teacher_activation: (
        Annotated[Activation, PlainValidator(parse_activation), PlainSerializer(as_plain)] | None
    ) = None
    range: tuple[float, float] = (0.0, 1.0)
    noise: NonNegativeFloat = 0.0
    float32: bool = False
    order: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None
    # Data from a file
    file: str | None = None
    targets_file: str | None = None
    inputs: _Columns = ()
    targets: _Columns = ()
    missing: Annotated[tuple[StrictStr | float, ...], BeforeValidator(listed)] = ()
    decimal: Literal[".", ","] | None = None
    scaling: Literal["standard", "minmax", "power_of_two", "none"] = "standard"
    target_delay: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_keys_of_source(self) -> Self:
        if strays := self.model_fields_set & self._unused_keys:
            source = "with" if self.file else "without"
            raise InputError(f"{min(strays)} means nothing {source} a `file`")
        if self.teacher and self.teacher_layers:
            raise InputError("give teacher or teacher_layers, not both")
        if not 0 < self.range[1] - self.range[0] < 1e300:
            raise InputError(f"range must be [low, high] with low < high, not {list(self.range)}")
        if self.order and max(self.order) >= self.generated_rows:
            raise InputError(f"order names row {max(self.order)} of only {self.generated_rows}")
        if self.classes and self.noise >= 1:
            raise InputError(
                f"noise is the share of labels that are wrong, so under 1, not {self.noise:g}"
            )
        if len(set(map(str, self.labels))) < len(self.labels):
            raise InputError("classes holds a label twice")
        return self

    @property
    def metric(self) -> Metric:
        return WRONG_CLASSES if self.classes else SQUARED_ERROR

    @property
    def labels(self) -> tuple[Label, ...]:
        """The label of each output, if the study lists them."""
        return self.classes if isinstance(self.classes, tuple) else ()

    @property
    def generated_rows(self) -> int:
        return self.rows or 1000

    @property
    def _unused_keys(self) -> set[str]:
        return _GENERATED_KEYS if self.file else _FILE_KEYS

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=self._unused_keys, exclude_none=True)


class Pretraining(Settings):
    rows: Annotated[int, Field(ge=0), at_most(MAX_ROWS, "rows")] = 1000
    steps: Annotated[int, Field(ge=0), at_most(MAX_STEPS, "steps")] = 2000
    batch: PositiveInt = 32
    learning_rate: PositiveFloat | None = None

    @property
    def is_asked_for(self) -> bool:
        """`rows` alone does not ask: it also says where the stream of a file begins."""
        return self.steps > 0 and bool(self.model_fields_set - {"rows"})

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if self.is_asked_for and not self.rows:
            raise InputError("rows is 0, which leaves nothing to pre-train on; set steps = 0")
        return self


class Logging(Settings):
    level: Literal["full", "basic"] = "full"
    every: Steps | None = None
    hessian_every: Annotated[int, Field(ge=0), at_most(MAX_STEPS, "steps")] = 0
