"""DATAPATH-1 and FIRMWARE-1: from `precision` to one format for each layer and role."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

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
WIDEST_FOLLOWING = 48


class Follows(NamedTuple):
    """FIRMWARE-1: a role of a datapath or a controller. It is listed after the one it follows."""

    source: str | Format
    doubled: bool = False
    more_integer_bits: int = 0
    of_network: bool = False  # even if its source is not
    more_fraction_bits: int = 0


OwnRoles = Mapping[str, Follows]
CONTROLLER_ROLES: dict[str | None, OwnRoles] = {
    "enabol_table": {
        "controller_metric_t": Follows(
            "gradient", doubled=True, more_integer_bits=8, of_network=True
        )
    }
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


def doubled(format: Format, more: int) -> Format:
    """FIRMWARE-1."""
    if not isinstance(format, Fixed):
        return format
    width = min(2 * format.width + more, WIDEST_FOLLOWING)
    return replace(format, width=width, integer=2 * format.integer + more)


def widened(format: Format, integer_bits: int, fraction_bits: int) -> Format:
    if not isinstance(format, Fixed) or integer_bits == fraction_bits == 0:
        return format
    width = min(format.width + integer_bits + fraction_bits, WIDEST_FOLLOWING)
    return replace(format, width=width, integer=format.integer + integer_bits)


def followed(rule: Follows, table: dict[str, Format]) -> Format:
    source = table[rule.source] if isinstance(rule.source, str) else rule.source
    if rule.doubled:
        return widened(doubled(source, rule.more_integer_bits), 0, rule.more_fraction_bits)
    return widened(source, rule.more_integer_bits, rule.more_fraction_bits)


def network_roles(own: OwnRoles) -> list[str]:
    found = list(NETWORK_ROLES)
    for role, rule in own.items():
        if rule.of_network or rule.source in found:
            found.append(role)
    return found


def with_own_roles(
    standard: dict[str, Format], given: dict[str, Format], own: OwnRoles
) -> dict[str, Format]:
    table = dict(standard)
    for role, rule in own.items():
        table[role] = given[role] if role in given else followed(rule, table)
    return table


def layer_roles(
    base: dict[str, Format], given: dict[str, Format], override: Mapping[str, Any], own: OwnRoles
) -> dict[str, Format]:
    """Overrides come before missing roles follow, but never reach the network's roles."""
    network = with_own_roles(fill_missing(base | given), given, own)
    shared = {role: network[role] for role in network_roles(own)}
    named = given | parse_roles(override, set(network) - set(shared)) | shared
    return with_own_roles(fill_missing(base | named), named, own)


def resolve(
    spec: str | Mapping[str, Any], layer_count: int, own: OwnRoles | None = None
) -> list[dict[str, Format]]:
    own = own or {}
    if isinstance(spec, str):
        base = preset(spec) if spec in PRESETS else single_format(formats.parse_format(spec))
        return [with_own_roles(base, {}, own) for _ in range(layer_count)]
    texts = dict(spec)
    overrides = {int(layer): roles for layer, roles in texts.pop("layers", {}).items()}
    if strays := set(overrides) - set(range(layer_count)):
        raise Refusal(f"the network has no layer {min(strays)}")
    base = preset(texts.pop("preset")) if "preset" in texts else {}
    given = parse_roles(texts, {*ROLES, *own})
    return [layer_roles(base, given, overrides.get(layer, {}), own) for layer in range(layer_count)]
