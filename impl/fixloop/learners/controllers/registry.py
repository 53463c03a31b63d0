"""Every built-in controller. A new one takes its own file and one line here."""

from collections.abc import Mapping
from typing import Any

from fixloop.errors import InputError, unknown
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
    given = dict(spec) if isinstance(spec, Mapping) else {"name": "none" if spec is None else spec}
    if "name" not in given:
        raise InputError(
            f"controller: the key 'name' is missing; choose from {', '.join(CONTROLLERS)}"
        )
    name = str(given["name"]).strip().lower()
    if name not in CONTROLLERS:
        raise InputError(unknown("controller", given["name"], CONTROLLERS))
    return CONTROLLERS[name].settings.parse({**given, "name": name}, f"controller {name}")


def law_of(settings: ControllerSettings) -> Law:
    return PYTHON_LAW if isinstance(settings, CustomSettings) else CONTROLLERS[settings.name]
