"""The Hessian's columns of a log (HESSIAN-2). Many steps are worked out together."""

import numpy as np

from fixloop.engine.eigenvalues import extreme_eigenvalues
from fixloop.engine.hessian import hessians
from fixloop.engine.loop import Loop
from fixloop.engine.work import Work, multiples_among
from fixloop.formats.arrays import Floats
from fixloop.formats.casting import cast_floats
from fixloop.program.program import Place, Program

HESSIAN_FIELDS = ("lambda_max", "hessian_norm", "spectral_radius", "throttled_radius")
_WAITING_VALUES = 1 << 17  # in the matrices and the batches of the steps that go together


class HessianLog:
    """For the multiples of `every` in some work. `program` is the loop's, with its figures."""

    def __init__(self, loop: Loop, program: Program, work: Work, every: int, period: int) -> None:
        self._loop, self._work, self._every, self._period = loop, work, every, period
        self._first_logged = work.first_step + -work.first_step % every
        entries = multiples_among(work.first_step, work.steps, every)
        self._figures = np.full((len(HESSIAN_FIELDS), entries), np.nan)
        known = loop.has_known_hessian
        self.nodes = (*program.marks["theta"], *program.marks["log.alpha"]) if known else ()
        """What each logged step must record: θ before it, and its α."""
        self._waiting: dict[int, Floats] = {}
        values = loop.parameter_count**2 + loop.batch * (loop.layers[0] + loop.layers[-1])
        self._most = max(_WAITING_VALUES // values, 1)

    def add(self, first_entry: int, recorded: Floats) -> None:
        """The values of `nodes`, in a row for each entry of the log from this one on."""
        step = self._first_logged + first_entry * self._every
        due = range(-step % self._period // self._every, len(recorded), self._period // self._every)
        for row in due if self.nodes else ():
            self._waiting[first_entry + row] = recorded[row].copy()
            if len(self._waiting) >= self._most:
                self._work_out()

    def columns(self, entries: int) -> dict[str, Floats]:
        if self._waiting:
            self._work_out()
        return dict(zip(HESSIAN_FIELDS, self._figures[:, :entries], strict=True))

    @np.errstate(all="ignore")
    def _work_out(self) -> None:
        loop, entries = self._loop, np.array(list(self._waiting))
        recorded, self._waiting = np.array(list(self._waiting.values())), {}
        ends = extreme_eigenvalues(hessians(loop, recorded[:, :-1], *self._batches(entries)))
        rate = loop.effective_rate if loop.takes_gradient_steps else np.nan
        radii = (abs(1 - step * ends).max(axis=1) for step in (rate, recorded[:, -1:] * rate))
        self._figures[:, entries] = ends[:, 1], abs(ends).max(axis=1), *radii

    def _batches(self, entries: np.ndarray) -> tuple[Floats, Floats]:
        """The cast inputs and targets of these entries' steps. One batch may stand for all."""
        loop, work, program = self._loop, self._work, self._loop.program
        steps = self._first_logged - work.first_step + entries * self._every
        starts = (work.first_row + steps * loop.batch) % len(work.x)
        starts = starts[:1] if (starts == starts[0]).all() else starts
        rows = (starts[:, None] + np.arange(loop.batch)) % len(work.x)
        x, (y,) = program.by_place[Place("input", 0)].node, program.marks["target"]
        return _as_cast(loop, x, work.x[rows]), _as_cast(loop, y, work.y[rows])


def _as_cast(loop: Loop, at: int, data: Floats) -> Floats:
    """The node's values. In a built-in datapath, only casts lie between it and the data."""
    node = loop.program.nodes[at]
    if node.op == "input":
        return data
    assert node.op == "cast"
    return cast_floats(_as_cast(loop, node.operands[0], data), loop.format_of(at))[0]
