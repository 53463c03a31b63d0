"""What the word-length search found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import tomli_w

from fixloop.formats.precision import PRESETS
from fixloop.sizing.causes import LostBit
from fixloop.sizing.design import Design

Status = Literal["confirmed", "unconfirmed", "float_fails", "no_design"]


@dataclass(frozen=True)
class Confirmation:
    """One design, tried on seeds that had no part in finding it."""

    precision: dict[str, str]
    bits: int
    seeds: list[int]
    failed_seeds: list[int]
    """Where the design fails, though float recovers."""
    float_fails: list[int]
    """Where the design fails, and so does float."""

    @property
    def recovered(self) -> int:
        return len(self.seeds) - len(self.failed_seeds) - len(self.float_fails)

    @property
    def passed(self) -> bool:
        return self.recovered > 0 and not self.failed_seeds

    def sentence(self) -> str:
        tally = f"the design recovers on {self.recovered} of {len(self.seeds)} fresh seeds"
        if self.float_fails:
            tally += f"; of the rest, {len(self.float_fails)} fail in float too"
        if self.passed:
            return f"Confirmed: {tally}."
        return f"NOT confirmed: {tally}. More --seeds or --rounds give a safer design."


@dataclass(frozen=True)
class Sizing:
    status: Status
    message: str
    controller: str
    settings: list[str]
    """The settings that the design must serve, by their place on the study's axes."""
    error_target: float
    search_seeds: list[int]
    runs: int
    design: Design | None = None
    worst_error: float | None = None
    """The design's greatest final error on the search seeds, as a share of the variance."""
    lost_bits: Sequence[LostBit] = ()
    confirmations: Sequence[Confirmation] = ()
    """Every confirmation in order, the failed ones too. The last is of `design`."""
    remarks: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.status == "confirmed"

    @property
    def precision(self) -> dict[str, str] | None:
        """The formats, as `fixloop.train` and study files take them."""
        return self.design.precision if self.design else None

    @property
    def bits(self) -> dict[str, int] | None:
        """The words' widths added up, beside those of `wide`."""
        if self.design is None:
            return None
        wide = sum(PRESETS["wide"][role].width for role in self.design.formats)
        return {"sized": self.design.bits, "wide": wide, "saved": wide - self.design.bits}

    @property
    def typedefs(self) -> list[str]:
        return [f"typedef {word} {role}_t;" for role, word in (self.precision or {}).items()]

    @property
    def block(self) -> str | None:
        """The `[precision]` table of a study file."""
        return tomli_w.dumps({"precision": self.precision}) if self.precision else None

    def as_dict(self) -> dict[str, Any]:
        derived = ("passed", "precision", "bits", "typedefs", "block")
        plain = {name: value for name, value in asdict(self).items() if name != "design"}
        for shown, confirmation in zip(plain["confirmations"], self.confirmations, strict=True):
            shown["passed"] = confirmation.passed
        return {name: getattr(self, name) for name in derived} | plain
