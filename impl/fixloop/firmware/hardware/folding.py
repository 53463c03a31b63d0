"""Replaces the nodes that are the same in every step with constants."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.program.evaluation import Evaluation
from fixloop.program.exact import OPERATORS, Value, VoidStep, binary64
from fixloop.program.primitives import Node
from fixloop.program.program import Program

_SOURCES = ("input", "state", "step", "random")
# The operand whose unrounded value a primitive may take (PROGRAM-3).
UNROUNDED_OPERAND = {"cast": 0, "divide": 0, "sum": 1, "mac": 2}


def folded(program: Program, formats: Sequence[Format], settings: Mapping[int, Floats]) -> Program:
    """Nodes keep their numbers. `settings` gives the value of each input that is not data.

    A new constant has the option `settings`, the names of those that it was computed from. It
    has `is_setting` if it is only a cast of one, and `word` if it is known to lie in one.
    """
    sources = _settings_behind(program, settings)
    try:
        evaluation = Evaluation(program, formats, settings).run(sources)
    except VoidStep:
        raise InputError("its settings give a value that is not finite in every step") from None
    nodes, kept = list(program.nodes), _unrounded_in_steps(program, sources)
    for at, names in sources.items():
        node, value = nodes[at], evaluation.value(at)
        # A negated rate stays a negation, so that the exported rate is the one that was asked for.
        stays = node.op == "constant" or (node.op == "negate" and names)
        if not stays and at not in kept and (binary64(value) == value.array).all() | value.floating:
            nodes[at] = _constant(program, at, value, names)
    return replace(program, nodes=tuple(nodes))


def _settings_behind(program: Program, settings: Mapping[int, Floats]) -> dict[int, set[str]]:
    """For each node that no step changes, the settings that it depends on."""
    sources: dict[int, set[str]] = {}
    for at, node in enumerate(program.nodes):
        if at in settings:
            sources[at] = {node.options["name"]}
        elif node.op not in _SOURCES and all(it in sources for it in node.operands):
            sources[at] = {name for it in node.operands for name in sources[it]}
    return sources


def _unrounded_in_steps(program: Program, invariant: Mapping[int, set[str]]) -> set[int]:
    """Sums and products whose rounding to a constant could change a node that is not folded."""
    taken = (
        node.operands[UNROUNDED_OPERAND[node.op]]
        for at, node in enumerate(program.nodes)
        if node.op in UNROUNDED_OPERAND and at not in invariant
    )
    return {at for at in taken if program.nodes[at].op in OPERATORS}


def _is_setting(program: Program, at: int) -> bool:
    while program.nodes[at].op == "cast":
        (at,) = program.nodes[at].operands
    return program.nodes[at].op == "input"


def _constant(program: Program, at: int, value: Value, settings: set[str]) -> Node:
    node, word = program.nodes[at], program.word_of(at)
    options = {
        "values": tuple((binary64(value) + 0.0).ravel().tolist()),
        "floating": value.floating,
        "settings": tuple(sorted(settings)),
        "is_setting": _is_setting(program, at),
    }
    return Node("constant", (), node.shape, options if word is None else options | {"word": word})
