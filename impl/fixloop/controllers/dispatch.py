"""From a controller's name to its kernels. The choice is data, so one compilation serves all."""

import functools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np

from fixloop.compiler.jit import switch
from fixloop.compiler.record import Floats, Records
from fixloop.controllers.custom import Controller, CustomSettings
from fixloop.controllers.law import ControllerSettings, Law, Start
from fixloop.controllers.registry import CONTROLLERS
from fixloop.errors import InputError, unknown

_LAWS = list(dict.fromkeys(law.scale for law in CONTROLLERS.values()))
_RAILS = list(dict.fromkeys(law.rail for law in CONTROLLERS.values()))
_KEYS = sorted({key for law in CONTROLLERS.values() for key in law.settings.model_fields})
_SETTINGS = np.dtype((np.record, [(key, float) for key in _KEYS]), align=True)

run_law = switch(_LAWS)
run_rail = switch(_RAILS)


class Control(NamedTuple):
    """A controller as kernels see it."""

    law: int
    rail: int
    reads_energy: bool
    settings: Records  # one record, with the keys of all controllers
    limits: Floats
    state: Floats
    scales: Floats  # one a parameter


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


def build_control(settings: ControllerSettings, start: Start) -> Control:
    custom = isinstance(settings, CustomSettings)
    law = Law(CustomSettings, reads_energy=True) if custom else CONTROLLERS[settings.name]
    choices = _choices(type(settings))
    numbers = dict.fromkeys(_KEYS, 0.0)
    for key, value in vars(settings).items():
        if key in choices:
            numbers[key] = choices[key].index(value)
        elif isinstance(value, int | float):
            numbers[key] = value
    return Control(
        _LAWS.index(law.scale),
        _RAILS.index(law.rail),
        law.reads_energy,
        np.array([tuple(numbers.values())], _SETTINGS),
        np.array(settings.layer_limits(), float),
        settings.first_state(start),
        np.ones(len(start.network.theta)),
    )


@functools.cache
def _choices(settings: type[ControllerSettings]) -> dict[str, tuple[str, ...]]:
    kinds = {key: field.annotation for key, field in settings.model_fields.items()}
    return {key: get_args(kind) for key, kind in kinds.items() if get_origin(kind) is Literal}
