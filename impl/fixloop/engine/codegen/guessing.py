"""Lets a tiny network start its next step before the controller's α is known.

Such a step mostly waits for α's roots and quotients, yet the new weights are nearly always those
that the last α gives. So the code makes both, and goes on with the guess unless a branch finds that
they differ. The processor predicts that branch, and the values are the same either way.
"""

from collections.abc import Mapping

from fixloop.engine.codegen.casts import Unrounded
from fixloop.engine.codegen.elements import Element
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.instructions import REDUCTIONS
from fixloop.engine.codegen.llvm_text import Lanes
from fixloop.engine.codegen.routes import is_unbounded
from fixloop.engine.codegen.stages import Stage


class Guesses:
    """The new values of one stage's states, from the last step's late scalars."""

    def __init__(self, frame: Frame, stage: Stage) -> None:
        self._frame = frame
        self._dependent: list[int] = []
        known = set(frame.last_step) if frame.detailed is False else set()
        for at in (it for it in stage.members if frame.instructions[it].op not in REDUCTIONS):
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
