"""What the oracle and the golden vectors say about a call."""

import json
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from fixloop_compare.bounds import gamma
from fixloop_conformance.harness.calls import Call
from fixloop_oracle import backpass, datapath
from fixloop_oracle.arithmetic import Refusal
from fixloop_oracle.datapaths.default import SETTINGS
from fixloop_oracle.learner import Learner
from fixloop_oracle.loop import Loop

_LOOP_KEYS = (
    "layers",
    "bias",
    "loss",
    "learning_rate",
    "batch",
    "precision",
    "controller",
    "datapath",
    *SETTINGS,
    "seed",
)


class Expected(NamedTuple):
    learner: Learner  # after the run
    steps: list[dict[str, Any]]  # opened up; a void one is left out
    thetas: list[list]  # before each step, and after the last

    def total(self, *fields: str) -> int:
        """The sum of some per-layer counts over the run."""
        return sum(sum(step["log"][field]) for step in self.steps for field in fields)

    @property
    def overflows(self) -> int:
        return sum(map(sum, self.learner.overflows.values()))


def loop_of(call: dict, real: bool = False) -> Loop:
    return Loop.build(**{key: call[key] for key in _LOOP_KEYS if key in call}, real=real)


def learner_of(call: Call, real: bool = False, log: str = "full") -> Learner:
    """The oracle before its first step: it has cast θ and resolved the controller's defaults."""
    hessian_every = call.get("hessian_every", 0)
    return Learner(loop_of(call, real), call["theta"].tolist(), log, hessian_every=hessian_every)


def starts(call: Call) -> bool:
    """Whether the spec accepts the call. Zero weights, say, give a rail no default limit."""
    try:
        learner_of(call)
    except Refusal:
        return False
    return True


def expect(call: Call, real: bool = False, log: str = "full") -> Expected:
    learner, batch = learner_of(call, real, log), call["batch"]
    steps, thetas = [], [learner.theta]
    for number in range(call["steps"]):
        rows = datapath.batch_rows(number * batch, batch, len(call["x"]))
        if step := learner.step(call["x"][rows].tolist(), call["y"][rows].tolist()):
            steps.append(step)
            thetas.append(learner.theta)
    return Expected(learner, steps, thetas)


def largest_eigenvalue(call: dict) -> float:
    """At least λ_max of one layer on all rows of x, and within HESSIAN-3 of it."""
    loop = loop_of(call)
    rows = np.array(datapath.cast_batch(call["x"].tolist(), loop.casts()[0].input), dtype=float)
    rows = np.pad(rows, ((0, 0), (0, int(loop.bias))), constant_values=1)
    factor = float(backpass.loss_factor(loop)) / len(rows)
    block, sizes = factor * rows.T @ rows, factor * abs(rows.T) @ abs(rows)
    error = gamma(len(rows) + 4 + 8 * len(block) ** 2) * np.linalg.norm(sizes)
    return np.linalg.eigvalsh(block)[-1] + error


def vectors(name: str) -> list[dict[str, Any]]:
    """The lines of a file of golden vectors."""
    text = (files("fixloop_spec") / "vectors" / name).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()]
