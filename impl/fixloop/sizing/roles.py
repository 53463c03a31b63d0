"""What each role is for. Nothing else in this package knows a role by name."""

from typing import Literal, NamedTuple

from fixloop.engine.loop import Loop

Kind = Literal["input", "target", "rate", "forward", "parameter", "update"]


class Purpose(NamedTuple):
    kind: Kind
    """"forward" leads from an input to an output, and "update" from there to a parameter."""
    counters: tuple[str, ...]
    """The overflow counters of LOG-1 whose casts use the role's format."""


def purposes(loop: Loop) -> dict[str, Purpose]:
    """The roles of `loop`, in its order."""
    kinds: dict[str, Kind] = {
        "input": "input",
        "target": "target",
        "rate": "rate",
        "accumulator": "forward",
        "activation": "forward",
        "weight": "parameter",
        "bias": "parameter",
    }
    counters = {"gradient": ("delta", "gradient"), "rate": ()}
    return {
        role: Purpose(kinds.get(role, "update"), counters.get(role, (role,))) for role in loop.roles
    }
