"""Spare cases, which hit the same bins in other elements: unrolled firmware has logic for each.

Rotating a case's samples, inputs or units moves its corners to other elements. It also changes the
order of sums, so these cases are only likely to hit, and no bin's status rests on them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fixloop.firmware.checking.axes import axes_of
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.climbing import lanes_at_once
from fixloop.firmware.checking.faults import Numbers
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Scores, Trials

_ROTATIONS = 32  # of each case, that are weighed
_MOST_LANES = 60_000


class _Hits(NamedTuple):
    """Rows of a bin, and of an element of its node where its fault alone shows in this case."""

    case: Case
    rows: Numbers


def spare_cases(
    trials: Trials,
    found: dict[int, Case],
    chosen: Sequence[Case],
    count: int,
    work: float,
    rng: np.random.Generator,
) -> list[Case]:
    """Up to so many. Each hits the most elements that the cases before it leave out."""
    if not (hits := list(_Survey(trials, found, work, rng).hits()) if count else []):
        return []
    rotator, is_chosen = _Rotator(trials), set(map(id, chosen))
    options = [(it, rotator.drawn(rng) * bool(n)) for it in hits for n in range(_ROTATIONS)]
    reached = [rotator.targets(it.rows, turns) for it, turns in options]
    owners = np.repeat(np.arange(len(options)), [len(it) for it in reached])
    targets = np.unique(np.concatenate(reached), return_inverse=True)[1]
    taken = [
        n for n, (it, turns) in enumerate(options) if not turns.any() and id(it.case) in is_chosen
    ]
    spares: list[Case] = []
    while len(spares) < count:
        left = ~np.isin(targets, targets[np.isin(owners, taken)], kind="table")
        if not left.any():
            break
        owners, targets = owners[left], targets[left]
        taken = [int(np.bincount(owners).argmax())]
        spares.append(rotator.rotated(options[taken[0]][0].case, options[taken[0]][1]))
    return spares


class _Survey:
    """Tries each bin on its own case and on a sample of the others, and then element by element."""

    def __init__(
        self, trials: Trials, found: dict[int, Case], work: float, rng: np.random.Generator
    ) -> None:
        nodes = trials.model.program.nodes
        self._trials, self._rng = trials, rng
        self._found = {
            number: case
            for number, case in found.items()
            if (node := nodes[trials.bins[number].node]).op != "lookup" and node.shape != (1, 1)
        }
        steps = sum(it.steps for it in self._found.values())
        self._lanes_a_bin = min(
            work / (3 * trials.model.work * max(steps, 1)), _MOST_LANES / max(len(self._found), 1)
        )

    def hits(self) -> Iterator[_Hits]:
        by_length: dict[int, dict[int, Case]] = defaultdict(dict)
        for number, case in self._found.items():
            by_length[case.steps][number] = case
        for steps, found in by_length.items() if self._lanes_a_bin >= 1 else ():
            self._stimulus = Stimulus(self._trials.model, steps, steps)
            self._codes = np.column_stack([self._stimulus.codes(it) for it in found.values()])
            rows = self._shown_alone(self._acting(self._pairs(np.array([*found]))))
            for column, case in enumerate(found.values()):
                if len(own := rows[rows[:, 1] == column]):
                    yield _Hits(case, own[:, ::2])

    def _pairs(self, bins: Numbers) -> Numbers:
        """Rows of a bin and a column."""
        count = int(self._lanes_a_bin * len(bins))
        aims = np.concatenate([bins, self._rng.choice([*self._found], count)])
        columns = np.concatenate([np.arange(len(bins)), self._rng.integers(len(bins), size=count)])
        self._most_rows = count
        return np.unique(np.column_stack([aims, columns]), axis=0)

    def _acting(self, pairs: Numbers) -> Numbers:
        """The pairs that show, with a row for each element in which the fault acts."""
        rows = [np.zeros((0, 3), np.int64)]
        for some, scores in self._scored(pairs):
            for acted in scores.acted_in.values():
                lanes, elements = np.nonzero((acted & scores.shown).T)
                rows.append(np.column_stack([some[lanes], elements]))
        return np.concatenate(rows)

    def _shown_alone(self, rows: Numbers) -> Numbers:
        """Of as many as the work allows. Bins with few rows keep them all."""
        rows = self._rng.permutation(rows)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        rank = np.arange(len(rows)) - rows[:, 0].searchsorted(rows[:, 0])
        rows = rows[np.sort(np.argsort(rank, kind="stable")[: self._most_rows])]
        return np.concatenate([rows[:0], *(some[it.shown] for some, it in self._scored(rows))])

    def _scored(self, rows: Numbers) -> Iterator[tuple[Numbers, Scores]]:
        lanes = lanes_at_once(self._trials.model)
        for some in (rows[it : it + lanes] for it in range(0, len(rows), lanes)):
            aims, columns, *only = some.T
            codes = self._codes[:, columns]
            yield (
                some,
                self._trials.scores(self._stimulus, codes, aims, only=only[0] if only else None),
            )


class _Rotator:
    def __init__(self, trials: Trials) -> None:
        self._model, self._axes = trials.model, axes_of(trials.model.program)
        self._numbers = {it: n for n, it in enumerate(dict.fromkeys(self._axes.values()))}
        nodes = [it.node for it in trials.bins]
        self._shapes = np.array([trials.model.program.nodes[it].shape for it in nodes])
        self._sides = np.array([[self._number(at, side) for side in (0, 1)] for at in nodes])

    def _number(self, at: int, side: int) -> int:
        return self._numbers[self._axes[at, side]]

    def drawn(self, rng: np.random.Generator) -> Numbers:
        return rng.integers(2**30, size=len(self._numbers))

    def targets(self, rows: Numbers, turns: Numbers) -> Numbers:
        """A number for each bin and element, after the rotation."""
        bins, elements = rows.T
        shapes = self._shapes[bins]
        places = np.column_stack(np.divmod(elements, shapes[:, 1]))
        row, column = ((places + turns[self._sides[bins]]) % shapes).T
        return np.asarray((row * shapes[:, 1] + column) * len(self._shapes) + bins)

    def rotated(self, case: Case, turns: Numbers) -> Case:
        model, stimulus = self._model, Stimulus(self._model, case.steps, case.steps)
        codes = stimulus.codes(case)
        moved = codes.copy()
        for at in (*model.theta, *model.inputs.values()):
            shifts = [turns[self._number(at, side)] for side in (0, 1)]
            for rows in (stimulus.rows_of(at, step) for step in range(case.steps)):
                moved[rows] = np.roll(codes[rows], shifts, (0, 1))
        return stimulus.case(moved)
