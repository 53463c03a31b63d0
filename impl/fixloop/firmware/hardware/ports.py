"""What crosses into the hardware as codes: x, y and the starting θ."""

from dataclasses import replace

from fixloop.engine.inputs import long_word
from fixloop.engine.loop import Loop
from fixloop.firmware.job import data_casts
from fixloop.program.program import Program

LEARNING_MARKS = ("theta", "output")


def learning_loop(loop: Loop) -> Loop:
    """With only the part of its program that θ and ŷ depend on."""
    marks = {key: loop.program.marks[key] for key in LEARNING_MARKS}
    program = replace(loop.program, marks=marks, tensors=(), counted=())
    return loop.replaced(program=program.keeping(program.needed_by(program.listed_nodes)))


def _users(program: Program, node: int) -> list[int]:
    return [at for at, it in enumerate(program.nodes) if node in it.operands]


def _way_in(loop: Loop, name: str) -> list[int]:
    """The node of "x" or "y", and those of the casts that the learner takes it through."""
    program, learning = loop.program, _learning_nodes(loop.program)
    inputs = (at for at in sorted(learning) if program.nodes[at].op == "input")
    way = [at for at in inputs if program.nodes[at].options["name"] == name]
    for _ in data_casts(learning_loop(loop), name):
        way += learning.intersection(_users(program, way[-1]))
    return way


def _learning_nodes(program: Program) -> set[int]:
    return set(program.needed_by(at for key in LEARNING_MARKS for at in program.marks[key]))


def port_words(loop: Loop) -> dict[str, int]:
    """The word that each of x and y arrives in."""
    return {name: loop.program.nodes[_way_in(loop, name)[-1]].options["word"] for name in "xy"}


def seeing_uncast_data(loop: Loop) -> set[int]:
    """Monitors that read x or y before its cast, and so cannot be computed from its codes."""
    program, ways = loop.program, [_way_in(loop, name) for name in "xy"]
    ports, seeing = {way[-1] for way in ways}, {at for way in ways for at in way[:-1]}
    while True:
        found = {
            at
            for at, node in enumerate(program.nodes)
            if at not in ports and seeing.intersection((*node.operands, node.options.get("next")))
        }
        if found <= seeing:
            return seeing
        seeing |= found


def obstacle(loop: Loop) -> str | None:
    """What keeps `loop` from being exported in any language, if anything does."""
    program = loop.program
    if "python_scales" in program.marks:
        return f"the controller {loop.controller.name!r} is Python code, which cannot be exported"
    ways = {name: _way_in(loop, name) for name in "xy"}
    for name, way in ways.items():
        if len(way) < 2 or (loop.format_of(way[-1]).is_float and not _has_role(program, way[-1])):
            return (
                f"its datapath must cast {name} once, to a fixed-point role, and learn from that "
                "cast alone, because an export holds its data as codes"
            )
    for node in (ways["x"][-1], ways["y"][-1], *program.marks["theta"]):
        if loop.format_of(node).is_float:
            return _needs_format(program, node)
    return long_word(loop.precision)


def _has_role(program: Program, node: int) -> bool:
    return program.words[program.nodes[node].options["word"]].role in program.roles.names


def _needs_format(program: Program, node: int) -> str:
    role, layer, _ = program.words[program.nodes[node].options["word"]]
    return (
        f"the role {role!r} of layer {layer} is float, but an export holds its data and weights as "
        f"codes; give it a fixed-point format, as in --set 'precision.{role}=ap_fixed<16,6>'"
    )
