"""A program as plain JSON, and back. Reading checks every node, and runs nobody's code."""

import math
from collections.abc import Mapping
from typing import Any

from fixloop.errors import InputError
from fixloop.formats.fixed import parse_format
from fixloop.formats.precision import RoleSet
from fixloop.formats.roles import STANDARD_ROLES, Role, is_format
from fixloop.formats.spellings import ALL_ROUNDINGS
from fixloop.program.primitives import Node, checked_node
from fixloop.program.program import Counted, NamedTensor, Program, Word, word_of
from fixloop.program.tensor import MAX_NODES, MAX_VALUES
from fixloop.settings import Settings

VERSION = 1


class _Tables(Settings):
    words: tuple[Word, ...]
    roles: tuple[Role, ...]
    standard_roles: bool
    tensors: tuple[NamedTensor, ...]
    counted: tuple[Counted, ...]
    counters: tuple[str, ...]
    marks: dict[str, tuple[int, ...]]


class _StateOptions(Settings):
    word: int
    next: int
    name: str
    layer: int | None
    group: str
    start: float


def program_as_dict(program: Program) -> dict[str, Any]:
    return {
        "version": VERSION,
        "about": dict(program.about),
        "roles": [role._asdict() for role in program.roles.own],
        "standard_roles": program.roles.standard,
        "words": [word._asdict() for word in program.words],
        "nodes": [
            {"op": op, "operands": list(operands), "shape": list(shape)}
            | {key: _plain(option) for key, option in options.items()}
            for op, operands, shape, options in program.nodes
        ],
        "tensors": [tensor._asdict() for tensor in program.tensors],
        "counted": [counted._asdict() for counted in program.counted],
        "counters": list(program.counters),
        "marks": {key: list(nodes) for key, nodes in program.marks.items()},
    }


def _plain(option: Any) -> Any:
    if isinstance(option, tuple):
        return [_plain(item) for item in option]
    return str(option) if isinstance(option, float) and not math.isfinite(option) else option


def program_from_dict(stored: Mapping[str, Any]) -> Program:
    try:
        if stored["version"] != VERSION:
            raise InputError(f"has version {stored['version']!r}, but this fixloop reads {VERSION}")
        tables = _Tables.parse({key: stored[key] for key in _Tables.model_fields})
        program = Program(
            _nodes(stored["nodes"]),
            tables.words,
            RoleSet(tables.roles, tables.standard_roles),
            tables.tensors,
            tables.counted,
            tables.counters,
            tables.marks,
            about=stored["about"],
        )
        _check_words(program)
        _check_references(program)
    except InputError as error:
        raise InputError(f"program: {error}") from None
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"program: is damaged ({type(error).__name__}: {error})") from None
    return program


def _nodes(stored: list[dict[str, Any]]) -> tuple[Node, ...]:
    if len(stored) > MAX_NODES:
        raise InputError(f"has over {MAX_NODES:,} nodes")
    nodes: list[Node] = []
    for number, given in enumerate(stored):
        options: dict[str, Any] = {
            key: tuple(it) if isinstance(it, list) else it for key, it in given.items()
        }
        op, operands, (rows, columns) = (options.pop(key) for key in ("op", "operands", "shape"))
        if "values" in options:
            options["values"] = tuple(map(float, options["values"]))
        try:
            if rows * columns > MAX_VALUES:
                raise InputError(f"has over {MAX_VALUES:,} elements")
            if op == "state":
                options = dict(_StateOptions.parse(options))
            nodes.append(checked_node(op, operands, options, (int(rows), int(columns)), nodes))
        except InputError as error:
            raise InputError(f"node {number}: {error}") from None
    return tuple(nodes)


def _check_words(program: Program) -> None:
    known, layers = set(STANDARD_ROLES), len(program.about["layers"]) - 1
    for role in program.roles.own:
        if role.follows not in known:
            parse_format(role.follows)
        known.add(role.name)
    for word in program.words:
        if is_format(word.role):
            parse_format(word.role)
        elif word.role not in program.roles.names or word.layer not in range(layers):
            raise InputError(f"has no role {word.role!r} in layer {word.layer}")
        if word.rounding not in (None, *ALL_ROUNDINGS):
            raise InputError(f"has the rounding mode {word.rounding!r:.40}")


def _check_references(program: Program) -> None:
    nodes, layers = program.nodes, range(len(program.about["layers"]) - 1)
    following = [nodes[state].options["next"] for state in program.states]
    words = [node.options["word"] for node in nodes if "word" in node.options]
    if not set(range(len(nodes))).issuperset([*program.listed_nodes, *following]):
        raise InputError("refers to a node that it does not have")
    if not set(range(len(program.words))).issuperset(words):
        raise InputError("refers to a word that it does not have")
    for state, later in zip(program.states, following, strict=True):
        if (nodes[later].shape, word_of(nodes, later)) != (
            nodes[state].shape,
            word_of(nodes, state),
        ):
            raise InputError(f"node {state}: its next value has another shape or word")
    names = [*program.counters, *program.roles.names, *(it.name for it in program.tensors)]
    if strays := [name for name in names if not (name.isidentifier() and name.isascii())]:
        raise InputError(f"{strays[0]!r:.60} is not a name")
    if any(it.counter not in program.counters or it.layer not in layers for it in program.counted):
        raise InputError("counts toward a counter that it does not have")
