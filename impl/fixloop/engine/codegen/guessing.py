"""Lets a tiny network start its next step before the controller's α is known.

Such a step mostly waits for α's roots and quotients, yet the new weights are nearly always those
that the last α gives. So the code makes both, and goes on with the guess unless a branch finds that
they differ. The processor predicts that branch, and the values are the same either way.
"""

from collections.abc import Mapping, Sequence

from fixloop.engine.codegen.casts import Unrounded
from fixloop.engine.codegen.elements import Element
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.instructions import REDUCTIONS
from fixloop.engine.codegen.llvm_text import Lanes
from fixloop.engine.codegen.routes import is_unbounded
from fixloop.program.primitives import SCALAR


class Guesses:
    """The new value of the first state among some instructions, from the last late scalars."""

    def __init__(self, frame: Frame, members: Sequence[int]) -> None:
        self._frame = frame
        self._dependent: list[int] = []
        known = set(frame.last_step) if frame.detailed is False else set()
        for at in (it for it in members if frame.instructions[it].op not in REDUCTIONS):
            if known.intersection(it.at for it in frame.instructions[at].operands):
                known.add(at)
                self._dependent.append(at)
        states = (it for it in self._dependent if it in frame.lowered.following.values())
        self.checked = next(states, None)
        """The value that is guessed, if any."""
        self._dependent = [it for it in self._dependent if it <= (self.checked or 0)]
        if not all(map(self._has_no_effects, self._dependent)):
            self.checked = None

    def _has_no_effects(self, at: int) -> bool:
        """A guess must count no overflow, and raise no doubt."""
        it, route = self._frame.instructions[at], self._frame.routes.get(at)
        plain = route is not None and route.overflow == "none" and route.path != "stand_in"
        return plain and not is_unbounded(it)

    def early(self, spot: Spot, local: Mapping[int, Lanes]) -> Lanes:
        """The same as `local` has for the checked value, but ready sooner."""
        frame, code = self._frame, self._frame.code
        assert self.checked is not None
        guessed = {**local, **{at: it.value for at, it in frame.last_step.items()}}
        unrounded: dict[int, Unrounded] = {}
        for at in self._dependent:
            guessed[at] = Element(frame, at, spot).value(guessed, unrounded)
        true, result = local[self.checked], code.variable(guessed[self.checked])
        with code.when(frame.bits_inside(spot, true.differs(result.value)).differs(0)):
            code.keep_branch()
            result.value = true
        chosen: Lanes = result.value
        return chosen


def early_scalar(frame: Frame, at: int, value: Lanes) -> Lanes:
    """Each scalar is a stage of its own, so its guess takes in those that lead to it."""
    if not frame.last_step or at not in frame.lowered.following.values():
        return value
    leading = {at}
    for later in range(at, 0, -1):
        if later in leading:
            operands = (it.at for it in frame.instructions[later].operands)
            leading.update(it for it in operands if _is_plain_scalar(frame, it))
    guesses = Guesses(frame, sorted(leading))
    return guesses.early(Spot(), {at: value}) if guesses.checked == at else value


def _is_plain_scalar(frame: Frame, at: int) -> bool:
    it = frame.instructions[at]
    return it.shape == SCALAR and it.op in ("round", "add", "multiply") and not it.floating
