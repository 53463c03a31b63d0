"""Which format each role of each layer has (clause DATAPATH-1)."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fixloop.errors import InputError, unknown
from fixloop.formats.fixed import FLOAT, Format, parse_format
from fixloop.formats.spellings import FLOATS, misspelt

ROLES = (
    "input",
    "target",
    "weight",
    "bias",
    "accumulator",
    "activation",
    "gradient",
    "batch_accumulator",
    "update",
    "rate",
)
NETWORK_ROLES = ("input", "target", "rate")
_FOLLOWS = {
    "bias": "weight",
    "input": "activation",
    "target": "activation",
    "batch_accumulator": "accumulator",
}

Formats = Mapping[str, Format]


def _completed(given: Formats) -> dict[str, Format]:
    return {role: given.get(role, given.get(_FOLLOWS.get(role, role), FLOAT)) for role in ROLES}


def _preset(**words: tuple[int, int]) -> Formats:
    return _completed(
        {role: Format(*word, True, "AP_RND", "AP_SAT") for role, word in words.items()}
    )


PRESETS = {
    "wide": _preset(
        activation=(16, 8),
        weight=(16, 6),
        accumulator=(28, 14),
        batch_accumulator=(42, 28),
        gradient=(20, 8),
        update=(20, 6),
        rate=(18, 4),
    ),
    "tight": _preset(
        activation=(8, 4),
        weight=(8, 3),
        accumulator=(14, 6),
        batch_accumulator=(28, 20),
        gradient=(10, 4),
        update=(10, 2),
        rate=(18, 4),
    ),
}


@dataclass(frozen=True)
class Precision:
    """The layers × roles table: `precision[layer][role]` is a Format."""

    table: tuple[tuple[Format, ...], ...]

    @staticmethod
    def resolve(spec: object, layer_count: int) -> "Precision":
        """Read a preset's name, one format, or a mapping of roles to formats."""
        if isinstance(spec, Precision):
            spec = spec.as_dict()
        try:
            if isinstance(spec, Mapping):
                return _from_mapping(spec, layer_count)
            if isinstance(spec, str | Format):
                return _from_name(spec, layer_count)
            raise InputError(f"expected a preset, a format or a table of roles, not {spec!r:.60}")
        except InputError as error:
            raise InputError(f"precision: {error}") from None

    def __getitem__(self, layer: int) -> dict[str, Format]:
        return dict(zip(ROLES, self.table[layer], strict=True))

    def __len__(self) -> int:
        return len(self.table)

    def as_dict(self) -> dict[str, Any]:
        """Every role by name, with the first layer's formats as the base."""
        base = self[0]
        overrides = {
            str(layer): {role: str(own) for role, own in self[layer].items() if own != base[role]}
            for layer in range(1, len(self))
            if self.table[layer] != self.table[0]
        }
        roles = {role: str(own) for role, own in base.items()}
        return {**roles, "layers": overrides} if overrides else roles


@functools.lru_cache(maxsize=256)
def _from_name(name: str | Format, layer_count: int) -> Precision:
    if isinstance(name, str) and name.strip().isalpha() and name.strip().lower() not in FLOATS:
        return _from_mapping({"preset": name}, layer_count)
    return _from_mapping({role: parse_format(name) for role in ROLES[:-1]}, layer_count)


def _from_mapping(spec: Mapping[Any, Any], layer_count: int) -> Precision:
    given = {**_read_preset(spec.get("preset")), **_read_roles(spec, ("preset", "layers"))}
    overrides = _read_overrides(spec.get("layers", {}), layer_count)
    shared = {role: _completed(given)[role] for role in NETWORK_ROLES}
    rows = (_completed({**given, **shared, **overrides.get(n, {})}) for n in range(layer_count))
    return Precision(tuple(tuple(row.values()) for row in rows))


def _read_preset(name: object) -> Formats:
    known = {**PRESETS, "float": {}}
    if name is None:
        return {}
    if str(name).strip().lower() not in known:
        raise InputError(misspelt("preset", str(name), known))
    return known[str(name).strip().lower()]


def _read_roles(spec: Mapping[Any, Any], other_keys: tuple[str, ...] = ()) -> Formats:
    formats = {}
    for role, text in spec.items():
        if role in other_keys:
            continue
        if role not in ROLES:
            raise InputError(unknown("role", role, ROLES + other_keys))
        try:
            formats[role] = parse_format(text)
        except InputError as error:
            raise InputError(f"{role}: {error}") from None
    return formats


def _read_overrides(spec: object, layer_count: int) -> dict[int, Formats]:
    if not isinstance(spec, Mapping) or not all(isinstance(v, Mapping) for v in spec.values()):
        raise InputError("layers: expected layer numbers, each with a table of roles")
    numbers = {str(layer): layer for layer in range(layer_count)}
    overrides = {}
    for layer, roles in spec.items():
        if str(layer) not in numbers:
            raise InputError(f"layers: {layer!r} is no layer; they are 0 to {layer_count - 1}")
        for role in NETWORK_ROLES:
            if role in roles:
                raise InputError(f"layers.{layer}: {role} belongs to the network, not to a layer")
        overrides[numbers[str(layer)]] = _read_roles(roles)
    return overrides
