"""One run as firmware would meet it: settings, starting θ, and the rows of every step."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.engine.work import size_of
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import FLOAT, Format
from fixloop.formats.quantize import cast_number, quantize
from fixloop.formats.roles import STANDARD_ROLES
from fixloop.learners.classification import CROSS_ENTROPY
from fixloop.program.program import Program

Cell = tuple[int, str]  # a layer and a role, in the table of formats
_ROOMY = "ap_fixed<48,16>"  # serves to trace a program, and so to learn its roles


class Phase(NamedTuple):
    """Steps that take their batches from these rows, starting at the first and cycling."""

    x: Floats
    y: Floats
    steps: int

    def cut(self, first_row: int, steps: int, batch: int) -> "Phase":
        """The phase that starts at `first_row`, without the rows that it would not reach."""
        rows = (first_row + np.arange(min(steps * batch, len(self.x)))) % len(self.x)
        return Phase(self.x[rows], self.y[rows], steps)


def as_labels(loop: Loop, y: Floats) -> Floats:
    """A classifier's rows as they were before their cast, whose format may not hold 1."""
    if loop.loss != CROSS_ENTROPY:
        return y
    if one := cast_number(1, data_format(loop, "y"))[0]:
        return np.where(y == one, 1.0, y)
    # Every class has become a row of zeros, so the first serves for all.
    return np.column_stack([np.where(y.any(axis=1), y[:, 0], 1.0), y[:, 1:]])


@dataclass(frozen=True)
class Job:
    name: str
    loop: Loop
    theta: Floats
    phases: tuple[Phase, ...]
    scaling: dict[str, list[float]] | None = None  # what was done to a data file's columns
    classes: tuple[str | float, ...] = ()  # the label of each output, if a data file has labels

    @property
    def steps(self) -> int:
        return self._starts[-1]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(phase.steps for phase in self.phases)]

    def between(self, first: int, end: int) -> Iterator[Phase]:
        """The phases of steps `first` to `end` − 1."""
        while first < end:
            index = bisect_right(self._starts, first) - 1
            steps = min(end, self._starts[index + 1]) - first
            first_row = (first - self._starts[index]) * self.loop.batch
            yield self.phases[index].cut(first_row, steps, self.loop.batch)
            first += steps

    def resolved(self) -> "Job":
        """With the controller's defaults as numbers, as firmware holds them."""
        return self.changed(controller=Learner(self.loop, self.theta, figures=False).controller)

    def changed(self, **settings: Any) -> "Job":
        """With other values for these keywords of `Loop.build`."""
        loop = self.loop
        kept = {"datapath": loop.datapath, "precision": loop.precision, "seed": loop.seed}
        given: dict[str, Any] = loop.as_dict() | kept | settings
        return replace(self, loop=Loop.build(**given))

    def with_roles_changed(
        self, rows: list[dict[str, Format]] | None = None, **settings: Any
    ) -> "Job":
        """As `changed`, for settings that may have other roles. `rows` gives each layer's formats.

        Roles that are gone are dropped, and new ones follow as they declare.
        """
        loop = self.changed(**settings, precision=_ROOMY).loop
        known, shared = {*loop.program.roles.names, *STANDARD_ROLES}, loop.program.roles.network
        first, *later = (
            {role: it for role, it in row.items() if role in known and not (n and role in shared)}
            for n, row in enumerate(rows or self.format_rows)
        )
        return replace(
            self, loop=loop.with_precision(first | {"layers": dict(enumerate(later, 1))})
        )

    @property
    def format_rows(self) -> list[dict[str, Format]]:
        return [self.loop.precision[layer] for layer in range(len(self.loop.precision))]

    def with_formats(self, formats: dict[Cell, Format]) -> "Job":
        """With these formats in its table. Roles that follow them stay as they are."""
        precision = self.loop.precision
        table = [list(row) for row in precision.table]
        for (layer, role), format in formats.items():
            table[layer][precision.roles.names.index(role)] = format
        changed = replace(precision, table=tuple(map(tuple, table)))
        return replace(self, loop=self.loop.with_precision(changed))

    def with_program(self, program: Program) -> "Job":
        """With a program that computes the same, but names or counts more."""
        return replace(self, loop=self.loop.replaced(program=program))

    def cast(self) -> "Job":
        """With θ and the data in their formats, which changes no bit of the run."""
        loop = self.loop
        theta = [quantize(part, format) for part, format in theta_parts(loop, self.theta)]
        casts = data_casts(loop, "x"), data_casts(loop, "y")
        phases = (
            Phase(reduce(quantize, casts[0], x), reduce(quantize, casts[1], y), steps)
            for x, y, steps in self.phases
        )
        return replace(self, theta=np.concatenate(theta), phases=tuple(phases))


def theta_parts(loop: Loop, theta: Floats) -> list[tuple[Floats, Format]]:
    """Each tensor of θ as a flat view, with its format."""
    nodes = loop.program.marks["theta"]
    ends = list(accumulate(size_of(loop.program, node) for node in nodes))
    return list(zip(np.split(theta, ends[:-1]), map(loop.format_of, nodes), strict=True))


def data_casts(loop: Loop, name: str) -> list[Format]:
    """The casts that "x" or "y" goes through before any other use, up to the first fixed one."""
    program, formats = loop.program, list[Format]()
    sources = (at for at, it in enumerate(program.nodes) if it.op == "input")
    at = next((it for it in sources if program.nodes[it].options["name"] == name), None)
    while at not in program.listed_nodes and all(it.is_float for it in formats):
        users = [number for number, node in enumerate(program.nodes) if at in node.operands]
        if len(users) != 1 or program.nodes[users[0]].op != "cast":
            break
        at = users[0]
        formats.append(loop.format_of(at))
    return formats


def data_format(loop: Loop, name: str) -> Format:
    """The format that `Job.cast` leaves "x" or "y" in. Binary64 if the step uses it uncast."""
    return [FLOAT, *data_casts(loop, name)][-1]
