"""The settings of a learner. `train` takes them as keywords, and a study as keys."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from fixloop.errors import InputError
from fixloop.learners.activations import RELU, Activation, parse_activation, parse_activations
from fixloop.learners.choice import Choice
from fixloop.learners.classification import CROSS_ENTROPY
from fixloop.learners.optimizers import SGD, Optimizer, parse_optimizer
from fixloop.learners.rounding import PLAIN, WeightRounding, parse_rounding
from fixloop.learners.schedules import CONSTANT, Schedule, parse_schedule
from fixloop.settings import Settings

NOTABLE_RATE_CHANGE = 0.05


def as_plain(setting: Any) -> Any:
    """As JSON holds it."""
    if isinstance(setting, tuple):
        return [as_plain(it) for it in setting]
    return dict(vars(setting)) if isinstance(setting, Choice) else setting


_PLAIN = PlainSerializer(as_plain)


class LearnerSettings(Settings):
    layers: Annotated[tuple[PositiveInt, ...], Field(min_length=2)]
    bias: bool = True
    loss: Literal["mse", "half_sse", "cross_entropy"] | None = None
    """None leaves it to the datapath."""
    learning_rate: PositiveFloat = 0.05
    batch: PositiveInt = 1
    precision: Any = "float"
    controller: Any = "none"
    datapath: Any = "default"
    activation: Annotated[
        Activation | tuple[Activation, ...], PlainValidator(parse_activations), _PLAIN
    ] = RELU
    output_activation: Annotated[Activation, PlainValidator(parse_activation), _PLAIN] | None = None
    optimizer: Annotated[Optimizer, PlainValidator(parse_optimizer), _PLAIN] = SGD
    frozen: tuple[NonNegativeInt, ...] = ()
    weight_rounding: Annotated[WeightRounding, PlainValidator(parse_rounding), _PLAIN] = PLAIN
    schedule: Annotated[Schedule, PlainValidator(parse_schedule), _PLAIN] = CONSTANT

    @field_validator("frozen")
    @classmethod
    def _in_order(cls, layers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(layers)))

    @model_validator(mode="after")
    def _check_against_layers(self) -> Self:
        count = len(self.layers) - 1
        if isinstance(self.activation, tuple) and len(self.activation) != count - 1:
            raise InputError(
                f"activation lists {len(self.activation)}, but the number of hidden layers is "
                f"{count - 1}; one for the last layer belongs in output_activation"
            )
        if self.frozen and self.frozen[-1] >= count:
            raise InputError(f"frozen: {self.frozen[-1]} is no layer; they are 0 to {count - 1}")
        if self.loss == CROSS_ENTROPY and self.layers[-1] < 2:
            raise InputError("cross_entropy needs an output for each class, and so at least two")
        if self.loss == CROSS_ENTROPY and self.output_activation:
            raise InputError("cross_entropy takes logits, so leave output_activation out")
        return self

    @property
    def learner_keys(self) -> dict[str, Any]:
        """These settings alone, of a class that has more."""
        own = vars(self)
        return {key: own[key] for key in _DEFAULTS}

    @property
    def activations(self) -> tuple[Activation | None, ...]:
        """One for each layer."""
        given, hidden = self.activation, len(self.layers) - 2
        return *(given if isinstance(given, tuple) else [given] * hidden), self.output_activation

    @property
    def variations(self) -> dict[str, Any]:
        """The settings that a datapath may lack, where they differ from the default."""
        own = vars(self)
        given = {key: own[key] for key in _OPTIONAL if own[key] is not _DEFAULTS[key]}
        if "activation" in given and all(it == RELU for it in self.activations[:-1]):
            del given["activation"]
        return {key: it for key, it in given.items() if it != _DEFAULTS[key]}


_DEFAULTS = {key: field.default for key, field in LearnerSettings.model_fields.items()}
# Every datapath has the keys up to `datapath`. Any later one it must use, or else refuse.
_OPTIONAL = tuple(_DEFAULTS)[tuple(_DEFAULTS).index("datapath") + 1 :]
