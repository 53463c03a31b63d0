"""Which clause a differing tensor or log field breaks. `law` is the controller's name."""

from fixloop.diffing.tensors import KINDS
from fixloop_oracle import hessian

# A field's clause is that of the first of these parts that its name holds.
FIELD_CLAUSES = {
    "loss": "DATAPATH-5",
    "curvature": "CURVATURE-1",
    "instability": "CURVATURE-2",
    "infeasible": "MARGIN-2",
    "budget_cosine": "COSINE-2",
    "cosine": "COSINE-1",
    "gain": "RAIL-1",
    "overflow_": "LOG-1",
    "lost_updates": "LOG-2",
    "active_gradients": "LOG-2",
    "rail_": "LOG-3",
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
    "observer_gate": "GATE-7",
}
RAIL_CLAUSES = {
    "global_static_kappa_scale": "RAIL-2",
    "loose_kappa_plus_throttle": "RAIL-3",
    "legacy_row_col_projection": "RAIL-4",
}


def law_clause(law: str) -> str:
    return LAW_CLAUSES.get(law, "CONTROL-1")


def field_clause(law: str, field: str) -> str:
    if field.startswith("alpha"):
        return law_clause(law)
    return next((clause for part, clause in FIELD_CLAUSES.items() if part in field), "LOG-4")


def tensor_clause(law: str, tensor: str, layer: int, layer_count: int) -> str:
    if tensor == "delta" and layer == layer_count - 1:
        return "BACKPASS-1"
    if tensor in ("weight", "bias") and law in RAIL_CLAUSES:
        return f"{KINDS[tensor].clause} or {RAIL_CLAUSES[law]}"
    return KINDS[tensor].clause
