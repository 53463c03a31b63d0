"""Rails, which rescale parameters after the update (clauses RAIL-2 to RAIL-4)."""

import math
from typing import Any, ClassVar, Self

from pydantic import PositiveFloat

from fixloop.errors import InputError
from fixloop.learners.controllers.gain import GainNorm, column_sums, gain_of, row_sums
from fixloop.learners.controllers.law import ControllerSettings, Law, Start
from fixloop.learners.controllers.throttle import ThrottleSettings, throttle
from fixloop.learners.observation import Seen
from fixloop.program.calculating import calculate
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer


class GlobalRailSettings(ControllerSettings):
    headroom: ClassVar[float] = 1.5
    k_max: PositiveFloat | None = None
    gain_norm: GainNorm = "row_l1"

    def resolved(self, start: Start) -> Self:
        limit = self.k_max
        if limit is None:
            gain = calculate(gain_of, start.weights, self.gain_norm)
            limit = _usable("k_max", self.headroom * gain)
        return super().resolved(start).model_copy(update={"k_max": limit})


class LooseRailSettings(GlobalRailSettings, ThrottleSettings):
    headroom: ClassVar[float] = 4.0


class ProjectionSettings(ControllerSettings):
    kappa: PositiveFloat | list[PositiveFloat] | None = None

    def resolved(self, start: Start) -> Self:
        layer_count = len(start.weights)
        if self.kappa is None:
            sums = (calculate(_largest_sum, [weight]) for weight in start.weights)
            limits = [_usable("kappa", 1.5 * largest) for largest in sums]
        else:
            limits = self.kappa if isinstance(self.kappa, list) else [self.kappa] * layer_count
        if len(limits) != layer_count:
            raise InputError(f"controller: kappa has {len(limits)} values for {layer_count} layers")
        return self.model_copy(update={"kappa": limits})


def _largest_sum(t: Tracer, weights: list[Tensor]) -> Tensor:
    return t.larger(t.maximum(row_sums(t, weights[0])), t.maximum(column_sums(t, weights[0])))


def _usable(name: str, limit: float) -> float:
    if not 0 < limit < math.inf:
        raise InputError(
            f"controller: the starting weights make the default {name} {limit:g}; "
            f"give {name} explicitly"
        )
    return limit


def global_rail(t: Tracer, settings: Any, seen: Seen, scale_role: str) -> None:
    weights = [t.assigned(layer.parameters[0]) for layer in seen.layers]
    gain = gain_of(t, weights, settings.gain_norm)
    root = t.function("power", settings.k_max / gain, t.real(1) / len(seen.learning_layers))
    scale = _rounded_down(t, scale_role, t.select(gain > settings.k_max, root, 1))
    for parameter in seen.learning:
        t.assign(parameter, scale * t.assigned(parameter))


def projection(t: Tracer, settings: Any, seen: Seen, scale_role: str) -> None:
    limits = t.setting("controller.kappa", (1, len(seen.layers)))
    for weight in (it for it in seen.learning if it.name == "weight"):
        kappa = limits[:, weight.layer.layer]
        for line_sums in (row_sums, column_sums):
            sums = line_sums(t, t.assigned(weight))
            scale = _rounded_down(t, scale_role, t.select(sums > kappa, kappa / sums, 1))
            t.assign(weight, scale * t.assigned(weight))


def _rounded_down(t: Tracer, role: str, scale: Tensor) -> Tensor:
    return t.cast(role, scale, rounding="AP_TRN", counter=False, traced=False)


GLOBAL_STATIC_KAPPA_SCALE = Law(GlobalRailSettings, rail=global_rail, rail_clause="RAIL-2")
LOOSE_KAPPA_PLUS_THROTTLE = Law(LooseRailSettings, throttle, "THROTTLE-1", global_rail, "RAIL-3")
LEGACY_ROW_COL_PROJECTION = Law(ProjectionSettings, rail=projection, rail_clause="RAIL-4")
