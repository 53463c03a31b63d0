"""From a learner's settings to its program, and the formats of that program's roles."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from fixloop.errors import InputError
from fixloop.formats.precision import Precision
from fixloop.learners.network import Premises
from fixloop.learners.outline import Outline
from fixloop.learners.step import Step
from fixloop.learners.users_code import current_line, pointing_at_users_line
from fixloop.program.primitives import SCALAR, Shape
from fixloop.program.program import Program
from fixloop.program.tracing import Draft

_MOST_KEPT = 512
_programs: dict[Hashable, Program] = {}


def trace_for(
    outline: Outline, precision: Any, known: Program | None = None
) -> tuple[Program, Precision]:
    """The program for this precision, which is `known` itself wherever that one fits.

    A program holds no formats, but a step may ask whether a role is floating, as tanh does. So it
    is traced on premises, and traced again if its roles' formats turn out to contradict them.
    """
    premises = Premises(_names(precision, "activated"))
    if known and premises_of(known).names_activated == premises.names_activated:
        program, premises = known, premises_of(known)
    else:
        program = trace(outline, premises)
    while True:
        formats = Precision.resolve(precision, len(outline.layers) - 1, program.roles)
        asked = program.about.get("floating", ())
        wrong = {(role, n) for role, n, answer in asked if formats[n][role].is_float != answer}
        if not wrong:
            return program, formats
        if outline.datapath.stored:
            raise _unfit(outline, f"another kind of format, fixed or floating, in {min(wrong)[0]}")
        premises = premises._replace(floating=premises.floating ^ wrong)
        program = trace(outline, premises)


def premises_of(program: Program) -> Premises:
    floating = ((role, n) for role, n, answer in program.about.get("floating", ()) if answer)
    return Premises("activated" in program.roles.names, frozenset(floating))


def _names(precision: Any, role: str) -> bool:
    if isinstance(precision, Precision):
        return role in precision.roles.names
    if not isinstance(precision, Mapping):
        return False
    layers = precision.get("layers")
    tables = [precision, *(layers.values() if isinstance(layers, Mapping) else ())]
    return any(isinstance(table, Mapping) and role in table for table in tables)


def trace(outline: Outline, premises: Premises) -> Program:
    """Equal programs are one object, so all that is derived from one is derived once."""
    datapath = outline.datapath
    if datapath.stored:
        _check_stored(outline, {"variations": {}, **datapath.stored.about})
        _check_parts(outline, datapath.stored)
        return _shared(datapath.stored)
    if not datapath.is_built_in:  # a function may give another program each time that it is called
        return _shared(_traced(outline, premises))
    key = datapath.key, repr(outline.structure), outline.law, premises
    return _programs.get(key) or _remembered(key, _shared(_traced(outline, premises)))


def _shared(program: Program) -> Program:
    parts = program.words, program.roles, program.tensors, program.counters
    return _remembered((program.digest, *parts, repr(program.about)), program)


def _remembered(key: Hashable, program: Program) -> Program:
    if len(_programs) >= _MOST_KEPT:
        _programs.clear()
    return _programs.setdefault(key, program)


def _traced(outline: Outline, premises: Premises) -> Program:
    assert outline.datapath.step
    draft = Draft()
    draft.origin = current_line
    with pointing_at_users_line(f"datapath {outline.datapath.name}"):
        t = Step(draft, outline, premises)
        outline.datapath.step(t, t.x, t.y)
        if draft.origin is current_line:  # the user's line would now be that of their call of us
            draft.origin = lambda: "the datapath"
        t.finish()
    draft.about |= outline.structure | {"loss": t.loss}
    return draft.finish()


def _check_stored(outline: Outline, stored: Mapping[str, Any]) -> None:
    for key, value in outline.structure.items():
        if value is not None and stored.get(key) != value:
            raise _unfit(outline, f"{key} = {stored.get(key)}, not {value}")


def _check_parts(outline: Outline, stored: Program) -> None:
    """A program from a file may lack what `Step` gives to every datapath."""
    nodes = {key: [stored.nodes[at] for at in its] for key, its in stored.marks.items()}
    theta = [
        (it.options.get("name"), it.options.get("layer"), it.shape) for it in nodes.get("theta", ())
    ]
    if theta != list(_parameters(outline)):
        raise InputError("program: marks: theta must list the state of each weight and bias")
    given = [(it.options["name"], it.shape) for it in stored.nodes if it.op == "input"]
    for name, size in (("x", outline.layers[0]), ("y", outline.layers[-1])):
        if [shape for own, shape in given if own == name] != [(outline.batch, size)]:
            raise InputError(f"program: nodes: one input, of {size} columns, must be {name}")
    shapes = dict.fromkeys(["squared_error", *nodes.keys() & {"rate", "full_scale"}], SCALAR)
    for key, shape in {"output": (outline.batch, outline.layers[-1]), **shapes}.items():
        if [it.shape for it in nodes.get(key, ())] != [shape]:
            raise InputError(f"program: marks: {key} must list one node of the shape {shape}")


def _parameters(outline: Outline) -> Iterator[tuple[str, int, Shape]]:
    for layer, (inputs, outputs) in enumerate(pairwise(outline.layers)):
        yield "weight", layer, (outputs, inputs)
        if outline.bias:
            yield "bias", layer, (1, outputs)


def _unfit(outline: Outline, purpose: str) -> InputError:
    return InputError(
        f"datapath {outline.datapath.name}: its stored program is for {purpose}; "
        "give the datapath's function or file in its place"
    )
