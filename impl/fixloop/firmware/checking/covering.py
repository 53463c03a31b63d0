"""Chooses few cases that hit, between them, all the bins that the search hit."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.climbing import shown_exactly
from fixloop.firmware.checking.search import WORK
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Trials

_MOST_OTHERS = 256  # bins that one case is tried on


class Aimed(NamedTuple):
    case: Case
    bins: list[int]  # that it is there for


def covering(trials: Trials, found: dict[int, Case]) -> list[Aimed]:
    """No case has a void step, even in a monitor."""
    limit, design = trials.work + WORK / 6, trials.model.design
    left, chosen, bins_of = dict(found), list[Aimed](), defaultdict(list)
    for number, case in found.items():
        bins_of[id(case)].append(number)
    while left:
        number, case = left.popitem()  # the last to be found, which no other case is likely to hit
        if case.sound_steps(design) == case.steps:
            own = [it for it in bins_of[id(case)] if left.pop(it, None)]
            others = [it for it in left if len(bins_of[id(left[it])]) == 1][-_MOST_OTHERS:]
            also = sorted(_also_hit(trials, case, others)) if others and trials.work < limit else []
            chosen.append(Aimed(case, [number, *own, *also]))
            for it in also:
                del left[it]
    return chosen


def _also_hit(trials: Trials, case: Case, bins: list[int]) -> Iterator[int]:
    stimulus, aims = Stimulus(trials.model, case.steps, case.steps), np.array(sorted(bins))
    codes = stimulus.codes(case)
    likely = trials.scores(stimulus, np.tile(codes[:, None], len(aims)), aims).shown
    yield from shown_exactly(trials, stimulus, dict.fromkeys(aims[likely].tolist(), codes))
