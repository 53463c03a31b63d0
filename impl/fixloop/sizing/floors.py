"""The least lengths with which words hold what the study gives: inputs, targets and η."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import ceil, frexp, log2

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.formats.arrays import Floats
from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import Format
from fixloop.formats.quantize import cast_number
from fixloop.learners.settings import NOTABLE_RATE_CHANGE
from fixloop.sizing.cases import Case
from fixloop.sizing.design import End
from fixloop.sizing.roles import Job, Purpose

STEPS_A_DEVIATION = 4


def data_floors(roles: Mapping[str, Purpose], cases: Sequence[Case]) -> dict[End, int]:
    """Every value is in range, and each column's standard deviation spans several LSBs."""
    least: dict[End, int] = {}
    for case in cases:
        columns = _columns(case)
        for role, purpose in roles.items():
            needs = (columns[job].needs(role) for job in columns if job in purpose.jobs)
            for end, length in chain(*needs):
                least[end] = max(least.get(end, length), length)
    return least


def rate_floors(roles: Mapping[str, Purpose], rates: set[float], modes: Format) -> dict[End, int]:
    """The design must be one for the study's learning rate, and not for some other."""
    length = _fraction_bits(rates, modes)
    return {End(role, "fraction"): length for role, it in roles.items() if "rate" in it.jobs}


def coefficient_floors(roles: Mapping[str, Purpose], loop: Loop, modes: Format) -> dict[End, int]:
    """Likewise for constants such as β, where 1 − β matters as much. Their words hold 1."""
    program, shares = loop.program, defaultdict[str, set[float]](set)
    for at, node in enumerate(program.nodes):
        role = program.words[node.options["word"]].role if node.op == "cast" else ""
        if role in roles and roles[role].jobs == {"scale"}:
            shares[role].update(it for it in _constants_behind(loop, at) if 0 < it < 1)
    floors = {End(role, "integer"): 2 for role, it in roles.items() if it.jobs == {"scale"}}
    return floors | {
        End(role, "fraction"): _fraction_bits({*found, *(1 - it for it in found)}, modes)
        for role, found in shares.items()
        if found
    }


def _constants_behind(loop: Loop, at: int) -> list[float]:
    """Empty if the node also depends on data or on a state."""
    nodes = [loop.program.nodes[it] for it in loop.program.needed_by([at], through_states=False)]
    names = [it.options.get("name") for it in nodes if it.op in ("input", "state")]
    if not loop.numbers.keys() >= set(names):
        return []
    constants = (it.options["values"] for it in nodes if it.op == "constant")
    return [*(loop.numbers[str(name)] for name in names), *chain(*constants)]


def _fraction_bits(values: set[float], modes: Format) -> int:
    """The fewest with which no cast moves a value notably."""

    def is_near(value: float, fraction: int) -> bool:
        integer = max(frexp(value)[1], 0) + 2
        cast, _ = cast_number(value, replace(modes, width=integer + fraction, integer=integer))
        return abs(cast - value) <= NOTABLE_RATE_CHANGE * value

    lengths = (bits for bits in range(ENGINE_WIDTH) if all(is_near(it, bits) for it in values))
    return next(lengths, ENGINE_WIDTH)


class _Columns:
    """The range and spread of columns that arrive in chunks."""

    def __init__(self, first_row: Floats, is_one_hot: bool) -> None:
        self._origin, self._is_one_hot = first_row, is_one_hot
        self._rows, self._peak = 0, 0.0
        self._sum, self._squares = np.zeros((2, len(first_row)))

    def add(self, rows: Floats) -> None:
        centred = rows - self._origin
        self._rows += len(rows)
        self._peak = max(self._peak, float(np.abs(rows).max()))
        self._sum += np.einsum("ij->j", centred)
        self._squares += np.einsum("ij,ij->j", centred, centred)

    def needs(self, role: str) -> Iterator[tuple[End, int]]:
        if self._peak:
            yield End(role, "integer"), frexp(self._peak)[1] + 1
        variances = self._squares / self._rows - (self._sum / self._rows) ** 2
        if self._is_one_hot:
            yield End(role, "fraction"), 0
        elif varying := variances[variances > 0].tolist():
            yield End(role, "fraction"), ceil(log2(STEPS_A_DEVIATION) - log2(min(varying)) / 2)


def _columns(case: Case) -> dict[Job, _Columns]:
    columns: dict[Job, _Columns] = {}
    classifies = bool(case.start.cell.recipe.data.classes)
    for chunk in case.plan().chunks():
        data: dict[Job, Floats] = {"input": chunk.x, "target": chunk.y}
        for job, rows in data.items():
            columns.setdefault(job, _Columns(rows[0], job == "target" and classifies)).add(rows)
    return columns
