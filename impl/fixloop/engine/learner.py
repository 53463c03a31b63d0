"""A run in progress: θ and all other state, between calls."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt

from fixloop.engine import inputs
from fixloop.engine.executor import Executor
from fixloop.engine.figures import with_figures
from fixloop.engine.hessian import check_hessian
from fixloop.engine.hessian_log import HessianLog
from fixloop.engine.logs import Log, format_of_log, places_of_slots, pressure_limits
from fixloop.engine.loop import Loop
from fixloop.engine.python_controller import PythonController
from fixloop.engine.states import States
from fixloop.engine.work import Recording, Work, multiples_among, record_width, size_of, storage_of
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.learners.controllers.custom import CustomSettings
from fixloop.learners.controllers.law import Start
from fixloop.program.program import Place, Program
from fixloop.settings import Settings

MAX_STEPS = 10_000_000_000
_NO_ROWS = np.empty((0, 0))
_STATE_GROUPS = ("theta", "previous_theta", "previous_gradient", "controller", "datapath")


class _Logging(Settings):
    log: Literal["basic", "full"]
    log_every: int = Field(ge=1, le=MAX_STEPS)
    hessian_every: int = Field(ge=0, le=MAX_STEPS)


class _Advance(Settings):
    steps: int = Field(ge=0, le=MAX_STEPS)
    first_row: NonNegativeInt | None


class Learner:
    """One thread may use it at a time.

    `eager` compiles code for these very formats at once, and `evaluator` forces one for its steps.
    Without `figures` it has no log, and starts sooner for a caller who only records tensors.
    """

    def __init__(
        self,
        loop: Loop,
        theta: ArrayLike,
        log: str = "full",
        log_every: int = 1,
        hessian_every: int = 0,
        *,
        eager: bool = False,
        evaluator: str | None = None,
        figures: bool = True,
    ) -> None:
        logging = _Logging.parse(
            {"log": log, "log_every": log_every, "hessian_every": hessian_every}
        )
        inputs.check_words(loop.precision)
        if logging.hessian_every:
            check_hessian(loop, "hessian_every")
        self.loop, self._eager = loop, eager
        self.log_every, self.hessian_every = logging.log_every, logging.hessian_every
        self.steps_done = 0
        self.stopped = False
        """Whether a non-finite value has ended the run."""
        self._program = loop.program
        if figures:
            self._program = with_figures(
                loop.program, logging.log == "full", loop.has_floating_role
            )
        self._log = format_of_log(self._program)
        self._executor = Executor(self._program, loop.formats_for(self._program), eager, evaluator)
        self._states = States(self._executor)
        self._states["theta"] = inputs.as_theta(loop, theta)
        weights = [weight for weight, _ in loop.unpack(self.theta)]
        self._settings = settings = loop.controller.resolved(Start(loop.rate, weights))
        self._give_settings()
        self._forward: Executor | None = None
        places, limits = pressure_limits(self._program, self._executor.formats)
        self._executor.stored[places] = limits
        self._python = None
        if isinstance(settings, CustomSettings):
            self._python = PythonController(settings.controller, loop, self._executor, self._states)

    def _give_settings(self) -> None:
        given = self._settings.as_inputs
        settings, slices = self._program.settings, storage_of(self._program).slices
        for name, value in (given | self.loop.numbers).items():
            if name in settings:
                self._executor.stored[slices[settings[name]]] = value

    @property
    def theta(self) -> Floats:
        return self._states["theta"]

    @property
    def overflows(self) -> dict[str, list[int]]:
        """Each counter's total for each layer, over all steps."""
        counters = self._program.counters
        totals = np.zeros((len(counters), len(self.loop.layers) - 1), np.int64)
        totals.ravel()[places_of_slots(self._program)] = self._executor.overflows
        return dict(zip(counters, totals.tolist(), strict=True))

    @property
    def underflows(self) -> dict[str, list[int]]:
        """Each layer's total for each role of the optimiser's state (OPTIMIZER-4)."""
        totals: dict[str, list[int]] = {}
        for node in self._states.nodes("underflows"):
            state = self._program.nodes[node].options
            counts = totals.setdefault(state["name"], [0] * len(self.loop.precision))
            counts[state["layer"]] += int(self._executor.view(node).item())
        return totals

    @property
    def lost_updates(self) -> int:
        return int(self._states["totals"][0])

    @property
    def steps_by(self) -> dict[str, int]:
        """How many steps each evaluator has taken."""
        return self._executor.steps_by

    @property
    def controller(self) -> dict[str, Any]:
        """The controller's settings, with every default resolved."""
        return self._settings.model_dump()

    @property
    def state(self) -> dict[str, Any]:
        """All that the next step depends on, besides its batch. A stopped run has no next step."""
        state: dict[str, Any] = {group: self._states[group] for group in _STATE_GROUPS}
        state |= {"step": self.steps_done, "instability": float(self._states["instability"].sum())}
        return state | ({"controller": self._python.state} if self._python else {})

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        inputs.as_theta(self.loop, state["theta"])
        for group in (*_STATE_GROUPS, "instability"):
            if group == "controller" and self._python:
                self._python.state = state[group]
            elif group in state:
                self._states[group] = state[group]
        if len(previous := self._states["previous_theta"]):
            with np.errstate(all="ignore"):
                self._states["movement"] = np.cumsum(np.square(self.theta - previous))[-1]
        self.steps_done, self.stopped = int(state["step"]), False

    def expect(self, steps: int) -> None:
        """Say how many steps are to come, so that a long run is compiled before its first."""
        self._executor.expect(steps)

    def advance(
        self,
        x: ArrayLike,
        y: ArrayLike,
        steps: int,
        first_row: int | None = None,
        outputs: Floats | None = None,
    ) -> Log:
        """Take `steps` more steps, or fewer if the run stops, and return their log.

        `outputs`, of shape steps × batch × outputs, receives each step's ŷ from before its update.
        """
        return self._logged(self.work(x, y, steps, first_row, outputs), self.log_every)[0]

    def step(self, x: ArrayLike, y: ArrayLike) -> dict[str, Any] | None:
        """Take one step on this batch and return its log and all its tensors, or None if void.

        A tensor of a layer is in a list, with None for each layer that lacks it.
        """
        work = self.work(x, y, 1, 0)
        extra = (
            {"input_gradient": self._input_gradient(work)} if self.loop.has_input_gradient else {}
        )
        tensors = self._program.tensors
        log, rows = self._logged(work, 1, tuple(tensor.node for tensor in tensors))
        if self.stopped:
            return None
        opened: dict[str, Any] = {
            "log": {name: it[0].tolist() for name, it in log.items()},
            **extra,
        }
        for tensor, values in zip(tensors, rows, strict=True):
            value = values[0].reshape(self._program.shape_of(tensor))
            if tensor.layer is None:
                opened[tensor.name] = value
            else:
                opened.setdefault(tensor.name, [None] * len(self.loop.precision))[tensor.layer] = (
                    value
                )
        return opened

    def record(
        self,
        x: ArrayLike,
        y: ArrayLike,
        steps: int,
        places: Sequence[Place],
        every: int = 1,
        first_row: int | None = None,
    ) -> list[Floats]:
        """Take steps without a log, and return each place with a flat row for each recorded step.

        The multiples of `every` are recorded. A place is a tensor of the program, or else a field
        of the log that has no layers.
        """
        program = self._program
        nodes = tuple(
            program.by_place[it].node if it in program.by_place else program.marks[f"log.{it}"][0]
            for it in places
        )
        work = self.work(x, y, steps, first_row)
        count = multiples_among(work.first_step, work.steps, every)
        rows = np.empty((count, record_width(program, nodes)))
        return self._split(nodes, self._recorded(work, Recording(nodes, every, rows)))

    def take(self, work: Work, fields: tuple[str, ...], every: int) -> Floats:
        """Take steps that `work` has checked, perhaps for another learner with the same seed.

        Each multiple of `every` gives a row: these fields of the log, which have no layers, and
        then the overflows in each of the program's slots. Without fields there is no row.
        """
        if not fields:
            self._run(work)
            return _NO_ROWS
        nodes = _nodes_of_fields(self._program, fields)
        count = multiples_among(work.first_step, work.steps, every)
        rows = np.empty((count, len(nodes) + len(self._program.slots)))
        return self._recorded(work, Recording(nodes, every, rows))

    def predict(self, x: ArrayLike) -> Floats:
        """The network's output for each row of x, with all its casts. NaN where there is none."""
        outputs: Floats = self.predict_beside([], x)[0]
        return outputs

    def predict_beside(self, others: Sequence["Learner"], x: ArrayLike) -> Floats:
        """Its predictions, and then those of others with its program, formats and seed."""
        rows, loop = inputs.as_rows("x", x, self.loop.layers[0]), self.loop
        if self._forward is None:
            forward = forward_pass(loop.program)[0]
            self._forward = Executor(forward, loop.formats_for(forward), self._eager)
        executor, places = self._forward, _forward_places(loop.program, self._program)
        steps, width = -(-len(rows) // loop.batch), loop.layers[-1]
        outputs = np.full((1 + len(others), steps, loop.batch * width), np.nan)
        for learner, own in zip((self, *others), outputs, strict=True):
            executor.stored[:] = learner._executor.stored[places]
            work = Work(rows, rows, 0, learner.steps_done, steps, loop.seed, None, own)
            while (taken := executor.run(work)) < work.steps:
                work = work.after(taken + 1, loop.batch)
        return outputs.reshape(len(outputs), -1, width)[:, : len(rows)]

    def work(
        self,
        x: ArrayLike,
        y: ArrayLike,
        steps: int,
        first_row: int | None,
        outputs: Floats | None = None,
    ) -> Work:
        """The next steps, with their data checked."""
        loop, request = self.loop, _Advance.parse({"steps": steps, "first_row": first_row})
        x, y = inputs.as_data(loop, x, y)
        row = self.steps_done * loop.batch if request.first_row is None else request.first_row
        if outputs is not None:
            outputs = inputs.as_outputs(loop, outputs, request.steps)
        return Work(x, y, row % len(x), self.steps_done, request.steps, loop.seed, None, outputs)

    def _recorded(self, work: Work, recording: Recording) -> Floats:
        """Take the steps, and return the rows of those that were recorded."""
        taken = self._run(work._replace(recording=recording))
        return recording.rows[: multiples_among(work.first_step, taken, recording.every)]

    def _run(self, work: Work) -> int:
        taken = 0 if self.stopped else (self._python or self._executor).run(work)
        self.steps_done, self.stopped = self.steps_done + taken, self.stopped or taken < work.steps
        return taken

    def _split(self, nodes: tuple[int, ...], rows: Floats) -> list[Floats]:
        ends = accumulate((size_of(self._program, node) for node in nodes), initial=0)
        return [rows[:, start:end] for start, end in pairwise(ends)]

    def _logged(
        self, work: Work, every: int, extra: tuple[int, ...] = ()
    ) -> tuple[Log, list[Floats]]:
        """The log, and the `extra` nodes of the last steps."""
        format, hessians = self._log, None
        table = format.new_table(multiples_among(work.first_step, work.steps, every))
        if self.hessian_every:
            period = math.lcm(self.hessian_every, every)
            hessians = HessianLog(self.loop, self._program, work, every, period)
        nodes = (*extra, *(hessians.nodes if hessians else ()))
        width = sum(size_of(self._program, node) for node in nodes)
        written, extras = 0, list[Floats]()
        while work.steps and not self.stopped:
            part = work.first(format.block * every)
            count = multiples_among(work.first_step, part.steps, every)
            rows = self._recorded(part, format.recording(nodes, width, every, count))
            others = rows[:, :width]
            format.finish(rows[:, width:], table[written : written + len(rows)])
            if hessians:
                hessians.add(written, others[:, -self.loop.parameter_count - 1 :])
            extras = self._split(extra, others.copy()) if extra else extras
            written += len(rows)
            if part is work:
                break
            work = work.after(part.steps, self.loop.batch)
        log = format.columns(table[:written])
        return log | hessians.columns(written) if hessians else log, extras

    def _input_gradient(self, work: Work) -> Floats | None:
        """BACKPASS-3 has a program of its own, so that asking for it can change no result."""
        program = self.loop.input_gradient_program
        executor = Executor(program, self.loop.formats_for(program))
        States(executor)["theta"] = self.theta
        outputs = np.empty((1, self.loop.batch * self.loop.layers[0]))
        taken = executor.run(work._replace(outputs=outputs))
        return outputs.reshape(self.loop.batch, -1) if taken else None


@functools.lru_cache(maxsize=256)
def _nodes_of_fields(program: Program, fields: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(program.marks[f"log.{field}"][0] for field in fields)


@functools.lru_cache(maxsize=256)
def forward_pass(program: Program) -> tuple[Program, list[int]]:
    """The part that gives the output, and which of the whole program's states its own are."""
    needed = program.needed_by(program.marks["output"], through_states=False)
    nodes = (program.nodes[at] for at in needed)
    if any(it.op == "input" and it.options["name"] == "y" for it in nodes):
        raise InputError("datapath: its output depends on the target y, so it cannot predict")
    forward = replace(program.keeping(needed), tensors=(), counted=())
    forward = replace(forward, marks={"output": forward.marks["output"]})
    return forward, [program.states.index(node) for node in needed if node in program.states]


@functools.lru_cache(maxsize=256)
def _forward_places(plain: Program, logged: Program) -> np.ndarray:
    """Where the program with figures stores each value that the forward pass stores."""
    forward, sources = forward_pass(plain)
    nodes = [logged.states[it] for it in sources] + [logged.settings[it] for it in forward.settings]
    slices = storage_of(logged).slices
    places: np.ndarray = np.r_[(slice(0, 0), *(slices[node] for node in nodes))].astype(np.intp)
    return places
