"""The table of controllers. A new one is a module of formulas and one line here."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fixloop_oracle import (
    clipping,
    curvature,
    enabol_table,
    gate,
    margin,
    rails,
    shift,
    streaming,
    throttle,
)
from fixloop_oracle.arithmetic import Refusal, Scalar, Vector
from fixloop_oracle.loop import Casts, Layer, Loop
from fixloop_oracle.observation import Decision, Observation, Settings


def no_defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    return {}


def full_step(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    return Decision(1.0)


class Law(NamedTuple):
    defaults: Callable[[Settings, Loop, Vector], Settings]  # names every setting of the law
    decide: Callable[[Settings, Sequence[Scalar], Observation], Decision]
    start: Callable[[Settings, Loop], list[Scalar]] | None = None
    rail: Callable[[Settings, Loop, list[Layer], list[Casts]], list[Layer]] | None = None
    counters: Callable[[Settings, Loop], list[str]] | None = None


def laws() -> dict[str, Law]:
    """Built on each call, so that it sees a function that was replaced."""
    return {
        "none": Law(no_defaults, full_step),
        "dynamic_global_throttle": Law(throttle.defaults, throttle.decide),
        "global_static_kappa_scale": Law(rails.static_defaults, full_step, rail=rails.global_scale),
        "loose_kappa_plus_throttle": Law(
            rails.loose_defaults, throttle.decide, rail=rails.global_scale
        ),
        "legacy_row_col_projection": Law(
            rails.projection_defaults, full_step, rail=rails.projection
        ),
        "clip_norm": Law(clipping.norm_defaults, clipping.by_norm),
        "clip_value": Law(clipping.value_defaults, clipping.by_value),
        "margin_throttle": Law(margin.defaults, margin.decide, start=margin.start),
        "streaming_throttle": Law(streaming.defaults, streaming.decide, start=streaming.start),
        "shift_throttle": Law(shift.defaults, shift.decide, counters=shift.counters),
        "observer_gate": Law(gate.defaults, gate.decide, start=gate.start),
        "enabol_table": Law(
            enabol_table.defaults,
            enabol_table.decide,
            start=enabol_table.start,
            counters=enabol_table.counters,
        ),
    }


def resolve(loop: Loop, theta: Vector) -> Settings:
    """The controller's settings with every default filled in. None asks for the default."""
    given = {key: value for key, value in loop.controller.items() if value is not None}
    name = given.get("name")
    if name not in laws():
        raise Refusal(f"the oracle has no controller {name!r}")
    defaults = {"name": name} | curvature.DEFAULTS | laws()[name].defaults(given, loop, theta)
    if strays := set(given) - set(defaults):
        raise Refusal(f"{name} has no setting {min(strays)!r}")
    settings = defaults | given
    if not (0 < settings["ema"] <= 1 and settings["epsilon"] > 0):
        raise Refusal("ema must lie in (0, 1], and epsilon must be positive")
    return settings
