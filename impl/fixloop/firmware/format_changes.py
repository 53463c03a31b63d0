"""The formats that firmware may have in place of the run's, the likeliest first."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.firmware.changes import Change, standard_roles
from fixloop.firmware.job import Cell, Job, as_labels
from fixloop.firmware.reach import Reach, cells_of
from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import OVERFLOWS, ROUNDINGS, Format
from fixloop.formats.roles import STANDARD_ROLES

HLS4ML_DEFAULT = Format(16, 6)
NEAR_BITS = 4
FAR_BITS = 16

# Firmware often serves these standard roles, and all that follow them, from one typedef.
SHARED_TYPEDEFS = (
    *((role,) for role in STANDARD_ROLES),
    ("weight", "bias"),
    ("input", "target"),
    ("input", "target", "activation"),
    ("accumulator", "batch_accumulator"),
)

Edit = tuple[str, Callable[[Format], Format]]


class Scope(NamedTuple):
    """Formats that change together."""

    name: str
    cells: list[Cell]


class FormatChanges:
    """Only those that can reach the difference, each under the first description that fits it."""

    def __init__(self, job: Job, reach: Reach) -> None:
        self._job, self._reach, loop = job, reach, job.loop
        self._used = cells_of(loop.program, range(len(loop.program.nodes)))
        self._single = list(_role_scopes(loop))
        self._rows = job.format_rows

    def near(self) -> list[Change]:
        modes, widths, seen = list(_mode_edits()), _width_edits(1, NEAR_BITS), set[Any]()
        shared = list(_shared_scopes(self._job.loop))
        return [
            *self._changes(self._single, modes + widths, seen),
            *self._changes(shared, modes + widths, seen),
        ]

    def far(self) -> list[Change]:
        return list(self._changes(self._single, _far_width_edits(), set()))

    def recast(self) -> list[Change]:
        """For firmware that loads exported codes into other types, and so casts its data twice."""
        cast, program = self._job.cast(), self._job.loop.program
        if _same_values(cast, self._job):
            return []
        phases = (it._replace(y=as_labels(cast.loop, it.y)) for it in cast.phases)
        cast = replace(cast, phases=tuple(phases))
        inputs = (it.node for it in program.tensors if it.name == "input")
        loaded = cells_of(program, [*inputs, *program.marks["target"], *program.marks["theta"]])
        scopes = [scope for scope in self._single if loaded.intersection(scope.cells)]
        edits = [*_mode_edits(), *_width_edits(1, NEAR_BITS), *_far_width_edits()]
        return [
            Change(f"{it.description}, loaded from exported codes", lambda _, it=it: it.apply(cast))
            for it in self._changes(scopes, edits, set())
        ]

    def _changes(self, scopes: list[Scope], edits: list[Edit], seen: set[Any]) -> Iterator[Change]:
        formats = [{cell: self._rows[cell[0]][cell[1]] for cell in it.cells} for it in scopes]
        for name, edit in edits:
            edited = {
                it: it if it.is_float else edit(it)
                for it in set().union(*(row.values() for row in self._rows))
            }
            for scope, olds in zip(scopes, formats, strict=True):
                new = {cell: edited[old] for cell, old in olds.items() if edited[old] != old}
                key = frozenset(it for it in new.items() if it[0] in self._used)
                if key not in seen and any(self._reach.shows(it, olds[it], new[it]) for it in new):
                    seen.add(key)
                    old, *others = set(olds.values())
                    detail = "" if others else f" ({edited[old]} in place of {old})"
                    yield Change(
                        f"{scope.name}: {name}{detail}", partial(Job.with_formats, formats=new)
                    )


def _same_values(first: Job, second: Job) -> bool:
    arrays = (
        [job.theta, *(it for phase in job.phases for it in phase[:2])] for job in (first, second)
    )
    return all(map(np.array_equal, *arrays))


def _everywhere(loop: Loop, name: str, roles: list[str]) -> Scope:
    return Scope(name, [(layer, role) for layer in range(len(loop.precision)) for role in roles])


def _role_scopes(loop: Loop) -> Iterator[Scope]:
    yield from (_everywhere(loop, role, [role]) for role in loop.roles)
    for role in loop.roles:
        for layer in range(0 if role in loop.program.roles.network else len(loop.precision)):
            yield Scope(f"{role} of layer {layer}", [(layer, role)])


def _shared_scopes(loop: Loop) -> Iterator[Scope]:
    leaders = standard_roles(loop)
    for shared in SHARED_TYPEDEFS:
        if len(roles := [role for role, leader in leaders.items() if leader in shared]) > 1:
            yield _everywhere(loop, " and ".join(roles), roles)
    if "rate" in leaders.values():
        others = [role for role, leader in leaders.items() if leader != "rate"]
        yield _everywhere(loop, "every role but rate", others)
    yield _everywhere(loop, "every role", list(leaders))


def _edit(name: str, **fields: Any) -> Edit:
    return name, partial(replace, **fields)


def _mode_edits() -> Iterator[Edit]:
    yield "hls4ml's default ap_fixed<16,6>", lambda _: HLS4ML_DEFAULT
    yield from (_edit(f"rounding {mode}", rounding=mode) for mode in ROUNDINGS)
    yield from (_edit(f"overflow {mode}", overflow=mode) for mode in OVERFLOWS)
    yield _edit("no modes given, so AP_TRN and AP_WRAP", rounding="AP_TRN", overflow="AP_WRAP")
    yield from (_edit("unsigned", signed=False), _edit("signed", signed=True))


def _resized(fraction: int, integer: int, format: Format) -> Format:
    width = format.width + fraction + integer
    fits = 1 <= width <= ENGINE_WIDTH
    return replace(format, width=width, integer=format.integer + integer) if fits else format


def _width_edits(least: int, most: int, whole_word: bool = True) -> list[Edit]:
    moves = {}  # fraction bits and integer bits gained
    for size in range(least, most + 1):
        bits = "bit" if size == 1 else "bits"
        moves[f"{size} fewer fraction {bits}"] = -size, 0
        moves[f"{size} more fraction {bits}"] = size, 0
        if whole_word:
            moves[f"{size} fewer integer {bits}"] = 0, -size
            moves[f"{size} more integer {bits}"] = 0, size
            moves[f"binary point {size} {bits} to the left"] = size, -size
            moves[f"binary point {size} {bits} to the right"] = -size, size
    return [(name, partial(_resized, *move)) for name, move in moves.items()]


def _far_width_edits() -> list[Edit]:
    every_width = _width_edits(FAR_BITS + 1, ENGINE_WIDTH, whole_word=False)
    return _width_edits(NEAR_BITS + 1, FAR_BITS) + every_width
