"""Roles: the jobs that a format is chosen for (clauses DATAPATH-1 and FIRMWARE-1)."""

from dataclasses import replace
from typing import NamedTuple

from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import Format

STANDARD_ROLES = (
    "input",
    "target",
    "weight",
    "bias",
    "accumulator",
    "activation",
    "gradient",
    "batch_accumulator",
    "update",
    "rate",
)
NETWORK_ROLES = ("input", "target", "rate")


class Role(NamedTuple):
    """A datapath's own role, and how its format follows from another role's, or from a format."""

    name: str
    follows: str
    doubled: bool = False
    integer_bits: int = 0
    fraction_bits: int = 0
    network: bool = False  # whether all layers share one format

    def following(self, leader: Format) -> Format:
        if leader.is_float or not (self.doubled or self.integer_bits or self.fraction_bits):
            return leader
        times = 2 if self.doubled else 1
        width = times * leader.width + self.integer_bits + self.fraction_bits
        integer = times * leader.integer + self.integer_bits
        return replace(leader, width=max(min(width, ENGINE_WIDTH), 1), integer=integer)


def is_format(text: str) -> bool:
    """Whether `text` spells a format where a role's name could also stand."""
    return text in ("float", "float32", "double") or not text.isidentifier()
