"""Which format each role of each layer has (clauses DATAPATH-1 and FIRMWARE-1)."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fixloop.errors import InputError, unknown
from fixloop.formats.fixed import FLOAT, Format, parse_format
from fixloop.formats.roles import NETWORK_ROLES, STANDARD_ROLES, Role, is_format
from fixloop.formats.spellings import FLOATS, misspelt

_FOLLOWS = {
    "bias": "weight",
    "input": "activation",
    "target": "activation",
    "batch_accumulator": "accumulator",
}

Formats = Mapping[str, Format]


def _completed(given: Formats) -> dict[str, Format]:
    return {
        role: given.get(role, given.get(_FOLLOWS.get(role, role), FLOAT)) for role in STANDARD_ROLES
    }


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
class RoleSet:
    """The roles that a learner has formats for."""

    own: tuple[Role, ...] = ()
    standard: bool = True  # whether it casts to any standard role

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        own = (role.name for role in self.own)
        return tuple(dict.fromkeys([*(STANDARD_ROLES if self.standard else ()), *own]))

    @functools.cached_property
    def network(self) -> tuple[str, ...]:
        """The roles that no layer overrides."""
        return (*NETWORK_ROLES, *(role.name for role in self.own if role.network))

    def standard_role(self, name: str) -> str | None:
        """The standard role that `name` is or follows, at any remove. None if it follows none."""
        leaders = {role.name: role.follows for role in self.own}
        while name not in STANDARD_ROLES and name in leaders:
            name = leaders[name]
        return name if name in STANDARD_ROLES else None


@dataclass(frozen=True)
class Precision:
    """The layers × roles table: `precision[layer][role]` is a Format."""

    table: tuple[tuple[Format, ...], ...]
    roles: RoleSet = RoleSet()

    @staticmethod
    def resolve(spec: object, layer_count: int, roles: RoleSet = RoleSet()) -> "Precision":
        """Read a preset's name, one format, or a mapping of roles to formats."""
        if isinstance(spec, Precision):
            if spec.roles == roles and len(spec) == layer_count:
                return spec
            spec = spec.as_dict()
        try:
            if isinstance(spec, Mapping):
                return _from_mapping(spec, layer_count, roles)
            if isinstance(spec, str | Format):
                return _from_name(spec, layer_count, roles)
            raise InputError(f"expected a preset, a format or a table of roles, not {spec!r:.60}")
        except InputError as error:
            raise InputError(f"precision: {error}") from None

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        """Kept, as a precision is the key of several caches in each run."""
        return hash(self.table)

    def __getitem__(self, layer: int) -> dict[str, Format]:
        return dict(zip(self.roles.names, self.table[layer], strict=True))

    def __len__(self) -> int:
        return len(self.table)

    def as_dict(self) -> dict[str, Any]:
        """Every role by name, with the first layer's formats as the base."""
        roles, overrides = self._texts
        layers = {layer: dict(own) for layer, own in overrides.items()}
        return {**roles, "layers": layers} if layers else dict(roles)

    @functools.cached_property
    def _texts(self) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
        base = self[0]
        overrides = {
            str(layer): {role: str(own) for role, own in self[layer].items() if own != base[role]}
            for layer in range(1, len(self))
            if self.table[layer] != self.table[0]
        }
        return {role: str(own) for role, own in base.items()}, overrides


@functools.lru_cache(maxsize=256)
def _from_name(name: str | Format, layer_count: int, roles: RoleSet) -> Precision:
    if isinstance(name, str) and name.strip().isalpha() and name.strip().lower() not in FLOATS:
        return _from_mapping({"preset": name}, layer_count, roles)
    single = {role: parse_format(name) for role in STANDARD_ROLES[:-1]}
    return _table(single, {}, {}, layer_count, roles)


def _from_mapping(spec: Mapping[Any, Any], layer_count: int, roles: RoleSet) -> Precision:
    given = _read_roles(spec, roles, ("preset", "layers"))
    overrides = _read_overrides(spec.get("layers", {}), layer_count, roles)
    return _table(_read_preset(spec.get("preset")), given, overrides, layer_count, roles)


def _table(
    preset: Formats, given: Formats, overrides: Mapping[int, Formats], count: int, roles: RoleSet
) -> Precision:
    base = _row(preset, given, roles)
    shared = {role: base[role] for role in roles.network}
    rows = (
        _row(preset, {**given, **shared, **overrides[layer]}, roles) if layer in overrides else base
        for layer in range(count)
    )
    return Precision(tuple(tuple(row[role] for role in roles.names) for row in rows), roles)


def _row(preset: Formats, given: Formats, roles: RoleSet) -> dict[str, Format]:
    row = _completed({**preset, **given})
    for role in roles.own:
        leader = parse_format(role.follows) if is_format(role.follows) else row[role.follows]
        row[role.name] = given.get(role.name) or role.following(leader)
    return row


def _read_preset(name: object) -> Formats:
    known = {**PRESETS, "float": {}}
    if name is None:
        return {}
    if str(name).strip().lower() not in known:
        raise InputError(misspelt("preset", str(name), known))
    return known[str(name).strip().lower()]


def _read_roles(
    spec: Mapping[Any, Any], roles: RoleSet, other_keys: tuple[str, ...] = ()
) -> Formats:
    formats = {}
    for role, text in spec.items():
        if role in other_keys:
            continue
        if role not in roles.names and role not in STANDARD_ROLES:
            raise InputError(unknown("role", role, (*roles.names, *STANDARD_ROLES, *other_keys)))
        try:
            formats[role] = parse_format(text)
        except InputError as error:
            raise InputError(f"{role}: {error}") from None
    return formats


def _read_overrides(spec: object, layer_count: int, roles: RoleSet) -> dict[int, Formats]:
    if not isinstance(spec, Mapping) or not all(isinstance(v, Mapping) for v in spec.values()):
        raise InputError("layers: expected layer numbers, each with a table of roles")
    numbers = {str(layer): layer for layer in range(layer_count)}
    overrides = {}
    for layer, given in spec.items():
        if str(layer) not in numbers:
            raise InputError(f"layers: {layer!r} is no layer; they are 0 to {layer_count - 1}")
        for role in roles.network:
            if role in given:
                raise InputError(f"layers.{layer}: {role} belongs to the network, not to a layer")
        overrides[numbers[str(layer)]] = _read_roles(given, roles)
    return overrides
