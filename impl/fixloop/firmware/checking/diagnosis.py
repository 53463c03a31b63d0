"""What is known of a failure: its smallest case, and its likely causes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fixloop.firmware.checking.bench import Bench, Failure
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.devices import DeviceHang
from fixloop.firmware.checking.naming import Names
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.suspects import suspects
from fixloop.firmware.checking.trials import Trials
from fixloop.firmware.explain import explain
from fixloop.firmware.trace import Trace
from fixloop.firmware.verify import Verification, describe
from fixloop.progress import Progress

_VARIATIONS = 24  # of the first failing case, and as many of the smallest
_ORDINARY_STEPS = 32
_RIVALS = 12  # suspected bins whose own cases are run
_NO_WHOLE_ROLE = "No change of a whole role or a setting was found to fit this case and the others."
_MAY_BE_CHANCE = "Other cases do not fit that, so it is chance or there is a second fault."

Evidence = list[tuple[Case, Trace]]


def diagnosis(
    first: Failure,
    small: Failure,
    bench: Bench,
    trials: Trials | None,
    aimed: dict[int, Case],
    progress: Progress,
) -> dict[str, Any]:
    """`aimed` has the case that the search found for each bin."""
    found: dict[str, Any] = {
        "kind": small.kind,
        "message": small.message,
        "steps": small.case.steps,
        "nonzero_values": int(np.count_nonzero(small.case.values)),
        "causes": [],
        "explanation": None,
        "suspects": [],
        "origins": [],
    }
    if not (small.verification and trials):
        return found
    rivals = suspects(trials, small.case, small.verification.trace, sorted(aimed))[:_RIVALS]
    evidence = list(_evidence(first, small, bench, trials, [aimed[it] for it in rivals]))
    return found | _blame(small.case, small.verification, evidence + bench.passed, trials, progress)


def _evidence(
    first: Failure, small: Failure, bench: Bench, trials: Trials, of_rivals: list[Case]
) -> Iterator[tuple[Case, Trace]]:
    """A small case fits many causes, so the device also runs an ordinary case and nearby ones.

    The case that is aimed at a suspected bin tells that bin from the others.
    """
    if first.verification:
        yield first.case, first.verification.trace
    steps = trials.model.view.length_from(_ORDINARY_STEPS)
    cases = [Case.of_job(bench.design, steps).lasting(steps), *of_rivals]
    for failure in (small, first):
        cases += _variations(failure.case.lasting(small.case.steps), trials)
    with suppress(DeviceHang):
        for case in cases:
            if case.sound_steps(bench.design) == case.steps and (trace := bench.observed(case)):
                yield case, trace


def _variations(case: Case, trials: Trials) -> Iterator[Case]:
    stimulus = Stimulus(trials.model, case.steps, case.steps)
    codes = np.tile(stimulus.codes(case)[:, None], _VARIATIONS)
    return map(stimulus.case, stimulus.varied(codes, np.random.default_rng(0)).T)


def _likeliest_bins(case: Case, trace: Trace, evidence: Evidence, trials: Trials) -> dict[int, int]:
    """Those that fit the most other cases, with that count.

    None may fit all, as a bin has one sign and a fault both.
    """
    bins = suspects(trials, case, trace, range(len(trials.bins)))
    fits = Counter(it for other in evidence for it in suspects(trials, *other, bins))
    return {it: fits[it] for it in bins if fits[it] == max(fits.values(), default=0)}


def _blame(
    case: Case, result: Verification, evidence: Evidence, trials: Trials, progress: Progress
) -> dict[str, Any]:
    assert result.difference
    assert result.mismatch
    bins = _likeliest_bins(case, result.trace, evidence, trials)
    runs = [(other.job(result.job), trace) for other, trace in evidence]
    search = partial(explain, result.job, result.trace, result.difference, progress)
    explanation = search(runs)
    if explanation.causes:
        words = describe(explanation)
    elif bins:
        words = _NO_WHOLE_ROLE
    else:
        explanation = search(runs[:1])
        words = describe(explanation) + (f"\n{_MAY_BE_CHANCE}" if explanation.causes else "")
    names = Names(trials.model)
    origins = [names.entry(trials.bins[it])["origin"] for it in bins]
    return {
        "causes": [", and ".join(it) for it in explanation.causes],
        "explanation": words,
        "suspects": [
            f"{names.sentence(trials.bins[it])} (fits {fits} of {len(evidence)} other cases)"
            for it, fits in bins.items()
        ],
        "origins": [*dict.fromkeys(filter(None, origins))] or [result.mismatch.clause],
    }
