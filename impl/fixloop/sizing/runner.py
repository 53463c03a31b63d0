"""Making one attempt: a design's run on a case, and its judgement."""

from collections.abc import Hashable
from math import inf
from typing import NamedTuple

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.progress import Progress
from fixloop.sizing.cases import Case
from fixloop.sizing.design import Design
from fixloop.sizing.judging import Attempt, judged
from fixloop.studies.verdicts import Evidence

_KEPT_LOOPS = 64


class Order(NamedTuple):
    """The design None is float. Any other is judged beside `in_float`."""

    design: Design | None
    case: Case
    in_float: Evidence | None = None
    rate_factor: float = 1
    in_full: bool = False


class Runner:
    def __init__(self, tick: Progress | None = None) -> None:
        self._tick = tick
        self._loops: dict[Hashable, Loop] = {}

    def __call__(self, order: Order) -> Attempt:
        case = order.case
        try:
            trial = case.run(self._loop(order), self._tick, in_full=order.in_full)
        except InputError as error:
            if order.design is None and case.excerpt is None:  # a fault of the study
                raise
            return Attempt(case, inf, False, refusal=str(error))
        return judged(case, trial, order.in_float)

    def _loop(self, order: Order) -> Loop:
        """All cases of a setting share it. Only the last few are kept."""
        design, start = order.design, order.case.start
        key = design and design.key, tuple(start.cell.axes.values()), order.rate_factor
        if (loop := self._loops.get(key)) is None:
            if len(self._loops) >= _KEPT_LOOPS:
                self._loops.clear()
            precision = design.precision if design else "float"
            loop = self._loops[key] = start.outline(precision, order.rate_factor)[0]
        return loop
