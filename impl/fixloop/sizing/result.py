"""What the word-length search found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import tomli_w

from fixloop.sizing.causes import LostBit
from fixloop.sizing.confirmation import Confirmation
from fixloop.sizing.cost import Cost
from fixloop.sizing.design import Design
from fixloop.sizing.guards import guard_bits

Status = Literal["confirmed", "unconfirmed", "float_fails", "no_design"]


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
    narrowest: Design | None = None
    """`design` without its guard bits. `lost_bits` are about this one."""
    wide_bits: int = 0
    costs: tuple[Cost, Cost] | None = None
    """Of `design`, and of `wide`."""
    cannot_overflow: list[str] = field(default_factory=list)
    """The tensors, named as in a trace, that no data and no weights can make overflow."""
    worst_error: float | None = None
    """The design's greatest final error on the search seeds, as a share of the variance."""
    accuracy_target: float | None = None
    """For a classifier: the accuracy to beat, or the highest if the study's runs differ."""
    worst_accuracy: float | None = None
    lost_bits: Sequence[LostBit] = ()
    confirmations: Sequence[Confirmation] = ()
    """Every confirmation in order, the failed ones too. The last is of `design`."""
    remarks: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.status == "confirmed"

    @property
    def precision(self) -> dict[str, Any] | None:
        """The formats, as `fixloop.train` and study files take them."""
        return self.design.precision if self.design else None

    @property
    def bits(self) -> dict[str, int] | None:
        """The widths of each role's widest layer added up, beside those of `wide`."""
        if self.design is None:
            return None
        sized, wide = self.design.bits, self.wide_bits
        return {"sized": sized, "wide": wide, "saved": wide - sized}

    @property
    def cost(self) -> dict[str, dict[str, int]] | None:
        """The estimate of what hardware pays, with its parts, beside that of `wide`."""
        if self.costs is None:
            return None
        sized, wide = (asdict(it) | {"total": it.total} for it in self.costs)
        return {"sized": sized, "wide": wide}

    @property
    def pinned(self) -> list[str]:
        """The roles whose whole formats were given."""
        return sorted(self.design.pinned) if self.design else []

    @property
    def guard_bits(self) -> dict[str, dict[str, int]] | None:
        """For each role, the integer and the fraction bits that are margin."""
        return guard_bits(self.narrowest, self.design) if self.narrowest and self.design else None

    @property
    def failure_bound(self) -> float | None:
        return self.confirmations[-1].failure_bound if self.confirmations else None

    @property
    def typedefs(self) -> list[str]:
        """One for each role, and then one for each layer that differs from it."""
        if self.design is None:
            return []
        names = {_type_name(role): word for role, word in self.design.formats.items()}
        names |= {f"layer{n}_{_type_name(role)}": it for (role, n), it in self.design.exceptions}
        return [f"typedef {word} {name};" for name, word in names.items()]

    @property
    def block(self) -> str | None:
        """The `[precision]` table of a study file."""
        return tomli_w.dumps({"precision": self.precision}) if self.precision else None

    @property
    def setting(self) -> str | None:
        """The same as one KEY=VALUE, for any command's `--set`."""
        return f"precision={_inline(self.precision)}" if self.precision else None

    def as_dict(self) -> dict[str, Any]:
        derived = (
            "passed",
            "precision",
            "bits",
            "cost",
            "pinned",
            "guard_bits",
            "failure_bound",
            "typedefs",
            "block",
            "setting",
        )
        hidden = ("design", "narrowest", "wide_bits", "costs")
        plain = {name: value for name, value in asdict(self).items() if name not in hidden}
        return {name: getattr(self, name) for name in derived} | plain


def _inline(value: dict[str, Any] | str) -> str:
    """As inline TOML, which tomli_w does not write. Roles and formats need no escapes."""
    if isinstance(value, str):
        return f'"{value}"'
    return "{" + ",".join(f"{key}={_inline(it)}" for key, it in value.items()) + "}"


def _type_name(role: str) -> str:
    return role if role.endswith(("_t", "Type")) else f"{role}_t"
