"""Whether a run passes."""

from dataclasses import dataclass, replace
from math import inf

from fixloop.sizing.cases import Case, Excerpt
from fixloop.sizing.roles import control_counters
from fixloop.studies.trials import Trial
from fixloop.studies.verdicts import Evidence

BLOWN_UP = ("unstable", "diverged")
_ERRATIC = 0.15
CLEAR = 0.8
"""Float passes clearly under this share of the goal. Nearer to it, luck decides for any design."""
EASY = CLEAR / 2
"""A design that fails where float is under this share of the goal lacks a bit."""


@dataclass(frozen=True)
class Attempt:
    """How one design did on one case. The engine may have refused the design outright."""

    case: Case
    strain: float
    """The error as a share of what is allowed."""
    passed: bool
    evidence: Evidence | None = None
    overflows: dict[str, list[int]] | None = None
    refusal: str | None = None
    fails_before_drift: bool = False
    """It fails there alone."""

    @property
    def error(self) -> float:
        """The final error, or that of a whole stretch, as a share of the target's variance."""
        evidence, excerpt = self.evidence, self.case.excerpt
        if evidence is None or evidence.stopped:
            return inf
        if excerpt is None:
            return evidence.error / evidence.variance
        error = evidence.stream_error if len(excerpt.stretches) == 1 else evidence.error
        return error / excerpt.goal * evidence.target

    @property
    def needs_learning(self) -> bool:
        evidence = self.evidence
        return evidence is not None and evidence.frozen_end_error >= _goal(evidence)


def judged(case: Case, trial: Trial, in_float: Evidence | None) -> Attempt:
    """Judge a design's run beside float's, or without `in_float` the run in float itself."""
    overflows = trial.learner.overflows
    attempt = _by_its_errors(case, trial.evidence, in_float, overflows)
    # A throttle whose sums saturate acts as a constant rate, which may pass here by luck.
    if in_float and any(any(overflows[it]) for it in control_counters(trial.loop)):
        return replace(attempt, passed=False, strain=max(attempt.strain, 1))
    return attempt


def _by_its_errors(
    case: Case, evidence: Evidence, in_float: Evidence | None, overflows: dict[str, list[int]]
) -> Attempt:
    if evidence.verdict in BLOWN_UP:
        strain = inf if evidence.is_diverged else evidence.worst_error / _goal(evidence)
        return Attempt(case, strain, False, evidence, overflows)
    if case.excerpt:
        strain = _excerpt_strain(case.excerpt, evidence, in_float or evidence)
        return Attempt(case, strain, strain <= 1, evidence, overflows)
    before = _strain_before(evidence, in_float) if in_float else 0
    strain = max(evidence.error / _goal(evidence), before)
    recovers = evidence.verdict == "recovered"
    fails_before = recovers and before >= 1
    return Attempt(case, strain, recovers and before < 1, evidence, overflows, None, fails_before)


def is_erratic(in_float: Attempt, nudged: Attempt) -> bool:
    """Whether a nudge changes the run so much that any rounding would, however fine."""
    assert in_float.evidence  # only runs that passed are nudged
    scale = max(in_float.error, in_float.evidence.target / 10)
    blows_up = nudged.evidence is None or nudged.evidence.verdict in BLOWN_UP
    return blows_up or abs(nudged.error - in_float.error) > _ERRATIC * scale


def _goal(evidence: Evidence) -> float:
    return evidence.target * evidence.variance


def _strain_before(evidence: Evidence, in_float: Evidence) -> float:
    """The goal counts before the drift too, if float meets it there clearly."""
    applies = in_float.error_before < CLEAR * _goal(in_float)
    return evidence.error_before / _goal(evidence) if applies else 0


def _excerpt_strain(excerpt: Excerpt, evidence: Evidence, in_float: Evidence) -> float:
    """The end of a single stretch is too short to judge by."""
    strain = evidence.stream_error / excerpt.allowed_error(in_float.stream_error)
    if len(excerpt.stretches) == 1:
        return strain
    return max(strain, evidence.error / excerpt.allowed_error(in_float.error))
