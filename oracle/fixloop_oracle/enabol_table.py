"""FIRMWARE-4: ENABOL's table throttle, which computes in the format C."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from fixloop_oracle.arithmetic import ZERO, Refusal, Scalar, Vector, exact, flatten, transpose
from fixloop_oracle.formats import FLOAT, UNCAST, Fixed, Quantizer
from fixloop_oracle.loop import Loop
from fixloop_oracle.observation import Decision, Observation, Settings

Number: TypeAlias = Any  # a Fraction, or the infinity or NaN that a floating C passes on
Cast: TypeAlias = Callable[[Number], Number]

ROLE = "controller_metric_t"
CHOICES = {"sensor": ("proposed", "moved"), "order": (0, 1), "reset": ("batch_start", "never")}
SQUARES = {
    32: 1.0,
    28: 0.765625,
    24: 0.5625,
    20: 0.390625,
    16: 0.25,
    12: 0.140625,
    8: 0.0625,
    6: 0.035156,
    4: 0.015625,
    2: 0.003906,
    1: 0.000977,
}


def defaults(given: Settings, loop: Loop, theta: Vector) -> Settings:
    found: Settings = {name: choices[0] for name, choices in CHOICES.items()}
    found |= {"chi": 1.5, "epsilon": 1e-12, "alpha_min": 0.0, "alpha_max": 1.0, "k_alpha": 0.1}
    settings = found | given
    for name, choices in CHOICES.items():
        if settings[name] not in choices:
            raise Refusal(f"{name} is one of {choices}, not {settings[name]!r}")
    if not (0 <= settings["alpha_min"] <= 1 and 0 <= settings["alpha_max"] <= 1):
        raise Refusal("alpha_min and alpha_max must lie in [0, 1]")
    return found


def start(settings: Settings, loop: Loop) -> list[Scalar]:
    return [loop.arithmetic.number(0)]


def is_always_reset(settings: Settings, loop: Loop) -> bool:
    return settings["reset"] == "batch_start" and loop.batch == 1


def counters(settings: Settings, loop: Loop) -> list[str]:
    return [] if is_always_reset(settings, loop) else [ROLE]


class Metric(NamedTuple):
    """The roundings of C."""

    counted: Cast
    uncounted: Cast  # for settings and constants
    inner: Cast  # for an operation inside a cast's brackets, which only a floating C rounds


def passing_on(word: Quantizer) -> Cast:
    def cast(value: Number) -> Number:
        if isinstance(word.format, Fixed):
            return word(exact(value))
        if isinstance(value, float) and not math.isfinite(value):
            return value
        code = word.encode(*exact(value).as_integer_ratio())
        return exact(code) if math.isfinite(code) else float(code)

    return cast


def metric(seen: Observation) -> Metric:
    word = seen.casts[0].named[ROLE]
    rounding = passing_on(Quantizer(UNCAST if word.format is UNCAST else FLOAT))
    inner = exact if isinstance(word.format, Fixed) else rounding
    return Metric(passing_on(word), passing_on(Quantizer(word.format)), inner)


def in_firmware_order(seen: Observation, values: Vector, part: str) -> list[Vector]:
    """Something laid out like θ: layers from last to first, and W input by input.

    `part` names the same thing among the fields of an absent bias.
    """
    layers = [layer for layer in seen.loop.unpack_learning(values) if layer.weight]
    absent = [getattr(bias, part) for bias in seen.absent_biases]
    biases = absent or [layer.bias for layer in layers]
    weights = [flatten(transpose(layer.weight)) for layer in layers]
    return [weight + bias for weight, bias in zip(weights, biases, strict=True)][::-1]


def sum_of_squares(layers: list[Vector], c: Metric) -> Number:
    total = ZERO
    for terms in layers:
        part = ZERO
        for term in terms:
            part = c.counted(part + c.inner(term * term))
        total = c.counted(total + part)
    return total


def change(now: Fraction, before: Fraction, c: Metric) -> Number:
    return c.counted(c.counted(now) - c.counted(before))


def squared_change(now: list[Vector], before: list[Vector], step: int, c: Metric) -> Number:
    """At the first step it is formed and counted, but taken as 0."""
    terms = [
        [change(new, old, c) for new, old in zip(*layer, strict=True)]
        for layer in zip(now, before, strict=True)
    ]
    total = sum_of_squares(terms, c)
    return total if step > 0 else ZERO


def gradient_change(seen: Observation, c: Metric) -> Number:
    """N."""
    now = in_firmware_order(seen, seen.gradient, "gradient")
    before = in_firmware_order(seen, seen.previous_gradient, "previous_gradient")
    return squared_change(now, before, seen.step, c)


def movement(sensor: str, seen: Observation, c: Metric) -> Number:
    """P."""
    if sensor == "proposed":
        raw = in_firmware_order(seen, seen.raw_update, "raw_update")
        return sum_of_squares([list(map(c.counted, layer)) for layer in raw], c)
    now = in_firmware_order(seen, seen.theta, "value")
    before = in_firmware_order(seen, seen.previous_theta, "previous_value")
    return squared_change(now, before, seen.step, c)


def squared_setting(setting: float, c: Metric) -> Number:
    """q."""
    cast = c.uncounted(setting)
    return c.uncounted(cast * cast)


def table_pick(settings: Settings, seen: Observation, c: Metric) -> Number | None:
    """None if no entry passes."""
    moved = movement(settings["sensor"], seen, c)
    room = c.inner(moved + squared_setting(settings["epsilon"], c))
    right = c.counted(squared_setting(settings["chi"], c) * room)
    left = c.counted(squared_setting(seen.loop.learning_rate, c) * gradient_change(seen, c))
    passing = [n for n, square in SQUARES.items() if c.counted(c.uncounted(square) * left) <= right]
    return c.uncounted(Fraction(passing[0], 32)) if passing else None


def floor(settings: Settings, c: Metric) -> Number:
    least = c.uncounted(settings["alpha_min"])
    return least if settings["sensor"] == "moved" else max(least, c.uncounted(Fraction(1, 32)))


def follow(settings: Settings, state: Number, pick: Number, c: Metric) -> Number:
    """Order 1: the new state."""
    new = c.counted(state + c.inner(c.uncounted(settings["k_alpha"]) * c.inner(pick - state)))
    if new < floor(settings, c):
        return floor(settings, c)
    return min(new, c.uncounted(settings["alpha_max"]))


def decide(settings: Settings, state: Sequence[Scalar], seen: Observation) -> Decision:
    if is_always_reset(settings, seen.loop):
        return Decision(1.0, state)
    c = metric(seen)
    pick = table_pick(settings, seen, c)
    if pick is None:
        is_uncast = (settings["order"], settings["sensor"]) == (0, "moved")
        pick = settings["alpha_min"] if is_uncast else floor(settings, c)
    if settings["order"] == 0:
        return Decision(pick, state)
    alpha = follow(settings, exact(state[0]) if seen.step > 0 else c.uncounted(1), pick, c)
    return Decision(alpha, [seen.loop.arithmetic.number(alpha)])
