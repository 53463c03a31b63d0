"""Algorithm 1, the dynamic global throttle (clause THROTTLE-1)."""

from typing import Any, Self

from pydantic import Field

from fixloop.compiler.jit import kernel
from fixloop.compiler.record import Floats
from fixloop.controllers.law import ControllerSettings, Decision, Law, Observation, Start
from fixloop.errors import InputError
from fixloop.formats.fixed import Format
from fixloop.formats.quantize import cast_number


class ThrottleSettings(ControllerSettings):
    beta: float | None = Field(None, ge=0)
    alpha_min: float = Field(0.01, ge=0, le=1)

    def check_rate(self, rate: Format) -> None:
        if self.alpha_min and not cast_number(self.alpha_min, rate)[0]:
            raise InputError(
                f"controller: alpha_min {self.alpha_min} rounds to zero in the rate format {rate}"
            )

    def resolved(self, start: Start) -> Self:
        beta = start.learning_rate if self.beta is None else self.beta
        return super().resolved(start).model_copy(update={"beta": beta})


@kernel
def throttle(settings: Any, state: Floats, observation: Observation, scales: Floats) -> Decision:
    alpha = 1 / (1 + settings.beta * observation.instability)
    return Decision(min(max(alpha, settings.alpha_min), 1.0), False)


DYNAMIC_GLOBAL_THROTTLE = Law(ThrottleSettings, throttle)
