"""How near a fault's effect came to the trace, in lanes where the fault acted.

A lane's level says how many casts are still in the way. Within a level, it counts how near the
value that swallowed the effect was to passing it on: to a rounding boundary, into the range, or to
the other side of a comparison.
"""

from collections.abc import Iterator

import numpy as np

from fixloop.firmware.checking.lanes import Lanes
from fixloop.firmware.checking.model import Model
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.program.primitives import CASTING

LEVEL = 50.0
ACTED = 1000 * LEVEL  # the least score of a lane whose fault acted


class Effects:
    def __init__(self, model: Model, chosen: np.ndarray) -> None:
        """`chosen` says which lanes of the faulty steps the sound ones are."""
        self._model, self._chosen = model, chosen
        self.shown = np.zeros(len(chosen), bool)
        self.score, self.gap = np.full(len(chosen), ACTED), np.zeros(len(chosen))

    def add_step(self, sound: Lanes, faulty: Lanes, is_traced: bool) -> None:
        model = self._model
        for at in model.traced.values() if is_traced else ():
            change = abs(self._of(faulty[at]) - sound[at])
            self.shown |= (change > model.view.blur * abs(sound[at])).any(axis=(0, 1))
        for at, casts in model.casts_to_trace.items():
            if (op := model.program.nodes[at].op) in CASTING or op == "select":
                for score, gap in self._scores(at, sound, faulty):
                    score = score + 2 * ACTED - casts * LEVEL
                    self.gap = np.where(score > self.score, gap, self.gap)
                    self.score = np.fmax(self.score, score)

    def _scores(self, at: int, sound: Lanes, faulty: Lanes) -> Iterator[tuple[Floats, Floats]]:
        change, lsb = abs(self._of(faulty[at]) - sound[at]), self._model.format_of(at).lsb or 1
        if change.any():
            size = np.nan_to_num(change.sum(axis=(0, 1))) / lsb
            yield np.where(size > 0, 10 * size / (size + 16), -np.inf), np.zeros(1)
        is_cast = at in sound.before_cast
        moves, gaps = (self._at_cast if is_cast else self._at_choice)(at, sound, faulty)
        if gaps is not None and (swallowed := (moves > 0) & (change == 0)).any():
            ratios = np.where(swallowed, abs(gaps) / moves, np.inf).reshape(-1, len(self._chosen))
            nearest = ratios.argmin(axis=0), np.arange(len(self._chosen))
            score = 45 - np.log2(1 + ratios[nearest]).clip(0, 34) - LEVEL * is_cast
            gap = np.broadcast_to(gaps, swallowed.shape).reshape(ratios.shape)[nearest]
            yield np.where(ratios[nearest] < np.inf, score, -np.inf), gap

    def _at_cast(self, at: int, sound: Lanes, faulty: Lanes) -> tuple[Floats, Floats | None]:
        right, wrong = sound.before_cast[at], self._of(faulty.before_cast[at])
        moves = abs(wrong - right)
        return moves, _to_a_boundary(
            (right + wrong) / 2, self._model.format_of(at)
        ) if moves.any() else None

    def _at_choice(self, at: int, sound: Lanes, faulty: Lanes) -> tuple[Floats, Floats | None]:
        nodes = self._model.program.nodes
        if nodes[at].op != "select" or (condition := nodes[nodes[at].operands[0]]).op != "compare":
            return np.zeros(1), None
        yes, no = (abs(self._of(faulty[it]) - sound[it]) for it in nodes[at].operands[1:])
        return yes + no, sound[condition.operands[0]] - sound[condition.operands[1]]

    def _of(self, faulty: Floats) -> Floats:
        return faulty[..., self._chosen] if faulty.shape[-1] > 1 else faulty


def _to_a_boundary(values: Floats, format: Format) -> Floats:
    """From the nearest value at which the cast's result changes."""
    lsbs, offset = values / format.lsb, 0.0 if "TRN" in format.rounding else 0.5
    boundary = np.rint(lsbs - offset)
    if format.overflow != "AP_WRAP":
        boundary = boundary.clip(format.float_codes[0], format.float_codes[1] - 1)
    gaps: Floats = (lsbs - boundary - offset) * format.lsb
    return gaps
