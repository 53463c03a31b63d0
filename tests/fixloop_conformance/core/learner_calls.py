"""Drawn runs with activations, optimisers and the other choices of a learner, and their check."""

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import share, words
from fixloop_conformance.harness.agreement import THETA, check_run, check_trace, trained
from fixloop_conformance.harness.calls import Call, call, layer_sizes
from fixloop_conformance.harness.choices import Choices
from fixloop_conformance.harness.datapath_calls import NO_CONTROLLER, REGIMES, runs
from fixloop_conformance.harness.reference import Expected, expect, learner_of, loop_of, starts
from fixloop_oracle.formats import Fixed

# Each option is drawn from these values, or left to its default. The first ones give ties.
ACTIVATIONS = {
    "relu": {},
    "linear": {},
    "leaky_relu": {"slope": [0.5, 0.125, 0.3, 1]},
    "tanh": {"table_size": [16, 64, 65536]},
    "sigmoid": {"table_size": [16, 64, 65536]},
}
_DECAY = {"weight_decay": [0.5, 0.01, 1]}
OPTIMIZERS = {
    "sgd": _DECAY,
    "momentum": {"beta": [0.5, 0.3, 0], **_DECAY},
    "adam": {"beta1": [0.5, 0], "beta2": [0.75, 0.3], "epsilon": [0.125, 1e-3], **_DECAY},
}
ROUNDINGS = {"stochastic": {"bits": [1, 3, 24]}, "residual": {"bits": [1, 3, 24]}}
_FLOOR = {"floor": [0.5, 0.3]}
SCHEDULES = {"step": {"factor": [0.75, 0.1], **_FLOOR}, "inverse_time": _FLOOR, "linear": _FLOOR}
FILTER_OPTIONS = {
    "sign_error": [True],
    "normalised": [True],
    "epsilon": [0.5, 1e-9],
    "leak": [0.5, 0.01],
    "delay": [1, 2],
}
# The standard role whose sizes suit each new one.
_SIZED_AS = {
    "activated": "activation",
    "activation_slope": "weight",
    "activation_table": "input",
    "softmax_table": "input",
    "softmax_sum": "weight",
    "probability": "input",
    "coefficient": "rate",
    "decayed_gradient": "gradient",
    "velocity": "gradient",
    "first_moment": "gradient",
    "second_moment": "gradient",
    "moment_root": "gradient",
    "fine_weight_update": "update",
    "fine_bias_update": "update",
    "weight_residual": "update",
    "bias_residual": "update",
    "energy": "accumulator",
}
_FIGURES = (
    *("loss", "output_error", "curvature", "instability", "alpha", "alpha_least", "infeasible"),
    *("cosine", "budget_cosine", "gain", "gradient_norm", "layer_gradient_norm", "update_norm"),
    *("activation_min", "activation_max", "gradient_min", "gradient_p50", "layer_lost_updates"),
)
_OF_THE_NETWORK = ("coefficient", "energy")


def _options(choose: Choices, values: dict) -> dict:
    return {key: choose.one_of(drawn) for key, drawn in values.items() if choose.sometimes(50)}


def _choice(choose: Choices, menu: dict, names=()) -> dict:
    name = choose.one_of(names or list(menu))
    return {"name": name} | _options(choose, menu[name])


def _activation(choose, case, names):
    hidden = [_choice(choose, ACTIVATIONS, names) for _ in case["layers"][2:]]
    return {"activation": hidden[0] if hidden and choose.sometimes(30) else hidden}


def _output_activation(choose, case, names):
    return {"output_activation": _choice(choose, ACTIVATIONS, names)}


def _cross_entropy(choose, case, names):
    """A last layer of one unit gains a second, whose parameters are 1/2."""
    *hidden, outputs = case["layers"]
    layers = [*hidden, classes := max(outputs, 2)]
    more = sum(layer_sizes(layers, case["bias"])) - len(case["theta"])
    y = np.array([[choose.between(0, classes - 1)] for _ in case["y"]], dtype=float)
    if choose.sometimes(40):
        smoothing = choose.one_of([0, 0.25])
        y = (y == np.arange(classes)) * (1 - smoothing) + smoothing / classes
    theta = np.append(case["theta"], [0.5] * more)
    return {"loss": "cross_entropy", "layers": layers, "theta": theta, "y": y}


def _optimizer(choose, case, names):
    optimizer = _choice(choose, OPTIMIZERS, names)
    return {"optimizer": {"weight_decay": 0.25} | optimizer if names == ("sgd",) else optimizer}


def _frozen(choose, case, names):
    """Some layer still learns."""
    depth = len(case["layers"]) - 1
    return {"frozen": sorted({choose.between(0, depth - 1) for _ in range(depth - 1)})}


def _weight_rounding(choose, case, names):
    seed = choose.one_of([0, 1, 2**32 + 5])
    return {"weight_rounding": _choice(choose, ROUNDINGS, names), "seed": seed}


