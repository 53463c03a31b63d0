"""The settings of one run, as a study file gives them. docs/studies.md describes every key."""

from itertools import pairwise
from numbers import Integral
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fixloop.errors import InputError
from fixloop.learners.activations import RELU
from fixloop.learners.settings import LearnerSettings
from fixloop.models.scaling import InputScaling
from fixloop.readers.columns import MAX_VALUES
from fixloop.settings import Settings
from fixloop.studies.drift import Drift
from fixloop.studies.sections import DataSettings, Logging, Pretraining, Steps, listed
from fixloop.studies.teacher import Teacher, sizes_of

MAX_DRIFTS = 100
MAX_TEACHER_PARAMETERS = 2_000_000
_CLASSIFIER_HELD_OUT = 1024  # an accuracy near 90% is then known to about a point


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
    steps: Steps | None = None
    error_target: PositiveFloat = 0.1
    accuracy_target: Annotated[float, Field(gt=0, lt=1)] | None = None
    data: DataSettings = Field(default_factory=DataSettings, validate_default=True)
    pretraining: Pretraining = Field(default_factory=Pretraining, validate_default=True)
    drift: Annotated[tuple[Drift, ...], Field(max_length=MAX_DRIFTS), BeforeValidator(listed)] = ()
    log: Logging = Field(default_factory=Logging)

    @model_validator(mode="before")
    @classmethod
    def _spot_keys_under_a_header(cls, given: Any) -> Any:
        """In TOML, a key that follows a [header] belongs to it: an easy slip."""
        for name, section in SECTIONS.items():
            inner = given.get(name) if isinstance(given, dict) else None
            for key in inner if isinstance(inner, dict) else ():
                if key not in section.__pydantic_fields__ and key in (*cls.model_fields, "seeds"):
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
    def _keep_the_codes_of_a_filter(cls, data: DataSettings, info: ValidationInfo) -> DataSettings:
        """DRIFT-9: a filter's hardware neither removes a mean nor divides."""
        datapath = info.data.get("datapath")
        is_lms = (datapath.get("name") if isinstance(datapath, dict) else datapath) == "lms"
        if is_lms and data.file and data.taps > 1 and "scaling" not in data.model_fields_set:
            return data.model_copy(update={"scaling": "power_of_two"})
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
