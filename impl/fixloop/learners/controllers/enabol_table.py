"""ENABOL's table throttle, all in fixed point (clause FIRMWARE-4)."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic import Field

from fixloop.learners.controllers.law import ControllerSettings, Law
from fixloop.learners.network import Layer, Parameter
from fixloop.learners.observation import Seen
from fixloop.program.tensor import Operand, Tensor
from fixloop.program.tracing import Tracer

METRIC = "controller_metric_t"
_THIRTY_SECONDS = (32, 28, 24, 20, 16, 12, 8, 6, 4, 2, 1)
# As the firmware spells them, to six places.
_SQUARES = tuple(round((entry / 32) ** 2, 6) for entry in _THIRTY_SECONDS)


class TableSettings(ControllerSettings):
    sensor: Literal["proposed", "moved"] = "proposed"
    order: int = Field(0, ge=0, le=1)
    reset: Literal["batch_start", "never"] = "batch_start"
    chi: float = Field(1.5, gt=0)
    epsilon: float = Field(1e-12, gt=0)
    alpha_min: float = Field(0.0, ge=0, le=1)
    alpha_max: float = Field(1.0, ge=0, le=1)
    k_alpha: float = Field(0.1, ge=0, le=1)


def declare_metric(t: Tracer) -> None:
    t.role(METRIC, "gradient", doubled=True, integer_bits=8, network=True)


def table_throttle(t: Tracer, settings: Any, seen: Seen) -> Tensor:
    declare_metric(t)
    stored = t.state(METRIC, name="filtered_alpha", group="controller")
    if settings.reset == "batch_start" and seen.batch == 1:
        return t.constant(1)
    layers = [seen.layers[n] for n in seen.learning_layers]
    turned = _change(t, layers, lambda it: (it.gradient, it.previous_gradient))
    if settings.sensor == "moved":
        moved = _change(t, layers, lambda it: (it, it.previous))
    else:
        moved = _sum_of_squares(t, layers, lambda it: _metric(t, it.raw_update))
    turned = t.name("gradient_change", turned, pressed=False)
    moved = t.name("update_size", moved, pressed=False)
    right = _metric(t, _squared(t, settings.chi) * (moved + _squared(t, settings.epsilon)))
    scheduled = t.named("learning_rate")
    rate = t.setting("learning_rate") if scheduled is None else scheduled
    left = _metric(t, _squared(t, rate) * turned)
    passing = _metric(t, _constant(t, _SQUARES) * left) <= right
    floor = _constant(t, settings.alpha_min)
    if settings.sensor == "proposed":
        floor = t.larger(floor, _constant(t, 1 / 32))
    if settings.order == 1:
        return _filtered(t, settings, stored, _first_passing(t, passing, floor), floor)
    return _first_passing(t, passing, settings.alpha_min if settings.sensor == "moved" else floor)


def _metric(t: Tracer, value: Operand) -> Tensor:
    return t.cast(METRIC, value, traced=False)


def _constant(t: Tracer, value: Operand) -> Tensor:
    return t.cast(METRIC, value, traced=False, counter=False)


def _squared(t: Tracer, setting: Tensor) -> Tensor:
    return _constant(t, _constant(t, setting) ** 2)


def _sum_of_squares(
    t: Tracer, layers: Sequence[Layer], term: Callable[[Parameter], Tensor]
) -> Tensor:
    total = t.constant(0)
    for layer in reversed(layers):
        part = t.constant(0)
        for parameter in layer.parameters:
            part = t.sum(METRIC, term(parameter).T ** 2, start=part, traced=False)
        total = _metric(t, total + part)
    return total


def _change(
    t: Tracer, layers: Sequence[Layer], pair: Callable[[Parameter], tuple[Tensor, Tensor]]
) -> Tensor:
    def difference(parameter: Parameter) -> Tensor:
        now, before = pair(parameter)
        return _metric(t, _metric(t, now) - _metric(t, before))

    return t.select(t.step > 0, _sum_of_squares(t, layers, difference), 0)


def _first_passing(t: Tracer, passing: Tensor, otherwise: Tensor) -> Tensor:
    count = len(_THIRTY_SECONDS)
    first = count - t.maximum(t.select(passing, range(count, 0, -1), 0))
    picks = _constant(t, [entry / 32 for entry in _THIRTY_SECONDS])
    return t.select(first < count, t.lookup(picks, first), otherwise)


def _filtered(t: Tracer, settings: Any, stored: Tensor, pick: Tensor, floor: Tensor) -> Tensor:
    state, most = t.select(t.step > 0, stored, _constant(t, 1)), _constant(t, settings.alpha_max)
    new = _metric(t, state + _constant(t, settings.k_alpha) * (pick - state))
    return t.assign(stored, t.select(new < floor, floor, t.select(new > most, most, new)))


ENABOL_TABLE = Law(TableSettings, table_throttle, "FIRMWARE-4", assumes_gradient_step=True)
