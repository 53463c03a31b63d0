"""What is known of a failure: its smallest case, and its likely causes."""

from dataclasses import replace
from typing import Any

import numpy as np

from fixloop.firmware.checking.bench import Failure
from fixloop.firmware.checking.naming import Names
from fixloop.firmware.checking.suspects import suspects
from fixloop.firmware.checking.trials import Trials
from fixloop.firmware.explain import Explanation
from fixloop.firmware.verify import describe
from fixloop.progress import Progress


def diagnosis(
    first: Failure, small: Failure, trials: Trials | None, progress: Progress
) -> dict[str, Any]:
    """A small case fits many causes, so those that also fit the first failure are preferred."""
    failures = [small] if small is first else [small, first]
    explanation = _explanation(failures, progress)
    return {
        "kind": small.kind,
        "message": small.message,
        "steps": small.case.steps,
        "nonzero_values": int(np.count_nonzero(small.case.values)),
        "causes": [", and ".join(it) for it in explanation.causes] if explanation else [],
        "explanation": explanation and describe(explanation),
        "suspects": _suspects(failures, trials) if trials else [],
    }


def _explanation(failures: list[Failure], progress: Progress) -> Explanation | None:
    found = [it.verification.explained(progress).explanation for it in failures if it.verification]
    if not found or not found[0] or not found[-1]:
        return None
    shared = [it for it in found[0].causes if it in found[-1].causes]
    return replace(found[0], causes=shared) if shared else found[-1]


def _suspects(failures: list[Failure], trials: Trials) -> list[str]:
    found = [suspects(trials, it.case, it.verification.trace) for it in failures if it.verification]
    if not found:
        return []
    names, shared = Names(trials.model), [it for it in found[0] if it in found[-1]]
    return [names.sentence(trials.bins[it]) for it in shared or found[0]]
