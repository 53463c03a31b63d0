"""Asks Z3 whether a flag can be set. Its work is counted, not timed, so answers repeat."""

from functools import partial
from typing import NamedTuple

import z3

from fixloop.firmware.checking.solving.terms import Term, Whole

_CALL_WORK, _LINE_WORK = 40_000, 200  # in the solver's own units


class Answer(NamedTuple):
    impossible: bool = False
    values: dict[str, int] | None = None  # of the unknowns by name, if it can be set


_UNKNOWN = Answer()


class Solver:
    def __init__(self) -> None:
        self.work = 0
        self._answers: dict[str, tuple[Answer, int]] = {}  # with the work that was allowed

    def ask(self, flag: Whole, most_work: int) -> Answer:
        if isinstance(flag, int):
            return Answer(values={}) if flag else Answer(impossible=True)
        text = flag.formula.asking(flag)
        self.work += _LINE_WORK * len(flag.formula.lines)
        answer, allowed = self._answers.get(text, (_UNKNOWN, 0))
        if answer == _UNKNOWN and allowed < most_work:
            self.work += _CALL_WORK
            self._answers[text] = self._solved(text, flag.formula.unknowns, most_work), most_work
        return self._answers[text][0]

    def _solved(self, text: str, unknowns: list[Term], most_work: int) -> Answer:
        context = z3.Context()
        solver = z3.SolverFor("QF_BV", ctx=context)
        solver.set(rlimit=most_work, ctrl_c=False)
        solver.from_string(text)
        outcome = solver.check()
        self.work += solver.statistics().get_key_value("rlimit count")
        if outcome != z3.sat:
            return Answer(impossible=outcome == z3.unsat)
        value_of = partial(solver.model().eval, model_completion=True)
        values = {it.name: value_of(z3.BitVec(it.name, it.bits, context)) for it in unknowns}
        return Answer(values={name: it.as_signed_long() for name, it in values.items()})
