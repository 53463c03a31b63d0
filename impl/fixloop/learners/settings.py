"""The settings of a learner. `train` takes them as keywords, and a study as keys."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from fixloop.settings import Settings

NOTABLE_RATE_CHANGE = 0.05


class LearnerSettings(Settings):
    layers: Annotated[tuple[PositiveInt, ...], Field(min_length=2)]
    bias: bool = True
    loss: Literal["mse", "half_sse"] | None = None
    """None leaves it to the datapath."""
    learning_rate: PositiveFloat = 0.05
    batch: PositiveInt = 1
    precision: Any = "float"
    controller: Any = "none"
    datapath: Any = "default"

    @property
    def learner_keys(self) -> dict[str, Any]:
        """These settings alone, of a class that has more."""
        return {key: getattr(self, key) for key in LearnerSettings.model_fields}
