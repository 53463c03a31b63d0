"""The roles that a study's `precision` table names, before any run has read it."""

from collections.abc import Collection, Mapping
from typing import Any

from fixloop.formats.roles import STANDARD_ROLES


def own_roles_in(precision: Any) -> set[str]:
    """Those of a datapath, controller or optimiser, which another learner may lack."""
    if not isinstance(precision, Mapping):
        return set()
    named = {role for table in (precision, *_layers(precision).values()) for role in table}
    return named - {*STANDARD_ROLES, "preset", "layers"}


def without(roles: Collection[str], precision: Any) -> dict[str, Any]:
    kept = {key: it for key, it in precision.items() if key not in roles}
    layers = {layer: without(roles, table) for layer, table in _layers(precision).items()}
    return kept | {"layers": {**precision["layers"], **layers}} if layers else kept


def _layers(precision: Mapping[str, Any]) -> dict[Any, Mapping[str, Any]]:
    """What is no table is left for the run to refuse."""
    layers = precision.get("layers")
    pairs = layers.items() if isinstance(layers, Mapping) else ()
    return {layer: table for layer, table in pairs if isinstance(table, Mapping)}
