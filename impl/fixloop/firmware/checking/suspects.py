"""The bins whose faults reproduce a trace. They point at one cast, not at a whole role."""

from collections.abc import Iterable

import numpy as np

from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.faults import Faults
from fixloop.firmware.checking.lanes import RoughLanes
from fixloop.firmware.checking.search import WORK
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Trials
from fixloop.firmware.trace import Trace


@np.errstate(all="ignore")
def suspects(trials: Trials, case: Case, trace: Trace, among: Iterable[int]) -> list[int]:
    model, stimulus = trials.model, Stimulus(trials.model, case.steps, case.steps)
    aims = np.array([it for it in among if not trials.bins[it].proof], np.int64)
    only_floating = all(model.format_of(it).is_float for it in model.traced.values())
    if only_floating or not 0 < len(aims) * case.steps * model.work < WORK / 8:
        return []
    faults, agrees = Faults(trials.bins, aims), np.ones(len(aims), bool)
    codes = np.tile(stimulus.codes(case)[:, None], len(aims))
    for step, lanes in enumerate(trials.steps(stimulus, codes, faults, RoughLanes)):
        for series in trace.series:
            rows, at = series.rows_within(step, step), model.traced.get(series.place)
            if at is not None and rows.start < rows.stop and not model.format_of(at).is_float:
                found = series.real_values(rows.start, model.format_of(at))[:, None]
                error = abs(lanes[at].reshape(len(found), -1) - found)
                agrees &= (error <= model.view.blur * abs(found)).all(axis=0)
    reproducing: list[int] = aims[agrees].tolist()
    return reproducing
