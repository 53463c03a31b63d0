"""`fixloop.train`: one run on arrays."""

import logging
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from fixloop.engine.inputs import as_theta
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.engine.starting import starting_theta
from fixloop.errors import InputError
from fixloop.learners.settings import LearnerSettings
from fixloop.models.reading import ModelFile
from fixloop.models.scaling import InputScaling
from fixloop.models.settings import with_model
from fixloop.results.run import Run

_logger = logging.getLogger("fixloop")
_KEYS = (*LearnerSettings.model_fields, "theta", "input_scaling")


def train(
    x: ArrayLike,
    y: ArrayLike,
    *,
    layers: Sequence[int] | None = None,
    model: Any = None,
    theta: ArrayLike | None = None,
    bias: bool | None = None,
    loss: str | None = None,
    learning_rate: float = 0.05,
    batch: int = 1,
    steps: int = 1000,
    precision: Any = None,
    controller: Any = "none",
    datapath: Any = "default",
    activation: Any = None,
    output_activation: Any = None,
    optimizer: Any = "sgd",
    frozen: Sequence[int] = (),
    weight_rounding: Any = "plain",
    schedule: Any = "constant",
    input_scaling: Any = None,
    log: str = "full",
    log_every: int = 1,
    hessian_every: int = 0,
    seed: int = 0,
) -> Run:
    """Train a dense network online, bit for bit as `ap_fixed` firmware would.

    Args:
        x, y: one row a sample. Step t takes the `batch` rows from t·batch on, going round.
        layers: the sizes from input to output, such as [4, 8, 2].
        model: an .onnx or .npz file, or an hls4ml project, which gives `layers`, `bias`, the
            activations and θ. An hls4ml project also gives `precision`, unless you do.
        theta: flat starting parameters: layer by layer, W (out × in) in row order and then b.
            Without it they are drawn from `seed`.
        bias: whether the layers have biases. By default they do.
        loss: "mse", "half_sse", or "cross_entropy", for which y holds class numbers or one-hot
            rows. Without it, the datapath's own, which by default is "mse".
        precision: "wide", "tight", "float" (the default), one format, or {role: format}.
        controller: a name, {"name": ..., setting: ...}, or a `fixloop.Controller`.
        datapath: the order of casts: "default", "enabol", "eclair", "lms", a function,
            "file.py:function", or {"name": ..., option: ...}.
        activation: "relu" (the default), "leaky_relu", "tanh", "sigmoid" or "linear"; or one a
            hidden layer.
        output_activation: one of those, after the last layer.
        optimizer: "sgd", "momentum" or "adam", or {"name": ..., "weight_decay": ..., ...}.
        frozen: the layers that do not learn, from 0.
        weight_rounding: "plain", "stochastic" (its bits come from `seed`) or "residual".
        schedule: {"name": "step", "inverse_time" or "linear", "steps": ...} lowers the rate.
        input_scaling: {"offset": [...], "divisor": [...]}, applied to x before the first layer.
        log: "full", or "basic" for no percentiles and no rail pressure.
        log_every: log the steps that are a multiple of this. Totals still count every step.
        hessian_every: add Hessian figures this often; 0 for never.

    Raises:
        InputError: for bad settings, shapes or values. A run that meets a non-finite value does
            not raise: it ends early, logs a warning and has `stopped` set.
    """
    keys = _settings(model, locals())
    theta, input_scaling = keys.pop("theta", None), keys.pop("input_scaling", None)
    loop = Loop.build(**keys)
    if input_scaling is not None:
        scaling = InputScaling.parse(input_scaling, "input_scaling")
        scaling.check_inputs(loop.layers[0])
        x, input_scaling = scaling(x), scaling.as_dict()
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
    call |= {"input_scaling": input_scaling} if input_scaling else {}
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


def _settings(model: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords that describe the learner and its start, with the model's own filled in."""
    given = {key: keywords[key] for key in _KEYS if keywords[key] is not None}
    if model is None and "layers" not in given:
        raise InputError("give `layers`, or a `model` that has them")
    return given if model is None else with_model(ModelFile.of(model).read(), given)
