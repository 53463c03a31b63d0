"""Every built-in controller. A new one takes its own file and one line here."""

from fixloop.controllers import clipping, margin, observer, rails, streaming, throttle
from fixloop.controllers.law import ControllerSettings, Law

CONTROLLERS = {
    "none": Law(ControllerSettings),
    "dynamic_global_throttle": throttle.DYNAMIC_GLOBAL_THROTTLE,
    "global_static_kappa_scale": rails.GLOBAL_STATIC_KAPPA_SCALE,
    "loose_kappa_plus_throttle": rails.LOOSE_KAPPA_PLUS_THROTTLE,
    "legacy_row_col_projection": rails.LEGACY_ROW_COL_PROJECTION,
    "margin_throttle": margin.MARGIN_THROTTLE,
    "streaming_throttle": streaming.STREAMING_THROTTLE,
    "clip_norm": clipping.CLIP_NORM,
    "clip_value": clipping.CLIP_VALUE,
    "observer_gate": observer.OBSERVER_GATE,
}
