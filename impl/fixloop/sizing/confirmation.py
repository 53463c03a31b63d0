"""Trying one design on runs that had no part in finding it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

from fixloop.sizing.bench import Bench
from fixloop.sizing.cases import Case, seeds_of
from fixloop.sizing.confidence import RISK, failure_bound
from fixloop.sizing.design import Design
from fixloop.sizing.judging import CLEAR, EASY
from fixloop.sizing.material import Examination

_NEAR_MISS = 1.5
_TOLERATED_EASY, _TOLERATED, _TOLERATED_WITH_NEAR = 0.01, 0.02, 0.1
_GROUP = 32
_SAFER_DESIGN = "More --guard or --rounds give a safer design."
_STEADIER_STUDY = "Give the study more room: a higher target, more steps or a lower learning rate."


@dataclass(frozen=True)
class Miss:
    """A run that float passes, and the design does not."""

    run: str
    seed: int
    variation: str
    changes: dict[str, object] | None
    """The keys that turn the study's run into this one, if any can."""
    near: bool
    """Float passes only by luck: it is erratic, or near the goal with the design close behind."""


@dataclass(frozen=True)
class Confirmation:
    passed: bool
    precision: dict[str, Any]
    bits: int
    unit: str
    """What a trial is: "fresh seeds", or a file's "unseen stretches"."""
    trials: int
    """The independent trials on which float passes."""
    failures: int
    failure_bound: float
    """The upper 95% confidence bound on the share of such trials that the design fails."""
    misses: list[Miss]
    seeds: list[int]
    failed_seeds: list[int]
    """The seeds of `misses`."""
    float_fails: list[int]
    """The other seeds with a run that float fails."""

    @property
    def recovered(self) -> int:
        return self.trials - self.failures

    def sentence(self) -> str:
        if not self.trials:
            return f"NOT confirmed: float passes none of the {self.unit}, so they show nothing."
        figures = (
            f"the design passes on {self.recovered} of {self.trials} {self.unit}, so with "
            f"{1 - RISK:.0%} confidence it fails on at most {ceil(1000 * self.failure_bound) / 10}%"
        )
        sentences = [f"{'Confirmed' if self.passed else 'NOT confirmed'}: {figures}."]
        if near := sum(miss.near for miss in self.misses):
            runs = f"{near} of the {len(self.misses)} runs"
            sentences.append(f"In {runs} that it fails, float passes only narrowly or by luck.")
        if not (self.passed or self.failures):
            sentences.append("But it fails on the whole file.")
        if not self.passed:
            sentences.append(_STEADIER_STUDY if 2 * near > len(self.misses) else _SAFER_DESIGN)
        return " ".join(sentences)


def confirm(
    bench: Bench,
    design: Design,
    examination: Examination,
    own: Sequence[Case],
    unit: str,
    risk: float,
) -> tuple[Confirmation, list[Case]]:
    """Also return the cases that the design fails by more than a near miss.

    The study's `own` runs must pass outright.
    """
    cases = [it for trial in examination.trials.values() for it in trial] + examination.checks
    fair = _run_in_groups(bench, design, cases)
    failed = bench.failures(design, [*own, *(case for case in cases if case in fair)])
    misses = [_miss(bench, design, case, may_be_near=case not in own) for case in failed]
    trials = [set(trial) for trial in examination.trials.values() if fair.intersection(trial)]
    failures = _failing(trials, failed)
    clear = [case for case, miss in zip(failed, misses, strict=True) if not miss.near]
    easy = [it.case for it in bench.attempts(None, clear) if it.strain < EASY]
    is_rare = _failing(trials, clear) <= _TOLERATED * len(trials)
    is_rare &= _failing(trials, easy) <= max(_TOLERATED_EASY * len(trials), 1)
    is_rare &= failures <= max(_TOLERATED_WITH_NEAR * len(trials), 1)
    confirmation = Confirmation(
        passed=failures < len(trials) and is_rare and {*own, *examination.checks}.isdisjoint(clear),
        precision=design.precision,
        bits=design.bits,
        unit=unit,
        trials=len(trials),
        failures=failures,
        failure_bound=failure_bound(failures, len(trials), risk),
        misses=misses,
        seeds=seeds_of(cases),
        failed_seeds=seeds_of(failed),
        float_fails=sorted({it.seed for it in cases if it not in fair} - set(seeds_of(failed))),
    )
    return confirmation, clear


def _failing(trials: Sequence[set[Case]], failed: Sequence[Case]) -> int:
    return sum(not trial.isdisjoint(failed) for trial in trials)


def _run_in_groups(bench: Bench, design: Design, cases: Sequence[Case]) -> set[Case]:
    """Return the cases that float passes. Only one group's data are in memory at a time."""
    fair: set[Case] = set()
    for first in range(0, len(cases), _GROUP):
        group = cases[first : first + _GROUP]
        fair.update(attempt.case for attempt in bench.attempts(design, bench.passes(None, group)))
        for case in group:
            case.forget_plan()
    return fair


def _miss(bench: Bench, design: Design, case: Case, *, may_be_near: bool) -> Miss:
    (ours,), (in_float,) = bench.attempts(design, [case]), bench.attempts(None, [case])
    is_close = in_float.strain >= CLEAR and ours.strain <= _NEAR_MISS * in_float.strain
    near = may_be_near and ((is_close and not case.excerpt) or bool(bench.erratic([case])))
    return Miss(case.start.cell.name, case.seed, case.variation, case.replay, near)
