"""The settings of one run, as a study file gives them. docs/studies.md describes every key."""

from itertools import pairwise
from numbers import Integral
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
    ValidationInfo,
    field_validator,
    model_validator,
)

from fixloop.errors import InputError
from fixloop.learners.activations import RELU, Activation, parse_activation
from fixloop.learners.settings import LearnerSettings, as_plain
from fixloop.models.scaling import InputScaling
from fixloop.readers.columns import MAX_ROWS, MAX_VALUES
from fixloop.settings import Settings
from fixloop.studies.drift import Drift
from fixloop.studies.labels import Label
from fixloop.studies.metrics import SQUARED_ERROR, WRONG_CLASSES, Metric
from fixloop.studies.teacher import Teacher, TeacherLayers, sizes_of

MAX_STEPS = 1_000_000_000
MAX_DRIFTS = 100
MAX_TEACHER_PARAMETERS = 2_000_000
_CLASSIFIER_HELD_OUT = 1024  # an accuracy near 90% is then known to about a point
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


def _listed(given: Any) -> Any:
    """One value stands for a list of one."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return given if isinstance(given, list | tuple) else [given]


def _batch(given: Any) -> Any:
    if isinstance(given, str) and given == "full":
        return None
    if isinstance(given, bool) or not isinstance(given, Integral):
        raise InputError(f'expected a whole number or "full", not {given!r:.60}')
    return given


def _theta(given: Any) -> Any:
    if isinstance(given, str) and given not in ("random", "teacher"):
        raise InputError(f'expected "random", "teacher" or a list of numbers, not {given!r:.60}')
    return given.tolist() if isinstance(given, np.ndarray) else given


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


_Columns = Annotated[tuple[StrictStr | StrictInt, ...], BeforeValidator(_listed)]
_Rows = Annotated[int, Field(ge=1), at_most(MAX_ROWS, "rows")]
_Steps = Annotated[int, Field(ge=1), at_most(MAX_STEPS, "steps")]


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
    missing: Annotated[tuple[StrictStr | float, ...], BeforeValidator(_listed)] = ()
    decimal: Literal[".", ","] | None = None
    scaling: Literal["standard", "minmax", "none"] = "standard"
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
    every: _Steps | None = None
    hessian_every: Annotated[int, Field(ge=0), at_most(MAX_STEPS, "steps")] = 0


_SINGLE_KEYS = (
    "controller",
    "datapath",
    "optimizer",
    "weight_rounding",
    "schedule",
    "precision",
    "learning_rate",
    "batch",
    "steps",
    "loss",
    "bias",
    "error_target",
    "accuracy_target",
)


def _has_model(info: ValidationInfo) -> bool:
    """Whether the recipe that is being read gives θ as numbers."""
    return isinstance(info.data.get("theta"), tuple)


class Recipe(LearnerSettings):
    model: None = None
    """A study puts the model's own settings in its place, before it makes a recipe."""
    input_scaling: InputScaling | None = None
    theta: Annotated[tuple[float, ...] | str, BeforeValidator(_theta)] = "random"
    batch: Annotated[PositiveInt | None, BeforeValidator(_batch)] = 32  # type: ignore[assignment]
    """None stands for all rows."""
    steps: _Steps | None = None
    error_target: PositiveFloat = 0.1
    accuracy_target: Annotated[float, Field(gt=0, lt=1)] | None = None
    data: DataSettings = Field(default_factory=DataSettings, validate_default=True)
    pretraining: Pretraining = Field(default_factory=Pretraining, validate_default=True)
    drift: Annotated[tuple[Drift, ...], Field(max_length=MAX_DRIFTS), BeforeValidator(_listed)] = ()
    log: Logging = Field(default_factory=Logging)

    @model_validator(mode="before")
    @classmethod
    def _spot_keys_under_a_header(cls, given: Any) -> Any:
        """In TOML, a key that follows a [header] belongs to it: an easy slip."""
        for name, section in SECTIONS.items():
            inner = given.get(name) if isinstance(given, dict) else None
            for key in inner if isinstance(inner, dict) else ():
                if key in (*cls.model_fields, "seeds") and key not in section.model_fields:
                    raise InputError(f"{key} is under [{name}]; move it above the first [header]")
        return given

    @model_validator(mode="before")
    @classmethod
    def _spot_lists_outside_the_sweep(cls, given: Any) -> Any:
        for key in _SINGLE_KEYS if isinstance(given, dict) else ():
            if isinstance(given.get(key), list | tuple):
                raise InputError(f"{key} takes one value; a list of values belongs under [sweep]")
        return given

    @field_validator("data")
    @classmethod
    def _keep_the_units_of_a_given_model(
        cls, data: DataSettings, info: ValidationInfo
    ) -> DataSettings:
        scaled = info.data.get("input_scaling")
        if data.file and (_has_model(info) or scaled) and "scaling" not in data.model_fields_set:
            return data.model_copy(update={"scaling": "none"})
        if data.file and scaled and data.scaling != "none":
            raise InputError("scaling: the model, or input_scaling, already scales the inputs")
        return data

    @field_validator("data")
    @classmethod
    def _suit_a_classifier(cls, data: DataSettings, info: ValidationInfo) -> DataSettings:
        if not (data.classes or info.data.get("loss") == "cross_entropy"):
            return data
        keys = {key: getattr(data, key) for key in data.model_fields_set}
        return DataSettings.parse(
            {"held_out": _CLASSIFIER_HELD_OUT} | keys | {"classes": data.classes or True}
        )

    @field_validator("pretraining")
    @classmethod
    def _leave_out_needless_pretraining(
        cls, given: Pretraining, info: ValidationInfo
    ) -> Pretraining:
        """DRIFT-8."""
        if given.is_asked_for or (given.steps and given.rows and not _has_model(info)):
            return given
        data = info.data.get("data")
        unused = data and data.file and data.scaling == "none"
        rows = 0 if unused and "rows" not in given.model_fields_set else given.rows
        return given.model_copy(update={"steps": 0, "rows": rows})

    @property
    def blank_teacher(self) -> Teacher:
        """The kind of network that makes the targets, with no weights yet."""
        hidden = self.data.teacher_activation or self.activation or RELU
        listed = hidden if isinstance(hidden, tuple) else (hidden,)
        return Teacher((), bool(self.data.classes), listed, self.output_activation)

    @property
    def teacher_sizes(self) -> tuple[int, ...]:
        given = self.data.teacher
        return sizes_of(given) if given else self.data.teacher_layers or self.layers

    @model_validator(mode="after")
    def _check_input_scaling(self) -> Self:
        if self.input_scaling:
            self.input_scaling.check_inputs(self.layers[0])
        return self

    @model_validator(mode="after")
    def _check_classes_and_taps(self) -> Self:
        data, (inputs, *_, outputs) = self.data, self.layers
        if self.accuracy_target and not data.classes:
            raise InputError('accuracy_target needs a classifier: set loss = "cross_entropy"')
        if data.classes and outputs != max(len(data.labels) or outputs, 2):
            count = len(data.labels) or "two or more"
            raise InputError(
                f"layers ends with {outputs}, but needs an output for each of the {count} classes"
            )
        if inputs % data.taps:
            raise InputError(
                f"layers must begin with a multiple of data.taps, which is {data.taps}"
            )
        return self

    @model_validator(mode="after")
    def _check_drifts(self) -> Self:
        for drift in self.drift:
            drift.check_inputs(self.layers[0])
            if self.data.file and drift.changes_targets:
                raise InputError("drift: the targets of a file have no teacher to change or follow")
            if drift.teacher:
                self._check_ends("drift.teacher", sizes_of(drift.teacher))
        return self

    @model_validator(mode="after")
    def _check_teacher(self) -> Self:
        sizes = self.teacher_sizes
        if self.theta == "teacher" and (self.data.file or sizes != self.layers):
            raise InputError('theta = "teacher" needs a teacher with the same `layers`')
        if self.data.file:
            return self
        self._check_ends("the teacher", sizes)
        values = (self.data.generated_rows + self.data.held_out) * max(sizes)
        if values > MAX_VALUES:
            raise InputError(
                f"data: rows × the teacher's widest layer is {values:,}, over the limit of "
                f"{MAX_VALUES:,}; use fewer rows or narrower layers"
            )
        if sum(inputs * outputs for inputs, outputs in pairwise(sizes)) > MAX_TEACHER_PARAMETERS:
            raise InputError(
                f"layers: over the limit of {MAX_TEACHER_PARAMETERS:,} parameters; "
                "use narrower layers"
            )
        return self

    def _check_ends(self, what: str, sizes: tuple[int, ...]) -> None:
        if (sizes[0], sizes[-1]) != (self.layers[0], self.layers[-1]):
            raise InputError(
                f"{what} maps {sizes[0]} inputs to {sizes[-1]} outputs, "
                f"but layers is {list(self.layers)}"
            )


SECTIONS: dict[str, type[Settings]] = {
    "data": DataSettings,
    "pretraining": Pretraining,
    "drift": Drift,
    "log": Logging,
}
