"""The clauses of controllers, and of the log fields that no table lists."""

from fixloop_oracle import hessian
from fixloop_oracle.loop import Loop

# A counter may have any name, so these beginnings decide before the rest of a field's name does.
COUNTER_CLAUSES = {"overflow_": "LOG-1", "rail_": "LOG-3"}

# Any other field answers to LOG-4.
FIELD_CLAUSES = {
    "infeasible": "MARGIN-2",
    "budget_cosine": "COSINE-2",
    "cosine": "COSINE-1",
    "gain": "RAIL-1",
    "lost_updates": "LOG-2",
    "layer_lost_updates": "LOG-2",
    "active_gradients": "LOG-2",
    "step": "LOG-5",
} | dict.fromkeys(hessian.FIELDS, "HESSIAN-2")

# Any other law answers to CONTROL-1.
LAW_CLAUSES = {
    "dynamic_global_throttle": "THROTTLE-1",
    "loose_kappa_plus_throttle": "THROTTLE-1",
    "clip_norm": "CLIP-1",
    "clip_value": "CLIP-2",
    "margin_throttle": "MARGIN-1",
    "streaming_throttle": "STREAMING-1",
    "shift_throttle": "SHIFT-2",
    "observer_gate": "GATE-7",
    "enabol_table": "FIRMWARE-4",
}
DATAPATH_CLAUSES = {"enabol": "FIRMWARE-3", "eclair": "FIRMWARE-5", "lms": "FIRMWARE-6"}
RAIL_CLAUSES = {
    "global_static_kappa_scale": "RAIL-2",
    "loose_kappa_plus_throttle": "RAIL-3",
    "legacy_row_col_projection": "RAIL-4",
}
OPTIMIZER_CLAUSES = {"sgd": "OPTIMIZER-1", "momentum": "OPTIMIZER-2", "adam": "OPTIMIZER-3"}
ROUNDING_CLAUSES = {"stochastic": "ROUNDING-2", "residual": "ROUNDING-4"}


def chosen_clause(loop: Loop, name: str, layer: int | None) -> str | None:
    """The clause of a tensor, if the run's choices change its formula."""
    choices = loop.choices
    if name == "loss" and loop.loss == "cross_entropy":
        return "CLASSIFY-3"
    if name == "delta" and layer is not None:
        return _delta_clause(loop, layer)
    if name.startswith("raw_") and "optimizer" in choices.changed():
        return OPTIMIZER_CLAUSES[choices.optimizer["name"]]
    if name in ("weight", "bias") and "weight_rounding" in choices.changed():
        rail = RAIL_CLAUSES.get(loop.controller["name"])
        return ROUNDING_CLAUSES[choices.weight_rounding["name"]] + (f" or {rail}" if rail else "")
    is_variant = any(map(loop.datapath.get, ("sign_error", "normalised", "leak")))
    return "FILTER-1" if is_variant and name.startswith(("scaled_error", "raw_")) else None


def _delta_clause(loop: Loop, layer: int) -> str | None:
    activation = loop.choices.activations[layer]
    if layer < len(loop.precision) - 1:
        return None if activation == {"name": "relu"} else "ACTIVATION-3"
    if loop.loss == "cross_entropy":
        return "CLASSIFY-2"
    return "ACTIVATION-3" if activation else None


def law_clause(law: str) -> str:
    return LAW_CLAUSES.get(law, "CONTROL-1")


def field_clause(field: str) -> str:
    counted = (clause for start, clause in COUNTER_CLAUSES.items() if field.startswith(start))
    return next(counted, FIELD_CLAUSES.get(field, "LOG-4"))
