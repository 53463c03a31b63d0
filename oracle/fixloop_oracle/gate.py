"""GATE-1 to GATE-7: the observer, its verdicts, and the gate as a controller."""

import math
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from fixloop_oracle.arithmetic import BINARY64, Arithmetic, Refusal, Scalar, Vector
from fixloop_oracle.loop import Loop
from fixloop_oracle.observation import Decision, Observation, Settings

ARMS = ("off", "entropy_only", "two_channel")
DEFAULTS = {"arm": "two_channel", "drift_eps": 0.001}


class Figures(NamedTuple):
    """What the observer keeps of one weight."""

    entropy: Scalar = 0.0
    last_entropy: Scalar = 0.0
    change: Scalar = 0.0
    last_change: Scalar = 0.0


def log(x: float) -> float:
    """GATE-1's logarithm, in binary64."""
    if x == math.inf:
        return x
    m, e = math.frexp(x)
    if m < 0.7071067811865476:
        m, e = 2 * m, e - 1
    s = (m - 1) / (m + 1)
    q = s * s
    p = 1 / 21
    for k in range(19, 0, -2):
        p = p * q + 1 / k
    return e * 0.6931471805599453 + 2 * s * p


def entropy(move: Scalar, arithmetic: Arithmetic) -> Scalar:
    """GATE-1. Real-valued runs take the true logarithm."""
    if not move > 1e-15:
        return 0.0
    return -move * (log(move) if arithmetic is BINARY64 else arithmetic.context.log(move))


def observe(figures: Figures, difference: Scalar, arithmetic: Arithmetic) -> Figures:
    """GATE-2, for a weight that changed by `difference`."""
    latest = entropy(abs(difference), arithmetic)
    return Figures(latest, figures.entropy, latest - figures.last_entropy, figures.change)


def mean(values: list[Scalar], arithmetic: Arithmetic) -> Scalar:
    return arithmetic.total(values) / len(values)


def is_cold(age: Scalar, tensor: list[Figures]) -> bool:
    return bool(age < 2 or not tensor)


def flips(weight: Figures) -> bool:
    return bool(weight.change * weight.last_change < 0 and abs(weight.change) > 0.001)


def is_oscillating(tensor: list[Figures]) -> bool:
    return 10 * sum(map(flips, tensor)) > 3 * len(tensor)


def is_diverging(tensor: list[Figures], arithmetic: Arithmetic) -> bool:
    rising = mean([weight.change for weight in tensor], arithmetic) > 0.01
    return bool(rising and mean([weight.entropy for weight in tensor], arithmetic) > 0.1)


def is_stable(tensor: list[Figures], arithmetic: Arithmetic) -> bool:
    return bool(mean([abs(weight.change) for weight in tensor], arithmetic) < 0.01)


def entropy_verdict(age: Scalar, tensor: list[Figures], arithmetic: Arithmetic) -> str:
    """GATE-3."""
    if is_cold(age, tensor):
        return "cold"
    if is_oscillating(tensor):
        return "oscillating"
    if is_diverging(tensor, arithmetic):
        return "diverging"
    return "stable" if is_stable(tensor, arithmetic) else "moving"


def scale(verdict: str) -> float:
    return {"oscillating": 0.3, "diverging": 0.1, "stable": 0.5}.get(verdict, 1.0)


def drift(weights: list[Scalar], gradient: list[Scalar], arithmetic: Arithmetic) -> Scalar:
    return arithmetic.norm(gradient) / (arithmetic.norm(weights) + 1e-8)


def release(verdict: str, drifted: Scalar, drift_eps: float) -> str:
    """GATE-4."""
    return "released" if verdict == "stable" and drifted > drift_eps else verdict


def arm_verdict(arm: str, verdict: str, drifted: Scalar, drift_eps: float) -> str:
    """GATE-5, from the verdict of GATE-3."""
    if arm == "off":
        return "cold" if verdict == "cold" else "moving"
    return release(verdict, drifted, drift_eps) if arm == "two_channel" else verdict


