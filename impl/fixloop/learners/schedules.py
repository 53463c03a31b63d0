"""Learning rates that fall as a run goes on (clause OPTIMIZER-6)."""

from typing import Any

from pydantic import Field

from fixloop.learners.choice import COEFFICIENT, Choice, choose, coefficient, declare_coefficient
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer

_COUNT = "ap_uint<32>"


class Schedule(Choice):
    """A constant rate, and the base of the others."""

    @property
    def structure(self) -> dict[str, Any]:
        return {"name": self.name}

    def share(self, t: Tracer) -> Tensor | None:
        """What η is multiplied by in this step, if anything."""
        return None


class _Falling(Schedule):
    steps: int = Field(ge=1, lt=2**32)
    floor: float = Field(0.0, ge=0, le=1)

    def share(self, t: Tracer) -> Tensor:
        declare_coefficient(t)
        steps = t.cast(_COUNT, t.setting("schedule.steps"), counter=False)
        return t.larger(self.falling(t, steps), coefficient(t, t.setting("schedule.floor")))

    def falling(self, t: Tracer, steps: Tensor) -> Tensor:
        raise NotImplementedError


class Stepped(_Falling):
    factor: float = Field(0.5, gt=0, le=1)

    def falling(self, t: Tracer, steps: Tensor) -> Tensor:
        share = t.state(COEFFICIENT, name="rate_share", start=1)
        age = t.state(_COUNT, name="rate_age")
        due, lowered = age + 1 == steps, share * coefficient(t, t.setting("schedule.factor"))
        t.assign(age, t.select(due, 0, age + 1), counter=False)
        t.assign(share, t.select(due, coefficient(t, lowered), share))
        return share


class InverseTime(_Falling):
    def falling(self, t: Tracer, steps: Tensor) -> Tensor:
        return t.divide(COEFFICIENT, steps, steps + t.step, counter=False, traced=False)


class Ramp(_Falling):
    def falling(self, t: Tracer, steps: Tensor) -> Tensor:
        left = t.larger(steps - t.step, 0)
        return t.divide(COEFFICIENT, left, steps, counter=False, traced=False)


SCHEDULES: dict[str, type[Schedule]] = {
    "constant": Schedule,
    "step": Stepped,
    "inverse_time": InverseTime,
    "linear": Ramp,
}
CONSTANT = Schedule.model_construct(name="constant")


def parse_schedule(spec: Any) -> Schedule:
    return choose("schedule", SCHEDULES, spec)
