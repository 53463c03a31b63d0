"""Algorithm 1, the dynamic global throttle (clause THROTTLE-1)."""

from typing import Any, Self

from pydantic import Field

from fixloop.errors import InputError
from fixloop.formats.fixed import Format
from fixloop.formats.quantize import cast_number
from fixloop.learners.controllers.law import ControllerSettings, Law, Start, clamped
from fixloop.learners.observation import Seen
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer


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


def throttle(t: Tracer, settings: Any, seen: Seen) -> Tensor:
    return clamped(t, 1 / (1 + settings.beta * seen.instability), settings.alpha_min)


DYNAMIC_GLOBAL_THROTTLE = Law(ThrottleSettings, throttle, "THROTTLE-1")
