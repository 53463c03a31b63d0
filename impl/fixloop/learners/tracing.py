"""From a learner's settings to its program."""

from collections.abc import Hashable
from typing import Any

from fixloop.errors import InputError
from fixloop.learners.datapaths.registry import Datapath
from fixloop.learners.step import Outline, Step
from fixloop.learners.users_code import current_line, pointing_at_users_line
from fixloop.program.program import Program
from fixloop.program.tracing import Draft

_MOST_KEPT = 512
_programs: dict[Hashable, Program] = {}


def trace(datapath: Datapath, outline: Outline) -> Program:
    """Equal programs are one object, so all that is derived from one is derived once."""
    if datapath.stored:
        _check_stored(datapath, datapath.stored.about, _about(outline))
        return _remembered(_identity(datapath.stored), datapath.stored)
    if not datapath.is_built_in:  # a function may give another program each time that it is called
        program = _traced(datapath, outline)
        return _remembered(_identity(program), program)
    key = datapath.key, repr(_about(outline)), outline.law, outline.input_gradient
    return _programs.get(key) or _remembered(key, _traced(datapath, outline))


def _identity(program: Program) -> Hashable:
    parts = program.words, program.roles, program.tensors, program.counters
    return program.digest, *parts, repr(program.about)


def _remembered(key: Hashable, program: Program) -> Program:
    if len(_programs) >= _MOST_KEPT:
        _programs.clear()
    return _programs.setdefault(key, program)


def _traced(datapath: Datapath, outline: Outline) -> Program:
    assert datapath.step
    draft = Draft()
    draft.origin = current_line
    with pointing_at_users_line(f"datapath {datapath.name}"):
        t = Step(draft, outline)
        datapath.step(t, t.x, t.y)
        t.finish()
    draft.about = _about(outline) | {"loss": t.loss}
    return draft.finish()


def _about(outline: Outline) -> dict[str, Any]:
    return {
        "layers": list(outline.layers),
        "bias": outline.bias,
        "batch": outline.batch,
        "loss": outline.loss,
        "controller": outline.controller.choices,
    }


def _check_stored(datapath: Datapath, stored: Any, wanted: dict[str, Any]) -> None:
    for key, value in wanted.items():
        if value is not None and stored.get(key) != value:
            raise InputError(
                f"datapath {datapath.name}: its stored program is for {key} = {stored.get(key)}, "
                f"not {value}; give the datapath's function or file in its place"
            )
