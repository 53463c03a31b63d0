"""The roles to size, and what each is for. Both follow from the program."""

from collections import defaultdict
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from fixloop.engine.loop import Loop
from fixloop.formats.fixed import Format
from fixloop.formats.precision import Precision
from fixloop.program.primitives import Node
from fixloop.program.program import Place, Program

Job = Literal[
    "input", "target", "rate", "scale", "forward", "parameter", "state", "control", "update"
]
_DATA: dict[str, Job] = {"x": "input", "y": "target"}
_KEEPING_VALUES = ("cast", "transpose", "take", "spread")
_control_counters: WeakKeyDictionary[Program, list[str]] = WeakKeyDictionary()


class Purpose(NamedTuple):
    jobs: frozenset[Job]
    """"forward" leads from an input to an output, and "update" from there to a parameter.

    "rate" holds η, "scale" α or a constant, and "state" a running sum such as a velocity.
    "control" is a controller's own sum or ratio. Firmware with few types gives one role many jobs.
    """
    counters: tuple[str, ...]
    """The overflow counters of LOG-1 whose casts use the role's format."""

    @property
    def holds_no_data(self) -> bool:
        return self.jobs <= {"rate", "scale"}

    @property
    def only_updates(self) -> bool:
        return self.jobs == {"update"}


def in_fixed_point(loop: Loop) -> Loop:
    """A step may have other casts there, as tanh has. The study's own η need not fit `wide`."""
    return loop.replaced(learning_rate=0.5).with_precision("wide")


def wide_words(loop: Loop) -> dict[str, Format]:
    """The roles to size, under the `wide` preset.

    No preset reaches a role that follows a literal format. A datapath's has been chosen, but a
    controller's is only a default.
    """
    wide, chosen = _wide(loop.program), literal_roles(loop) - controller_roles(loop)
    return {role: wide[role] for role in loop.roles if role not in chosen}


def literal_roles(loop: Loop) -> set[str]:
    wide, floating = _wide(loop.program), Precision.resolve("float", 1, loop.program.roles)[0]
    return {role for role in loop.roles if wide[role] == floating[role]}


def _wide(program: Program) -> dict[str, Format]:
    return Precision.resolve("wide", 1, program.roles)[0]


def controller_roles(loop: Loop) -> set[str]:
    """The fixed-point roles that serve only to work out α, and do not hold it."""
    program, roles = loop.program, _roles_by_node(loop.program)
    deciding = _controller_nodes(program)
    others = {role for at, role in roles.items() if at not in deciding}
    wide = _wide(program)
    return {role for role in loop.roles if role not in others and not wide[role].is_float}


def _controller_nodes(program: Program) -> set[int]:
    if (alpha := program.by_place.get(Place("alpha"))) is None:
        return set()
    earlier = (it for it in program.tensors if it.node < alpha.node)
    given = [it.node for it in earlier if it.name.endswith(("_gradient", "_update"))]
    datapath = program.needed_by([*given, *program.marks["output"]], through_states=False)
    return set(program.needed_by([alpha.node], through_states=False)) - {alpha.node, *datapath}


def _roles_by_node(program: Program) -> dict[int, str]:
    words = ((at, node.options.get("word")) for at, node in enumerate(program.nodes))
    return {at: program.words[word].role for at, word in words if word is not None}


def purposes(loop: Loop) -> dict[str, Purpose]:
    """The roles to size, in the loop's order."""
    program = loop.program
    roles = _roles_by_node(program)
    jobs, counters = defaultdict(set), defaultdict(list)
    for at, job in enumerate(_jobs(loop)):
        jobs[roles.get(at)].add(job)
    for counted in program.counted:
        counters[roles.get(counted.node)].append(counted.counter)
    for role in set(roles.values()):
        if program.roles.standard_role(role) == "rate":
            jobs[role] = jobs[role] - {"update", "state"} | {"scale"}
    for role in controller_roles(loop):
        jobs[role] = {"control"}
    return {
        role: Purpose(frozenset(jobs[role]), tuple(dict.fromkeys(counters[role])))
        for role in wide_words(loop)
    }


def control_counters(loop: Loop) -> list[str]:
    """Those that count overflows in a controller's own registers."""
    if loop.program not in _control_counters:
        controlling = (it for it in purposes(loop).values() if it.jobs == {"control"})
        _control_counters[loop.program] = [name for it in controlling for name in it.counters]
    return _control_counters[loop.program]


def _jobs(loop: Loop) -> list[Job]:
    """The job of each node."""
    program = loop.program
    forward = program.needed_by(program.marks["output"], through_states=False)
    known: dict[int, Job] = dict.fromkeys(forward, "forward")
    known |= {at: "state" for at in program.states if _accumulates(program, at)}
    known |= dict.fromkeys(program.marks["theta"], "parameter")
    known |= dict.fromkeys(program.marks.get("rate", ()), "rate")
    return [
        _data_in(program.nodes, at) or known.get(at, "update") for at in range(len(program.nodes))
    ]


def _accumulates(program: Program, state: int) -> bool:
    """Whether its next value comes from its own, unlike that of a delay line."""
    return state in program.needed_by([program.nodes[state].options["next"]], through_states=False)


def _data_in(nodes: tuple[Node, ...], at: int) -> Job | None:
    """Whether the node is the inputs or the targets, but for casts and views."""
    while nodes[at].op in _KEEPING_VALUES:
        at = nodes[at].operands[0]
    return _DATA.get(nodes[at].options["name"]) if nodes[at].op == "input" else None
