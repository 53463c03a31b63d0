"""A run in progress, and `train` for a whole run in one call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fixloop_oracle import (
    additions,
    classification,
    controllers,
    datapath,
    logs,
    memory,
    optimizers,
)
from fixloop_oracle import step as stepping
from fixloop_oracle.arithmetic import ZERO, Matrix, NonFinite, Refusal, Scalar, Vector, exact
from fixloop_oracle.datapaths.parts import Rows
from fixloop_oracle.loop import Loop
from fixloop_oracle.step import State, Step


class Learner:
    def __init__(
        self,
        loop: Loop,
        theta: Sequence[Scalar],
        log: str = "full",
        log_every: int = 1,
        hessian_every: int = 0,
    ) -> None:
        if hessian_every and len(loop.layers) > 2 and loop.datapath.get("hidden") == "linear":
            raise Refusal("the oracle's Hessian is that of a network with ReLUs")
        self.loop = loop
        self.log, self.log_every, self.hessian_every = log, log_every, hessian_every
        start = datapath.starting_theta(loop, theta)
        self.controller = controllers.resolve(loop, start)
        law = controllers.laws()[self.controller["name"]]
        of_law = law.start(self.controller, loop) if law.start else []
        nothing, calm = (
            ([ZERO] * len(start), [ZERO] * loop.learning_count),
            loop.arithmetic.number(0),
        )
        kept = loop.design.start(loop), additions.start(loop)
        self._state = State(0, start, *nothing, calm, of_law, *kept)
        self.stopped = False
        counters = stepping.counters(loop, self.controller)
        self.overflows = {name: [0] * len(loop.precision) for name in counters}
        states = optimizers.STATES[loop.choices.optimizer["name"]] if loop.learning_layers else ()
        self.underflows = {role: [0] * len(loop.precision) for role in states}
        self.lost_updates = 0

    @property
    def theta(self) -> Vector:
        return list(self._state.theta)

    @property
    def steps_done(self) -> int:
        return self._state.step

    @property
    def state(self) -> dict[str, Any]:
        state = self._state._asdict()
        state["datapath"] = memory.flattened(self.loop, state.pop("kept") | self._own_memory)
        return state if self.loop.learning_layers else state | {"previous_theta": []}

    @state.setter
    def state(self, given: Mapping[str, Any]) -> None:
        number, values = self.loop.arithmetic.number, list(map(exact, given.get("datapath", ())))
        kept = memory.restored(self.loop, self._state.kept | self._own_memory, values)
        earlier = given["previous_theta" if self.loop.learning_layers else "theta"]
        self._state = State(
            step=int(given["step"]),
            theta=list(map(exact, given["theta"])),
            previous_theta=list(map(exact, earlier)),
            previous_gradient=list(map(exact, given["previous_gradient"])),
            instability=number(given["instability"]),
            controller=list(map(number, given["controller"])),
            datapath=kept.pop("datapath"),
            kept=kept,
        )
        self.stopped = False

    @property
    def _own_memory(self) -> dict[str, Vector]:
        return {"datapath": self._state.datapath}

    def predict(self, x: Rows) -> Matrix:
        """The forward pass, which changes and counts nothing. May raise NonFinite."""
        loop, layers = self.loop, self.loop.unpack(self.theta)
        return loop.design.forward(loop, layers, self._state.datapath, x, loop.casts())[-1].output

    def step(self, x: Rows, y: Rows) -> dict[str, Any] | None:
        """One step opened up: its tensors by layer, any `input_gradient`, `log`. None if void."""
        step = self._take(x, self._targets(y))
        if step is None:
            return None
        return (
            stepping.tensors(step)
            | self._input_gradient(step)
            | self._rate(step)
            | dict(step.decision.tensors)
            | {"log": self._record(step)}
        )

    def advance(
        self, x: Rows, y: Rows, steps: int, first_row: int | None = None, outputs: Any = None
    ) -> dict[str, list[Any]]:
        """Take steps, and return each field as a list over the logged ones among them.

        `outputs[k]` is set to the ŷ of the kth step taken, before its update.
        """
        batch, y = self.loop.batch, self._targets(y)
        first_row = self.steps_done * batch if first_row is None else first_row
        log: dict[str, list[Any]] = {}
        for taken in range(steps):
            rows = datapath.batch_rows(first_row + taken * batch, batch, len(x))
            step = self._take([x[row] for row in rows], [y[row] for row in rows])
            if step is None:
                break
            if outputs is not None:
                outputs[taken] = step.proposal.passes[-1].output
            if logs.is_logged(step.seen.step, self.log_every):
                for name, value in self._record(step).items():
                    log.setdefault(name, []).append(value)
        return log

    def _targets(self, y: Rows) -> Rows:
        if self.loop.loss != "cross_entropy":
            return y
        return [classification.label_row(row, self.loop.layers[-1]) for row in y]

    def _rate(self, step: Step) -> dict[str, Any]:
        is_scheduled = "schedule" in self.loop.choices.changed()
        return {"learning_rate": step.seen.loop.rate} if is_scheduled else {}

    def _take(self, x: Rows, y: Rows) -> Step | None:
        """DATAPATH-9: a void step stops the run and leaves no other trace."""
        if not len(x) == len(y) == self.loop.batch:
            raise Refusal(f"a step takes {self.loop.batch} rows of x and of y")
        if self.stopped:
            return None
        x, y = ([list(map(exact, row)) for row in rows] for rows in (x, y))
        try:
            step = stepping.take(self.loop, self.controller, self._state, x, y)
        except NonFinite:
            self.stopped = True
            return None
        self._state = stepping.next_state(self._state, step)
        self._count(step)
        return step

    def _count(self, step: Step) -> None:
        self.lost_updates += sum(logs.lost_updates(step))
        for name, counts in logs.overflow_counts(step).items():
            self.overflows[name] = [
                a + b for a, b in zip(self.overflows[name], counts, strict=True)
            ]
        for role, totals in self.underflows.items():
            pairs = zip(totals, step.proposal.casts, strict=True)
            self.underflows[role] = [total + q.named[role].underflows for total, q in pairs]

    def _record(self, step: Step) -> logs.Record:
        return logs.record(step, self.controller, self.log == "full", self.hessian_every)

    def _input_gradient(self, step: Step) -> dict[str, Any]:
        """None if it leaves binary64: asking for g_x cannot make a step void."""
        formula = self.loop.design.input_gradient
        if formula is None or not step.proposal.deltas[0]:
            return {}
        weight, delta = step.proposal.layers[0].weight, step.proposal.deltas[0]
        try:
            return {"input_gradient": formula(self.loop, weight, delta)}
        except NonFinite:
            return {"input_gradient": None}


@dataclass(frozen=True)
class Run:
    theta: Vector
    log: dict[str, list[Any]]
    steps: int
    stopped: bool
    overflows: dict[str, list[int]]
    lost_updates: int
    underflows: dict[str, list[int]]


def train(
    x: Rows,
    y: Rows,
    *,
    theta: Sequence[Scalar],
    steps: int,
    log: str = "full",
    log_every: int = 1,
    hessian_every: int = 0,
    **loop: Any,
) -> Run:
    """The remaining keywords are those of `Loop.build`."""
    learner = Learner(Loop.build(**loop), theta, log, log_every, hessian_every)
    fields = learner.advance(x, y, steps)
    totals = learner.overflows, learner.lost_updates, learner.underflows
    return Run(learner.theta, fields, learner.steps_done, learner.stopped, *totals)
