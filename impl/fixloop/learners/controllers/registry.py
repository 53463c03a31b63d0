"""Every built-in controller. A new one takes its own file and one line here."""

from typing import Any

from fixloop.learners.choice import known_name, name_and_options
from fixloop.learners.controllers import (
    clipping,
    enabol_table,
    margin,
    observer,
    rails,
    shift,
    streaming,
    throttle,
)
from fixloop.learners.controllers.custom import PYTHON_LAW, Controller, CustomSettings
from fixloop.learners.controllers.law import ControllerSettings, Law

CONTROLLERS = {
    "none": Law(ControllerSettings),
    "dynamic_global_throttle": throttle.DYNAMIC_GLOBAL_THROTTLE,
    "global_static_kappa_scale": rails.GLOBAL_STATIC_KAPPA_SCALE,
    "loose_kappa_plus_throttle": rails.LOOSE_KAPPA_PLUS_THROTTLE,
    "legacy_row_col_projection": rails.LEGACY_ROW_COL_PROJECTION,
    "margin_throttle": margin.MARGIN_THROTTLE,
    "streaming_throttle": streaming.STREAMING_THROTTLE,
    "shift_throttle": shift.SHIFT_THROTTLE,
    "clip_norm": clipping.CLIP_NORM,
    "clip_value": clipping.CLIP_VALUE,
    "observer_gate": observer.OBSERVER_GATE,
    "enabol_table": enabol_table.ENABOL_TABLE,
}


def parse_controller(spec: Any) -> ControllerSettings:
    """Read a name, a mapping with `name`, a user's Controller, or a bare step function."""
    if isinstance(spec, ControllerSettings):
        return spec
    if isinstance(spec, Controller) or callable(spec):
        return CustomSettings.of(spec if isinstance(spec, Controller) else Controller(spec))
    name, options = name_and_options("none" if spec is None else spec, CONTROLLERS, "controller: ")
    name = known_name("controller", name, CONTROLLERS)
    return CONTROLLERS[name].settings.parse(options | {"name": name}, f"controller {name}")


def law_of(settings: ControllerSettings) -> Law:
    return PYTHON_LAW if isinstance(settings, CustomSettings) else CONTROLLERS[settings.name]
