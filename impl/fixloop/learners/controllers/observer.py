"""The two-channel gate: its observer, its verdicts and its three arms (GATE-1 to GATE-7).

The engine runs it as the law `observer_gate`, and `fixloop.Gate` through `judge_all`. Both keep a
flat state: the age, then each of `Observer`'s figures for every weight.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import Field, PlainSerializer

from fixloop.learners.controllers.law import ControllerSettings, Law, Scale, register
from fixloop.learners.observation import Seen, sum_of_squares
from fixloop.program.tensor import Tensor
from fixloop.program.tracing import Tracer
from fixloop.settings import Settings

Arm = Literal["off", "entropy_only", "two_channel"]
ARMS: tuple[Arm, ...] = get_args(Arm)
VERDICTS = ("cold", "stable", "released", "oscillating", "diverging", "moving")
COLD, STABLE, RELEASED, OSCILLATING, DIVERGING, MOVING = range(6)
SCALES = (1.0, 0.5, 1.0, 0.3, 0.1, 1.0)
_LN_2 = 0.6931471805599453
_ROOT_HALF = 0.7071067811865476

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
    pass


class Observer(NamedTuple):
    """One tensor's part of the state."""

    entropy: Tensor  # H_t
    last_entropy: Tensor
    change: Tensor  # D_t
    last_change: Tensor


class Watched(NamedTuple):
    """A tensor of weights before its next update."""

    weights: Tensor
    previous: Tensor
    gradient: Tensor
    observed: bool = True


def state_size(weight_count: int) -> int:
    return 1 + len(Observer._fields) * weight_count


def log(t: Tracer, x: Tensor) -> Tensor:
    """The clause's logarithm, which has the same bits on every machine."""
    floor = t.leading_one(x)
    exponent = floor + (t.shift(x, -floor, -1024, 64) >= 2 * _ROOT_HALF)
    mantissa = t.shift(x, -exponent, -1024, 64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = t.real(1 / 21)
    for k in range(19, 0, -2):
        series = series * (ratio * ratio) + 1 / k
    return exponent * _LN_2 + 2 * ratio * series


def entropy(t: Tracer, move: Tensor) -> Tensor:
    counts = (move > 1e-15) & (move < math.inf)
    return t.select(counts, -move * log(t, t.select(counts, move, 1)), t.select(move > 1, -move, 0))


def observe(t: Tracer, old: Observer, tensor: Watched, age: Tensor) -> Observer:
    """The figures after the tensor's last update, which the registers take on."""
    latest = t.select(age > 0, entropy(t, abs(t.real(tensor.weights - tensor.previous))), 0)
    new = Observer(latest, old.entropy, latest - old.last_entropy, old.change)
    return Observer(*map(t.assign, old, new))


def entropy_verdict(t: Tracer, observer: Observer) -> Tensor:
    change, count = observer.change, observer.change.size
    flips = t.total([(change * observer.last_change < 0) & (abs(change) > 0.001)])
    rising = (t.total([change]) / count > 0.01) & (t.total([observer.entropy]) / count > 0.1)
    calm = t.select(t.total([abs(change)]) / count < 0.01, STABLE, MOVING)
    return t.select(10 * flips > 3 * count, OSCILLATING, t.select(rising, DIVERGING, calm))


def drift(t: Tracer, tensor: Watched) -> Tensor:
    size = t.root(sum_of_squares(t, [tensor.weights]))
    return t.root(sum_of_squares(t, [tensor.gradient])) / (size + 1e-8)


def judge_all(
    t: Tracer, settings: Any, tensors: Sequence[Watched], updated: Tensor
) -> list[tuple[Tensor, Tensor]]:
    """Each tensor's verdict and drift. `updated` is 1 if an update lies behind, and else 0."""
    last_age = register(t, "age")
    age = t.assign(last_age, last_age + updated)
    figures = [
        [register(t, name, shape=it.weights.shape) for it in tensors] for name in Observer._fields
    ]
    judged = []
    for tensor, observer in zip(tensors, map(Observer, *figures), strict=True):
        observer = observe(t, observer, tensor, age) if tensor.observed else observer
        verdict = t.constant(MOVING) if settings.arm == "off" else entropy_verdict(t, observer)
        drifted = drift(t, tensor)
        if settings.arm == "two_channel":
            released = (verdict == STABLE) & (drifted > settings.drift_eps)
            verdict = t.select(released, RELEASED, verdict)
        judged.append((t.select(age < 2, COLD, verdict), drifted))
    return judged


def gate(t: Tracer, settings: Any, seen: Seen) -> list[Scale]:
    tensors = [Watched(it, it.previous, it.gradient) for it in seen.learning]
    judged = judge_all(t, settings, tensors, t.step > 0)
    return [Scale(t.lookup(SCALES, verdict)) for verdict, _ in judged]


OBSERVER_GATE = Law(ObserverGateSettings, gate, "GATE-7")
