"""A way in which firmware may differ from its run, and those that concern data and settings."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.firmware.job import Job, Phase
from fixloop.formats.arrays import Floats
from fixloop.learners.controllers.registry import CONTROLLERS
from fixloop.learners.settings import LearnerSettings
from fixloop.settings import Settings

_WHOLE_NUMBERS = (*range(9), 16, 32, 64)


class Change(NamedTuple):
    description: str
    apply: Callable[..., Job]
    """Takes the job. Raises InputError if the spec or the engine does not allow the result."""
    refines: str | None = None  # the description of a simpler change that it adds to

    @staticmethod
    def of(description: str, **settings: Any) -> "Change":
        return Change(description, partial(Job.changed, **settings))

    @staticmethod
    def of_roles(description: str, **settings: Any) -> "Change":
        """For settings that may bring or drop a role."""
        return Change(description, partial(Job.with_roles_changed, **settings))


def standard_roles(loop: Loop) -> dict[str, str]:
    """For each role in use that takes a standard role's format as it is, that standard role."""
    roles = loop.program.roles
    resized = {it.name for it in roles.own if it.doubled or it.integer_bits or it.fraction_bits}
    leaders = {role: roles.standard_role(role) for role in loop.roles if role not in resized}
    return {role: leader for role, leader in leaders.items() if leader}


def choices(settings: type[Settings], key: str) -> list[Any]:
    """The values to try for a setting, from its type. Some may be out of its range."""
    schema = settings.model_json_schema()["properties"][key]
    by_type = {"boolean": (False, True), "integer": _WHOLE_NUMBERS}
    kinds = schema.get("anyOf", [schema])
    return [it for kind in kinds for it in kind.get("enum", by_type.get(kind.get("type"), ()))]


def _float32(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def _read_as_float32(job: Job, targets: bool) -> Job:
    phases = (Phase(_float32(x), _float32(y) if targets else y, n) for x, y, n in job.phases)
    return replace(job, phases=tuple(phases))


def data_changes() -> Iterator[Change]:
    yield Change("inputs read as float32", partial(_read_as_float32, targets=False))
    yield Change("inputs and targets read as float32", partial(_read_as_float32, targets=True))
    yield Change(
        "starting weights read as float32", lambda job: replace(job, theta=_float32(job.theta))
    )


def setting_changes(loop: Loop) -> Iterator[Change]:
    for loss in choices(LearnerSettings, "loss"):
        yield Change.of_roles(f"the loss is {loss}, not {loop.loss}", loss=loss)
    signals = {"ema": loop.controller.ema, "epsilon": loop.controller.epsilon}
    yield Change.of_roles("the controller is off", controller={"name": "none", **signals})


def controller_changes(loop: Loop) -> Iterator[Change]:
    """The other built-in controllers, at their defaults."""
    old = loop.controller.name
    for name in CONTROLLERS:
        if name not in (old, "none"):
            yield Change.of_roles(f"the controller is {name}, not {old}", controller=name)
