"""STREAMING-1 and STREAMING-2: a throttle that reads the curvature from one step alone."""

from collections.abc import Sequence

from fixloop_oracle import backpass, margin
from fixloop_oracle.arithmetic import Arithmetic, Matrix, Scalar, Vector, flatten
from fixloop_oracle.loop import Loop
from fixloop_oracle.observation import Decision, Observation, Settings


def defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    return {"chi": 1.8, "polyak": 0.8}


def start(settings: Settings, loop: Loop) -> list[Scalar]:
    return [loop.arithmetic.number(0)]


def sum_of_squares(values: Vector, arithmetic: Arithmetic) -> Scalar:
    numbers = arithmetic.numbers(values)
    return arithmetic.dot(numbers, numbers)


def input_energy(inputs: Matrix, loop: Loop) -> Scalar:
    """E_l."""
    return sum_of_squares(flatten(inputs), loop.arithmetic) / loop.batch + int(loop.bias)


def curvature_estimate(seen: Observation) -> Scalar:
    """STREAMING-1: L."""
    loop, arithmetic = seen.loop, seen.loop.arithmetic
    energies = [input_energy(seen.passes[layer].inputs, loop) for layer in loop.learning_layers]
    errors = [sum_of_squares(flatten(delta), arithmetic) for delta in seen.deltas]
    if errors[-1] == 0:
        return 0.0
    k = arithmetic.number(backpass.loss_factor(loop))
    learning = [errors[layer] for layer in loop.learning_layers]
    return k * arithmetic.dot(energies, learning) / errors[-1]


def limit(settings: Settings, seen: Observation) -> Scalar:
    """STREAMING-1."""
    steepness = sum_of_squares(seen.gradient, seen.loop.arithmetic)
    quotients = (
        (settings["chi"], seen.rate * curvature_estimate(seen)),
        (settings["polyak"] * seen.loss, seen.rate * steepness),
    )
    return min([1.0, *(above / below for above, below in quotients if below != 0)])


def next_reach(reach: Scalar, seen: Observation) -> Scalar:
    """STREAMING-2."""
    if seen.step == 0:
        return reach
    moved = sum(now != before for now, before in zip(seen.theta, seen.previous_theta, strict=True))
    if 4 * moved <= len(seen.theta):
        return min(reach + 1 / 32, 1.0)
    return max(reach - 1 / 16, 0.0)


def decide(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    alpha, reach = limit(settings, seen), next_reach(state[0], seen)
    if reach > 0 and any(seen.raw_update):
        alpha = min(max(alpha, reach * margin.useful_alpha(seen.loop, seen.raw_update)), 1.0)
    return Decision(alpha, [reach])
