"""Chooses few cases that hit, between them, all the bins that the search hit."""

from collections.abc import Iterator

import numpy as np

from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.search import WORK, shown_exactly
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Trials

_MOST_OTHERS = 256  # bins that one case is tried on


def covering(trials: Trials, found: dict[int, Case], spares: int) -> list[tuple[Case, list[int]]]:
    """Cases with the bins that each is there for. None has a void step, even in a monitor.

    Some spare ones follow. They meet the same corners in other elements, and with other values.
    """
    limit, design = trials.work + WORK / 4, trials.model.design
    left, chosen = dict(found), list[tuple[Case, list[int]]]()
    while left:
        number, case = left.popitem()  # the last to be found, which no other case is likely to hit
        if case.sound_steps(design) == case.steps:
            others = list(left)[-_MOST_OTHERS:] if trials.work < limit else []
            also = sorted(_also_hit(trials, case, others)) if others else []
            chosen.append((case, [number, *also]))
            left = {it: left[it] for it in left if it not in also}
    used = {id(case) for case, _ in chosen}
    unused = [case for case in reversed(found.values()) if id(case) not in used][:spares]
    return chosen + [(case, []) for case in unused if case.sound_steps(design) == case.steps]


def _also_hit(trials: Trials, case: Case, bins: list[int]) -> Iterator[int]:
    stimulus, aims = Stimulus(trials.model, case.steps), np.array(sorted(bins))
    codes = stimulus.codes(case)
    likely = trials.scores(stimulus, np.tile(codes[:, None], len(aims)), aims).shown
    yield from shown_exactly(trials, stimulus, dict.fromkeys(aims[likely].tolist(), codes))