def checked(settings: Settings) -> tuple[str, float]:
    """The arm and the threshold, which may be written as text because JSON has no infinity."""
    arm, drift_eps = settings["arm"], float(settings["drift_eps"])
    if arm not in ARMS or not drift_eps > 0:
        raise Refusal(f"no gate has the arm {arm!r} and the threshold {drift_eps}")
    return arm, drift_eps


class Seen(NamedTuple):
    """One tensor before an update. `differences` is None if its last update is not observed."""

    weights: list[Scalar]
    gradient: list[Scalar]
    differences: list[Scalar] | None


def judge(
    settings: Settings, age: Scalar, tensor: list[Figures], seen: Seen, arithmetic: Arithmetic
) -> tuple[str, list[Figures]]:
    """Observe one tensor's last update. Return its verdict and its new figures."""
    arm, drift_eps = checked(settings)
    if seen.differences is not None:
        tensor = [observe(*pair, arithmetic) for pair in zip(tensor, seen.differences, strict=True)]
    drifted = drift(seen.weights, seen.gradient, arithmetic)
    return arm_verdict(arm, entropy_verdict(age, tensor, arithmetic), drifted, drift_eps), tensor


class State(NamedTuple):
    """GATE-6. The lists run over the tensors."""

    age: int
    figures: list[list[Figures]]
    weights: list[list[float]]


def resume(state: State) -> State:
    """GATE-6: a gate takes over every part of the state."""
    return State(state.age, [list(tensor) for tensor in state.figures], state.weights)


def step(
    settings: Settings,
    state: State | None,
    weights: list[list[float]],
    gradients: list[list[float]],
    unobserved: Collection[int] = (),
) -> tuple[list[str], State]:
    """A free-standing gate in binary64, whose state is None at first."""
    age = state.age + 1 if state else 0
    verdicts, figures = [], []
    for i, (tensor, gradient) in enumerate(zip(weights, gradients, strict=True)):
        differences = None
        if state and i not in unobserved:
            differences = [new - old for new, old in zip(tensor, state.weights[i], strict=True)]
        before = state.figures[i] if state else [Figures()] * len(tensor)
        verdict, after = judge(settings, age, before, Seen(tensor, gradient, differences), BINARY64)
        verdicts.append(verdict)
        figures.append(after)
    return verdicts, State(age, figures, weights)


def flat_state(age: Scalar, figures: Sequence[Figures]) -> list[Scalar]:
    """GATE-7's order."""
    return [age, *(value for column in zip(*figures, strict=True) for value in column)]


def tensor_sizes(loop: Loop) -> list[int]:
    """GATE-7: W and b are each a tensor."""
    return [size for _, _, size in loop.learning_tensors]


def defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    checked(DEFAULTS | given)
    return dict(DEFAULTS)


def start(settings: Settings, loop: Loop) -> list[Scalar]:
    return flat_state(0.0, [Figures()] * loop.learning_count)


def decide(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    """GATE-7."""
    arithmetic, count = seen.loop.arithmetic, seen.loop.learning_count
    age = state[0] + (seen.step > 0)
    before = [Figures(*state[1 + i :: count]) for i in range(count)]
    scales, after = [], []
    for first, end in pairwise(accumulate(tensor_sizes(seen.loop), initial=0)):
        theta, previous = seen.theta[first:end], seen.previous_theta[first:end]
        tensor = Seen(
            arithmetic.numbers(theta),
            arithmetic.numbers(seen.gradient[first:end]),
            arithmetic.differences(theta, previous) if seen.step > 0 else None,
        )
        verdict, figures = judge(settings, age, before[first:end], tensor, arithmetic)
        scales += [scale(verdict)] * len(theta)
        after += figures
    return Decision(scales, flat_state(age, after))
