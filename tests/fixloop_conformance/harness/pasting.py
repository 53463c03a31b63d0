"""A call of `fixloop.train` as the shortest text that means the same."""

import numpy as np

from fixloop_oracle.precision import FOLLOWS, ROLES

_DEFAULTS = {"bias": True, "loss": "mse", "batch": 1, "precision": {}, "controller": "none"}


def call_text(call: dict) -> str:
    short = {key: _plain(value) for key, value in call.items()}
    short["precision"] = _short_precision(call["precision"])
    if "datapath" in call and "target" in set(call["precision"]):  # under ECLAIR it follows nothing
        short["precision"]["target"] = call["precision"]["target"]
    for key in ("controller", "datapath"):
        if isinstance(call.get(key), dict) and len(call[key]) == 1:
            short[key] = call[key]["name"]
    given = (f"{k}={v!r}" for k, v in short.items() if k not in _DEFAULTS or v != _DEFAULTS[k])
    return f"fixloop.train({', '.join(given)})"


def _plain(value):
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list):
        return list(map(_plain, value))
    is_short_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e6
    return int(value) if is_short_whole else value


def _short_precision(precision):
    """Without the roles that DATAPATH-1 would fill in just the same."""
    if isinstance(precision, str) or "preset" in precision:
        return precision
    overridden = {role for roles in precision.get("layers", {}).values() for role in roles}

    def is_implied(role):
        leader = FOLLOWS.get(role)
        if role not in ROLES or (leader and leader not in precision) or leader in overridden:
            return False
        return precision[role] == precision.get(leader, "float")

    return {role: format for role, format in precision.items() if not is_implied(role)}