def _schedule(choose, case, names):
    return {"schedule": _choice(choose, SCHEDULES, names) | {"steps": choose.between(1, 3)}}


def _filter(choose, case, names):
    wanted = {name: choose.one_of(FILTER_OPTIONS[name]) for name in names}
    return {"datapath": {"name": "lms"} | _options(choose, FILTER_OPTIONS) | wanted}


_SETTINGS = {
    "activation": _activation,
    "output_activation": _output_activation,
    "cross_entropy": _cross_entropy,
    "optimizer": _optimizer,
    "frozen": _frozen,
    "weight_rounding": _weight_rounding,
    "schedule": _schedule,
    "filter": _filter,
}
_TAKEN_BY = {
    "default": [name for name in _SETTINGS if name != "filter"],
    "lms": ["weight_rounding", "schedule", "filter"],
    "enabol": ["schedule"],
    "eclair": ["schedule"],
}


@st.composite
def learners(draw, datapath="default", controllers=NO_CONTROLLER, regimes=REGIMES, **wanted):
    """A few steps with each `wanted` setting, as one of the names given, and with some others."""
    choose = Choices(draw)
    regime = choose.one_of(regimes)
    least_layers = 3 if {"activation", "frozen"} & set(wanted) else 2
    drawn = runs(datapath, controllers, [regime], named_percent=50)
    case = draw(drawn.filter(lambda case: len(case["layers"]) >= least_layers))
    for setting in _TAKEN_BY[datapath]:
        clashes = {setting, *wanted, *case} >= {"cross_entropy", "output_activation"}
        if setting in wanted or (not clashes and choose.sometimes(20)):
            case = case.but(**_SETTINGS[setting](choose, case, wanted.get(setting, ())))
    _keep_every_bit_defined(choose, case)
    _name_new_roles(choose, case, words.REGIMES[regime])
    return case


def _keep_every_bit_defined(choose: Choices, case: Call) -> None:
    """Take exp and tanh from tables, and keep STREAMING-1 from resting on a logarithm."""
    if not starts(case.but(controller="none")):
        return
    loop = loop_of(case.but(controller="none"))
    is_classifier = loop.loss == "cross_entropy"
    for layer, activation in enumerate(loop.choices.activations):
        is_smooth = "table_size" in activation if activation else is_classifier
        if is_smooth and not isinstance(loop.format("activation", layer), Fixed):
            _override(case, layer)["activation"] = words.roomy(choose, "activation")
    if is_classifier and case["controller"]["name"] == "streaming_throttle":
        case["controller"] = case["controller"] | {"polyak": 1e30}


def _name_new_roles(choose: Choices, case: Call, kinds: list) -> None:
    """Half of the roles follow. The others are named, for the network or for a layer."""
    in_use = loop_of(case).precision[0] if starts(case) else ()
    for role in (role for role in _SIZED_AS if role in in_use and choose.sometimes(50)):
        by_layer = role not in _OF_THE_NETWORK and choose.sometimes(25)
        layer = choose.between(0, len(case["layers"]) - 2)
        roles = _override(case, layer) if by_layer else case["precision"]
        roles[role] = words.format_for(choose, kinds, _SIZED_AS[role])


def _override(case: Call, layer: int) -> dict:
    return case["precision"].setdefault("layers", {}).setdefault(str(layer), {})


def check_learner(subject, case: Call) -> Expected:
    """θ, what steers it, the figures that a choice can change, and every count."""
    __tracebackhide__ = True
    counters = learner_of(case).overflows if starts(case) else ()
    counted = [f"{kind}_{counter}" for kind in ("overflow", "rail") for counter in counters]
    totals = "stopped", "overflows", "underflows", "total_lost"
    expected = check_run(subject, case, *THETA, *_FIGURES, *counted, *totals)
    share("runs that overflow", int(expected.overflows > 0), 1, at_least=0.15)
    return expected


def check_tensors(subject, case: Call) -> Expected:
    """Every tensor that the oracle gives a value."""
    __tracebackhide__ = True
    first = expect(case.but(steps=1), log="basic").steps if starts(case) else []
    opened = {name: it for name, it in (first[0] if first else {}).items() if name != "log"}
    names = [name for name, layers in opened.items() if not isinstance(layers, list) or any(layers)]
    return check_trace(subject, case, *names)


def one_weight(theta=0.0, target=1.0, **changes) -> Call:
    """ŷ = θ, so G = θ − y."""
    return call([[1]], [[target]], layers=[1, 1], theta=[theta], **changes)


def thetas(subject, case: Call, steps: int) -> list[float]:
    """The first parameter after each step."""
    return [step["weight"][0].item() for step in subject.trace(**case.but(steps=steps))]


def check_refused(subject, case: Call, **changes) -> None:
    """The call is accepted, and with these changes it is not."""
    __tracebackhide__ = True
    trained(subject, case)
    with pytest.raises(ValueError):  # noqa: PT011  the spec fixes no wording
        subject.train(**case.but(**changes))
