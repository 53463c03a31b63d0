"""The ways in which a run in the field may differ from the study's own."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fixloop.formats.arrays import Floats
from fixloop.studies.drift import Drift
from fixloop.studies.sections import MAX_STEPS

STRONGEST = 1.2
LONGEST = 4


@dataclass(frozen=True)
class Condition:
    strength: float = 1.0
    """Of the drift: 0 is none, and 1 is the study's."""
    length: int = 1
    """A multiple of the study's steps."""
    disturbed: bool = False
    """The run starts far from its θ, so that there is something to learn."""

    def drifts(self, own: tuple[Drift, ...]) -> list[dict[str, Any]]:
        return [_scaled(drift, self.strength) for drift in own] if self.strength else []

    def steps(self, own: int) -> int:
        return min(own * self.length, MAX_STEPS)

    def start(self, theta: Floats, seed: int) -> Floats:
        """The nudge moves even a parameter that is 0, as biases often are."""
        if not self.disturbed:
            return theta
        nudge = _draws(seed).normal(0, np.sqrt(np.mean(theta**2)) or 1, len(theta))
        disturbed: Floats = (theta + nudge) / 4
        return disturbed

    def __str__(self) -> str:
        drift = f"drift at {self.strength:.0%}" if self.strength else "no drift"
        parts = [drift] * (self.strength != 1) + [f"{self.length}× steps"] * (self.length != 1)
        return ", ".join(parts + ["disturbed start"] * self.disturbed)


AS_GIVEN = Condition()
NO_DRIFT = Condition(0)
RELEARNING = Condition(length=LONGEST, disturbed=True)


def search_conditions(seed: int) -> list[Condition]:
    """Both extremes, and what lies between them by chance."""
    draws = _draws(seed)
    weaker = Condition(round(draws.uniform(0.01, 1), 2))
    longer = Condition(_any_strength(draws), LONGEST)
    return [AS_GIVEN, NO_DRIFT, weaker, Condition(STRONGEST), longer]


def drawn_condition(seed: int) -> Condition:
    draws = _draws(seed)
    return Condition(_any_strength(draws), int(draws.choice([1, LONGEST])))


def _draws(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, *b"condition"])


def _any_strength(draws: np.random.Generator) -> float:
    """A quarter each: none, up to the study's, past it, and the strongest."""
    options = [0, draws.uniform(0.01, 1), draws.uniform(1, STRONGEST), STRONGEST]
    return round(float(draws.choice(options)), 2)


def _scaled(drift: Drift, strength: float) -> dict[str, Any]:
    """A dead input or a new teacher has no strength, and stays as it is."""
    keys = drift.as_dict()
    if "gain" in keys and strength != 1:
        keys["gain"] = _gain(np.asarray(drift.gain), strength).tolist()
        keys["offset"] = (np.asarray(drift.offset) * strength).tolist()
    return keys


def _gain(gain: Floats, strength: float) -> Floats:
    """Up to the study's gain, a share of the way from 1. Past it, a factor further from 1."""
    if strength < 1:
        return np.asarray(1 + strength * (gain - 1))
    return np.where(gain == 1, gain, np.where(abs(gain) < 1, gain / strength, gain * strength))
