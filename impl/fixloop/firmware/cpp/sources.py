"""The C++ files of an export: the learner with its top function, and the bench."""

from collections.abc import Iterable
from importlib.resources import files
from itertools import pairwise
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fixloop.errors import InputError
from fixloop.firmware.cpp.constants import Constants
from fixloop.firmware.cpp.elements import subscripted
from fixloop.firmware.cpp.part import Part
from fixloop.firmware.cpp.typedefs import Typedefs
from fixloop.firmware.hardware.design import Design
from fixloop.firmware.job import Job
from fixloop.formats.fixed import Format

MAX_BITS = 1000  # of an exact value's width, and on each side of its point

_GENERATED = ("config.h", "training.h", "training.cpp", "monitors.h")
_STATIC = ("arithmetic.h", "floating.h", "bench.cpp")


def _lines(lines: Iterable[str], indent: int) -> str:
    return "\n".join(line and " " * indent + line for line in lines)


_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "files"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["lines"] = _lines


def cpp_sources(design: Design, job: Job, digest: str) -> dict[str, str]:
    """File names and their text."""
    check_widths(design)
    context = _parts(design) | {
        "job": job,
        "digest": digest,
        "layers": list(pairwise(job.loop.layers)),
        "all_fixed": design.is_all_fixed,
        "codes": {name: _code_type(design.types[at]) for name, at in design.ports.items()},
    }
    generated = {it: _TEMPLATES.get_template(f"{it}.jinja").render(context) for it in _GENERATED}
    return generated | {name: static_file(name) for name in _STATIC}


def static_file(name: str) -> str:
    return (files(__package__) / "files" / name).read_text(encoding="utf-8")


def check_widths(design: Design) -> None:
    for node, type in zip(design.program.nodes, design.types, strict=True):
        if max(type.width, abs(type.integer), abs(type.width - type.integer)) > MAX_BITS:
            raise InputError(
                f"the exact result of one {node.op} needs ap_fixed<{type.width},{type.integer}>, "
                f"over the C++ limit of {MAX_BITS:,} bits; cast its operands to narrower words"
            )


def _parts(design: Design) -> dict[str, Any]:
    program, typedefs = design.program, Typedefs(design)
    constants, (output,) = Constants(design, typedefs), program.marks["output"]
    named, theta = {it.node for it in program.tensors}, program.marks["theta"]
    learnt = named.intersection(design.learning)
    learner = Part(design, typedefs, constants, {*learnt, output}, loaded=theta)
    learner_constants = constants.new_lines()
    given = {at: f"step.{name}" for at, name in learner.member_of.items()}
    given |= {at: f"state.{name}" for at, name in learner.register_of.items()}
    monitors = Part(design, typedefs, constants, named - learnt, "memory", given)
    arrays = {at: f"step.{learner.member_of[at]}" for at in learnt}
    arrays |= {at: f"monitors.{monitors.member_of[at]}" for at in named - learnt}
    return {
        "typedefs": typedefs.by_scope,
        "types": {
            it: typedefs.of_node(at) for it, at in (design.ports | {"output": output}).items()
        },
        "constants": learner_constants,
        "monitor_constants": constants.new_lines(),
        "learner": learner,
        "monitors": monitors,
        "weights": [_parameter(design, learner, at) for at in theta],
        "prediction": subscripted(learner.member_of[output], program.nodes[output].shape, "i", "j"),
        "traced": [(it.place, arrays[it.node]) for it in program.tensors],
    }


def _parameter(design: Design, learner: Part, at: int) -> dict[str, str]:
    name = learner.register_of[at]
    code = _code_type(design.types[at])
    return {"name": name, "declaration": learner.declaration(at, name), "code": code}


def _code_type(format: Format) -> str:
    """Wide enough for any code in a file, with the format's LSB."""
    return f"ap_fixed<64,{64 - format.width + format.integer}>"
