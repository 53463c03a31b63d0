"""`fixloop.train`: one run on arrays."""

import logging
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from fixloop.engine.inputs import as_theta
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta
from fixloop.learners.settings import LearnerSettings
from fixloop.results.run import Run

_logger = logging.getLogger("fixloop")


def train(
    x: ArrayLike,
    y: ArrayLike,
    *,
    layers: Sequence[int],
    theta: ArrayLike | None = None,
    bias: bool = True,
    loss: str | None = None,
    learning_rate: float = 0.05,
    batch: int = 1,
    steps: int = 1000,
    precision: Any = "float",
    controller: Any = "none",
    datapath: Any = "default",
    activation: Any = "relu",
    output_activation: Any = None,
    optimizer: Any = "sgd",
    frozen: Sequence[int] = (),
    weight_rounding: Any = "plain",
    schedule: Any = "constant",
    log: str = "full",
    log_every: int = 1,
    hessian_every: int = 0,
    seed: int = 0,
) -> Run:
    """Train a dense network online, bit for bit as `ap_fixed` firmware would.

    Args:
        x, y: one row a sample. Step t takes the `batch` rows from t·batch on, going round.
        layers: the sizes from input to output, such as [4, 8, 2].
        theta: flat starting parameters: layer by layer, W (out × in) in row order and then b.
            Without it they are drawn from `seed`.
        loss: "mse", "half_sse", or "cross_entropy", for which y holds class numbers or one-hot
            rows. Without it, the datapath's own, which by default is "mse".
        precision: "wide", "tight", "float", one format, or {role: format}.
        controller: a name, {"name": ..., setting: ...}, or a `fixloop.Controller`.
        datapath: the order of casts: "default", "enabol", "eclair", "lms", a function,
            "file.py:function", or {"name": ..., option: ...}.
        activation: "relu", "leaky_relu", "tanh", "sigmoid" or "linear"; or one a hidden layer.
        output_activation: one of those, after the last layer.
        optimizer: "sgd", "momentum" or "adam", or {"name": ..., "weight_decay": ..., ...}.
        frozen: the layers that do not learn, from 0.
        weight_rounding: "plain", "stochastic" (its bits come from `seed`) or "residual".
        schedule: {"name": "step", "inverse_time" or "linear", "steps": ...} lowers the rate.
        log: "full", or "basic" for no percentiles and no rail pressure.
        log_every: log the steps that are a multiple of this. Totals still count every step.
        hessian_every: add Hessian figures this often; 0 for never.

    Raises:
        InputError: for bad settings, shapes or values. A run that meets a non-finite value does
            not raise: it ends early, logs a warning and has `stopped` set.
    """
    loop = Loop.build(**{k: it for k, it in locals().items() if k in LearnerSettings.model_fields})
    loop = loop.with_seed(seed) if loop.is_random else loop
    start = starting_theta(loop, seed) if theta is None else theta
    learner = Learner(loop, start, log, log_every, hessian_every, eager=True)
    entries = learner.advance(x, y, steps)
    if remark := loop.rate_remark:
        _logger.warning("fixloop.train: %s", remark)
    if learner.stopped:
        _logger.warning(
            "fixloop.train stopped at step %d on a non-finite value", learner.steps_done
        )
    drawn = theta is None and isinstance(seed, int)
    call = {"seed": seed} if drawn else {"theta": as_theta(loop, start).tolist()}
    call |= {"steps": int(steps), "log": log, "log_every": learner.log_every}
    call |= {"hessian_every": learner.hessian_every, "controller": learner.controller}
    return Run(
        theta=learner.theta,
        log=entries,
        settings=loop.as_dict() | call,
        steps=learner.steps_done,
        stopped=learner.stopped,
        overflows=learner.overflows,
        lost_updates=learner.lost_updates,
        underflows=learner.underflows,
    )
