"""A user's datapath in a study: where its file is, and how it travels as data."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.learners.outline import Datapath
from fixloop.program.program import Program
from fixloop.program.storing import program_as_dict, program_from_dict
from fixloop.studies.axes import plain
from fixloop.studies.loops import NETWORK_KEYS, loop_of

_IN_PLAIN_FLOAT = "program_in_plain_float"
_PROBE_SIZES = (0.1, 1, 30)  # of the inputs, as an activation may bend anywhere
_is_dense: WeakKeyDictionary[Program, bool] = WeakKeyDictionary()


def is_users(spec: Any) -> bool:
    """Whether the setting `datapath` names code or holds a program, and so is no built-in one."""
    if isinstance(spec, Mapping):
        return "program" in spec or is_users(spec.get("name"))
    return callable(spec) or (isinstance(spec, str) and ".py" in spec)


def located_datapath(spec: Any, folder: Path) -> Any:
    """With the path of its file starting at `folder`."""
    if isinstance(spec, Mapping) and "name" in spec and "program" not in spec:
        return {**spec, "name": located_datapath(spec["name"], folder)}
    if isinstance(spec, str) and is_users(spec):
        return str(folder / os.path.expanduser(spec))  # noqa: PTH111, as Path's may raise
    return spec


def in_plain_float(loop: Loop) -> dict[str, Any]:
    """The settings of the loop's own step, in float and without a controller."""
    datapath = loop.datapath
    if _IN_PLAIN_FLOAT in datapath.options:
        stored = program_from_dict(datapath.options[_IN_PLAIN_FLOAT])
        datapath = Datapath(datapath.name, {}, stored=stored)
    return _network(loop) | {"batch": loop.batch, "datapath": datapath}


def is_dense_network(loop: Loop) -> bool:
    """Whether, in float, it gives the outputs that the default datapath does."""
    if loop.datapath.name == "default":
        return True
    if _IN_PLAIN_FLOAT in loop.datapath.options:
        return False
    if loop.datapath.stored and loop.program.about.get("floating"):
        return True  # it may have no float form to try, but `as_data` has tried one
    if loop.program not in _is_dense:
        _is_dense[loop.program] = _predicts_as_default(loop)
    return _is_dense[loop.program]


def as_data(loop: Loop) -> Datapath:
    """A user's datapath as its programs, which are all that a run needs of it."""
    if loop.datapath.stored:
        return loop.datapath
    options = dict(loop.datapath.options)
    if not is_dense_network(loop):  # pre-training takes this
        options[_IN_PLAIN_FLOAT] = program_as_dict(loop_of(in_plain_float(loop)).program)
    return replace(loop.datapath, options=plain(options), step=None, stored=loop.program)


def _network(loop: Loop) -> dict[str, Any]:
    return {key: getattr(loop, key) for key in NETWORK_KEYS}


def _predicts_as_default(loop: Loop) -> bool:
    draws = np.random.default_rng(0)
    theta = draws.normal(0, 1 / np.sqrt(max(loop.layers)), loop.parameter_count)
    x = draws.normal(size=(4, len(_PROBE_SIZES), loop.layers[0])) * np.c_[list(_PROBE_SIZES)]
    own, default = (
        Learner(it, theta, "basic").predict(x.reshape(-1, loop.layers[0]))
        for it in (loop.with_precision("float"), loop_of(_network(loop) | {"batch": loop.batch}))
    )
    # Firmware may take its inputs as float32.
    return bool(np.allclose(own, default, rtol=0, atol=1e-5 * np.abs(default).max()))


@lru_cache(maxsize=256)
def has_gradient(program: Program) -> bool:
    """Without a gradient, nothing says which updates were lost."""
    return any(it.name in ("weight_gradient", "bias_gradient") for it in program.tensors)
