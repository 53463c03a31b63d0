"""DATAPATH-1: from a preset, a format or a mapping to one format for each layer and role."""

from collections.abc import Mapping
from typing import Any

from fixloop_oracle import formats
from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.formats import Fixed, Format

# role: (width, integer bits) in `wide`, and in `tight`
PRESET_WORDS = {
    "input": ((16, 8), (8, 4)),
    "target": ((16, 8), (8, 4)),
    "activation": ((16, 8), (8, 4)),
    "weight": ((16, 6), (8, 3)),
    "bias": ((16, 6), (8, 3)),
    "accumulator": ((28, 14), (14, 6)),
    "batch_accumulator": ((42, 28), (28, 20)),
    "gradient": ((20, 8), (10, 4)),
    "update": ((20, 6), (10, 2)),
    "rate": ((18, 4), (18, 4)),
}
PRESETS = ("wide", "tight")
ROLES = tuple(PRESET_WORDS)
NETWORK_ROLES = ("input", "target", "rate")
FOLLOWS = {
    "bias": "weight",
    "input": "activation",
    "target": "activation",
    "batch_accumulator": "accumulator",
}


def preset(name: str) -> dict[str, Format]:
    if name not in PRESETS:
        raise Refusal(f"unknown preset {name!r}")
    column = PRESETS.index(name)
    return {
        role: Fixed(*words[column], True, "AP_RND", "AP_SAT")
        for role, words in PRESET_WORDS.items()
    }


def single_format(format: Format) -> dict[str, Format]:
    return dict.fromkeys(ROLES, format) | {"rate": formats.FLOAT}


def parse_roles(given: Mapping[str, Any], allowed: set[str]) -> dict[str, Format]:
    if strays := set(given) - allowed:
        raise Refusal(f"{min(strays)!r} is not a role that can be set here")
    return {role: formats.parse_format(text) for role, text in given.items()}


def fill_missing(given: dict[str, Format]) -> dict[str, Format]:
    return {
        role: given.get(role, given.get(FOLLOWS.get(role, role), formats.FLOAT)) for role in ROLES
    }


def layer_roles(own: dict[str, Format], override: Mapping[str, Any]) -> dict[str, Format]:
    """Overrides come before missing roles follow, but never reach the network's roles."""
    replaced = parse_roles(override, set(ROLES) - set(NETWORK_ROLES))
    network = fill_missing(own)
    return fill_missing(own | replaced) | {role: network[role] for role in NETWORK_ROLES}


def resolve(spec: str | Mapping[str, Any], layer_count: int) -> list[dict[str, Format]]:
    if isinstance(spec, str):
        roles = preset(spec) if spec in PRESETS else single_format(formats.parse_format(spec))
        return [dict(roles) for _ in range(layer_count)]
    given = dict(spec)
    overrides = {int(layer): roles for layer, roles in given.pop("layers", {}).items()}
    if strays := set(overrides) - set(range(layer_count)):
        raise Refusal(f"the network has no layer {min(strays)}")
    base = preset(given.pop("preset")) if "preset" in given else {}
    own = base | parse_roles(given, set(ROLES))
    return [layer_roles(own, overrides.get(layer, {})) for layer in range(layer_count)]
