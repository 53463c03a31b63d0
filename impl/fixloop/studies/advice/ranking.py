"""Ranking designs by their runs, with ties for the cheaper (ADVICE-1)."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from fixloop.studies.results import Row

Case = tuple[Any, ...]
"""The values of the conditions, and last the seed."""

_LEAST_MARGIN, _GREATEST_MARGIN = math.log(1.05), math.log(1.25)
_ERROR_FLOOR, _ERROR_CEILING = 0.001, 1e6
_FORGIVEN_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Design:
    """One mix of the settings that a user can choose, and its run in each case."""

    runs: Mapping[Case, Row]
    baseline_rate: float | None = None
    """Set if the study lacks this design, and it was run for comparison."""

    @cached_property
    def recoveries(self) -> int:
        return sum(row["verdict"] == "recovered" for row in self.runs.values())

    @cached_property
    def blow_ups(self) -> int:
        return sum(row["verdict"] in ("diverged", "unstable") for row in self.runs.values())

    @cached_property
    def log_error(self) -> float:
        return fmean(_log(row["stream_error"]) for row in self.runs.values())

    @cached_property
    def sample(self) -> Row:
        """A run that was made, to tell what all of them share."""
        return next(row for row in self.runs.values() if row["verdict"])

    @property
    def has_controller(self) -> bool:
        return bool(self.sample["law"] != "none")

    def within(self, cases: Iterable[Case]) -> "Design":
        return replace(self, runs={case: self.runs[case] for case in cases})

    def errors(self, column: str = "stream_error") -> dict[Case, float | None]:
        return {case: row[column] for case, row in self.runs.items()}


def _log(error: float | None) -> float:
    """Errors far below any goal count alike, and so do those far above."""
    return math.log(min(math.inf if error is None else error, _ERROR_CEILING) + _ERROR_FLOOR)


def is_clearly_worse(own: Mapping[Case, float | None], other: Mapping[Case, float | None]) -> bool:
    """Only seeds are independent, so the noise is measured between them."""
    by_seed = defaultdict(list)
    for case in own:
        by_seed[case[-1]].append(_log(own[case]) - _log(other[case]))
    figures = [fmean(differences) for differences in by_seed.values()]
    noise = 2 * stdev(figures) / math.sqrt(len(figures)) if len(figures) > 1 else 0
    return fmean(figures) > min(max(noise, _LEAST_MARGIN), _GREATEST_MARGIN)


def keeps_up(design: Design, other: Design) -> bool:
    """Whether `design` ties with `other` or beats it."""
    shortfall = max(other.recoveries - design.recoveries, design.blow_ups - other.blow_ups)
    if shortfall > _FORGIVEN_SHARE * len(design.runs):
        return False
    return not is_clearly_worse(design.errors(), other.errors())


def is_close(design: Design, other: Design) -> bool:
    """It recovers as often, and its error is within the most that noise could ever excuse."""
    as_safe = design.recoveries >= other.recoveries > 0 and design.blow_ups <= other.blow_ups
    return as_safe and design.log_error - other.log_error <= _GREATEST_MARGIN


def standing(design: Design) -> tuple[int, int, float]:
    """Lower is better."""
    return -design.recoveries, design.blow_ups, design.log_error


def recommended(designs: Sequence[Design], cost: Callable[[Design], Any]) -> Design:
    best = min(map(standing, designs))
    leader = max((it for it in designs if standing(it) == best), key=cost)
    if not leader.recoveries:
        return leader
    tied = (design for design in designs if keeps_up(design, leader))
    return min(tied, key=lambda design: (cost(design), design.log_error))
