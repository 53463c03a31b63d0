"""How hard the suite tries, and from which seed."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import NamedTuple


class Profile(NamedTuple):
    scale: float  # multiplies every property's number of examples
    shrink: bool = True
    strict: bool = True  # whether a hardly exercised property fails
    seed: int = 0


PROFILES = {
    # A third of the examples is too few to judge how well a property was exercised.
    "quick": Profile(scale=0.3, shrink=False, strict=False),
    "default": Profile(scale=1),
    "deep": Profile(scale=6),
}

_active = [PROFILES["default"]]


def active() -> Profile:
    return _active[-1]


@contextmanager
def using(profile: Profile) -> Iterator[None]:
    _active.append(profile)
    try:
        yield
    finally:
        _active.pop()


def seed() -> int:
    """The run's seed, for tests that draw their own random numbers."""
    return active().seed


def scaled(examples: int) -> int:
    """A default number of examples, scaled to the active profile."""
    return ceil(examples * active().scale)
