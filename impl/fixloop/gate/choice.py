"""Choosing the arm and the threshold of a single training run (GATE-10)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fixloop.learners.controllers.observer import GateSettings, Threshold
from fixloop.settings import Settings


class _Variables(Settings):
    EIGS_OBS_SCALE_OFF: bool = False
    EIGS_OBS_ENTROPY_ONLY: bool = False
    EIGS_OBS_DRIFT_EPS: Threshold | None = None


class ChosenGate(NamedTuple):
    settings: GateSettings
    chosen_by: dict[str, str]  # for each setting: option, environment, checkpoint or default
    environment: dict[str, str]  # the variables that were set, whether or not they decided


def choose(
    arm: str | None,
    drift_eps: float | None,
    environment: Mapping[str, str],
    checkpoint: GateSettings | None = None,
) -> ChosenGate:
    """Take each setting from the first source that has it. A bad variable is always an error."""
    variables = set_variables(environment)
    sources: dict[str, dict[str, Any]] = {
        "option": {"arm": arm, "drift_eps": drift_eps},
        "environment": _from_variables(variables),
        "checkpoint": dict(checkpoint or {}),
        "default": dict(GateSettings()),
    }
    chosen_by = {
        key: next(source for source, given in sources.items() if given.get(key) is not None)
        for key in GateSettings.model_fields
    }
    settings = GateSettings.parse({key: sources[source][key] for key, source in chosen_by.items()})
    return ChosenGate(settings, chosen_by, variables)


def set_variables(environment: Mapping[str, str]) -> dict[str, str]:
    values = {name: environment.get(name, "").strip() for name in _Variables.model_fields}
    return {name: value for name, value in values.items() if value not in ("", "0")}


def _from_variables(variables: dict[str, str]) -> dict[str, Any]:
    given = _Variables.parse(variables)
    arm = "entropy_only" if given.EIGS_OBS_ENTROPY_ONLY else None
    return {
        "arm": "off" if given.EIGS_OBS_SCALE_OFF else arm,
        "drift_eps": given.EIGS_OBS_DRIFT_EPS,
    }
