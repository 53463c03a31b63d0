"""The forward pass of a finished run, from its stored settings."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.formats.arrays import Floats
from fixloop.learners.controllers.registry import CONTROLLERS
from fixloop.learners.settings import LearnerSettings


def predict(settings: Mapping[str, Any], theta: ArrayLike, x: ArrayLike) -> Floats:
    keys = {key: it for key, it in settings.items() if key in LearnerSettings.model_fields}
    if keys["controller"]["name"] not in CONTROLLERS:
        keys = _without_controller(keys)
    return Learner(Loop.build(**keys), theta, "basic").predict(x)


def _without_controller(keys: dict[str, Any]) -> dict[str, Any]:
    """A controller in Python is not stored, and has no part in the forward pass."""
    none, datapath = {"name": "none"}, keys.get("datapath", {"name": "default"})
    if program := datapath.get("program"):
        about = program["about"] | {"controller": none}
        datapath = datapath | {"program": program | {"about": about}}
    return keys | {"controller": none, "datapath": datapath}
