"""The two-channel gate: its observer, its verdicts and its three arms (GATE-1 to GATE-7).

The engine runs it as the law `observer_gate`, and `fixloop.Gate` through `judge_all`. Both keep a
flat state: the age, then each of `Observer`'s figures for every weight.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer

from fixloop.compiler.jit import entry, inline, kernel
from fixloop.compiler.record import Floats, Integers
from fixloop.controllers.law import (
    PER_PARAMETER,
    ControllerSettings,
    Decision,
    Law,
    Observation,
    Start,
    sum_of_squares,
)
from fixloop.settings import Settings

Arm = Literal["off", "entropy_only", "two_channel"]
ARMS: tuple[Arm, ...] = get_args(Arm)
OFF, ENTROPY_ONLY, TWO_CHANNEL = range(3)

VERDICTS = ("cold", "stable", "released", "oscillating", "diverging", "moving")
COLD, STABLE, RELEASED, OSCILLATING, DIVERGING, MOVING = range(6)
SCALES = (1.0, 0.5, 1.0, 0.3, 0.1, 1.0)

_LN_2 = 0.6931471805599453
_ROOT_HALF_BITS = int(np.float64(0.7071067811865476).view(np.int64))
_SERIES = tuple(1 / k for k in range(21, 0, -2))

# JSON has no infinity, so that threshold is written as text, which is also read back.
Threshold = Annotated[
    float,
    Field(gt=0, allow_inf_nan=True),
    PlainSerializer(lambda value: value if value < math.inf else "inf", return_type=float | str),
]


class GateSettings(Settings):
    arm: Arm = "two_channel"
    drift_eps: Threshold = 0.001


class ObserverGateSettings(GateSettings, ControllerSettings):
    def first_state(self, start: Start) -> Floats:
        return np.zeros(state_size(len(start.network.theta)))


class Observer(NamedTuple):
    """One tensor's part of the state."""

    entropy: Floats  # H_t
    last_entropy: Floats
    change: Floats  # D_t
    last_change: Floats


_FIGURES = len(Observer._fields)


class Moment(NamedTuple):
    """All that a verdict depends on, with the tensors laid end to end."""

    arm: int
    drift_eps: float
    state: Floats  # its age already counts the update from `previous_weights` to `weights`
    previous_weights: Floats
    weights: Floats
    gradient: Floats


def state_size(weight_count: int) -> int:
    return 1 + _FIGURES * weight_count


@inline
def observer_of(state: Floats, start: int, stop: int) -> Observer:
    count = (len(state) - 1) // _FIGURES
    return Observer(
        state[1:][start:stop],
        state[1 + count :][start:stop],
        state[1 + 2 * count :][start:stop],
        state[1 + 3 * count :][start:stop],
    )


@inline
def log(x: float) -> float:
    """The clause's logarithm: the same bits on every machine, and it vectorises."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for i in range(len(_SERIES)):
        series = series * (ratio * ratio) + _SERIES[i]
    return float(exponent * _LN_2 + 2.0 * ratio * series)


@inline
def entropy(move: float) -> float:
    return -move * log(move) if move > 1e-15 else 0.0


@kernel
def observe(observer: Observer, old: Floats, new: Floats) -> None:
    for i in range(len(new)):
        latest = entropy(abs(new[i] - old[i]))
        observer.last_change[i] = observer.change[i]
        observer.change[i] = latest - observer.last_entropy[i]
        observer.last_entropy[i] = observer.entropy[i]
        observer.entropy[i] = latest


@kernel
def entropy_verdict(observer: Observer) -> int:
    count = len(observer.entropy)
    flips = 0
    total_entropy = total_change = total_unrest = 0.0
    for i in range(count):
        change = observer.change[i]
        flips += (change * observer.last_change[i] < 0.0) & (abs(change) > 0.001)
        total_entropy += observer.entropy[i]
        total_change += change
        total_unrest += abs(change)
    if 10 * flips > 3 * count:
        return OSCILLATING
    if total_change / count > 0.01 and total_entropy / count > 0.1:
        return DIVERGING
    return STABLE if total_unrest / count < 0.01 else MOVING


@kernel
def drift(weights: Floats, gradient: Floats) -> float:
    return math.sqrt(sum_of_squares(gradient)) / (math.sqrt(sum_of_squares(weights)) + 1e-8)


@kernel
def judge(moment: Moment, start: int, stop: int, observed: bool) -> tuple[int, float]:
    """Observe one tensor's last update, and return its verdict and its drift."""
    age, observer = moment.state[0], observer_of(moment.state, start, stop)
    weights = moment.weights[start:stop]
    if observed and age > 0:
        observe(observer, moment.previous_weights[start:stop], weights)
    drifted = drift(weights, moment.gradient[start:stop])
    if age < 2 or start == stop:
        return COLD, drifted
    verdict = MOVING if moment.arm == OFF else entropy_verdict(observer)
    if verdict == STABLE and moment.arm == TWO_CHANNEL and drifted > moment.drift_eps:
        verdict = RELEASED
    return verdict, drifted


@entry
def judge_all(
    moment: Moment, edges: Integers, observed: NDArray[np.bool_], verdicts: Integers, drifts: Floats
) -> None:
    """Judge each tensor between two neighbouring `edges`."""
    for i in range(len(verdicts)):
        verdicts[i], drifts[i] = judge(moment, edges[i], edges[i + 1], observed[i])


@kernel
def gate(settings: Any, state: Floats, observation: Observation, scales: Floats) -> Decision:
    state[0] += observation.step > 0
    moment = Moment(
        int(settings.arm),
        settings.drift_eps,
        state,
        observation.previous_theta,
        observation.theta,
        observation.gradient,
    )
    for layer in observation.network.layers:
        start = layer.first_parameter
        for length in (layer.weight.length, layer.bias.length):
            verdict, _ = judge(moment, start, start + length, True)
            scales[start : start + length] = SCALES[verdict]
            start += length
    return Decision(PER_PARAMETER, False)


OBSERVER_GATE = Law(ObserverGateSettings, gate)
