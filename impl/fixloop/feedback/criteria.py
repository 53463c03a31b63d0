"""The capture gate's criteria, with V6's thresholds (FEEDBACK-13)."""

from collections.abc import Mapping
from typing import NamedTuple

from fixloop.feedback.audit import Audit

EARLY_COSINE = 0.10
ALL_COSINE = 0.20
EARLY_GAIN = 0.08
NORM_RATIOS = (0.1, 3.0)


class Criterion(NamedTuple):
    name: str
    measured: str
    required: str
    met: bool


class Judgement(NamedTuple):
    criteria: list[Criterion]
    finite: bool
    forward_unchanged: bool

    @property
    def passed(self) -> bool:
        return self.finite and self.forward_unchanged and all(one.met for one in self.criteria)


def judge(
    fixed: Audit,
    final: Audit,
    counts: Mapping[str, int],
    budget: Mapping[str, int],
    forward_unchanged: bool,
) -> Judgement:
    criteria = [
        _at_least("early-third cosine", final.early_cosine, EARLY_COSINE),
        _at_least("all-layer cosine", final.all_cosine, ALL_COSINE),
        _at_least("early gain over fixed HFA", final.early_cosine - fixed.early_cosine, EARLY_GAIN),
        _norm_ratios(final),
        _spending(counts, budget),
    ]
    return Judgement(criteria, fixed.finite and final.finite, forward_unchanged)


def _at_least(name: str, value: float, threshold: float) -> Criterion:
    return Criterion(name, f"{value:.4f}", f"at least {threshold:.2f}", value >= threshold)


def _norm_ratios(final: Audit) -> Criterion:
    least, greatest = float(final.norm_ratios.min()), float(final.norm_ratios.max())
    low, high = NORM_RATIOS
    met = low <= least and greatest <= high
    return Criterion("norm ratios", f"{least:.3g} to {greatest:.3g}", f"{low} to {high}", met)


def _spending(counts: Mapping[str, int], budget: Mapping[str, int]) -> Criterion:
    names = ", ".join(name.replace("_", " ") for name in budget)
    measured, required = (
        ", ".join(str(some[name]) for name in budget) for some in (counts, budget)
    )
    return Criterion(names, measured, required, counts == budget)
