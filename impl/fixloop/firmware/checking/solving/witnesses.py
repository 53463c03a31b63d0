"""Has the solver construct a case in which a bin's fault acts, and its effect gets some way.

A whole step has too many products for that. So only some tensors are unknown, and the others are
powers of two. Along each axis only the last few values differ, and the rest are zero or repeat.
"""

from typing import NamedTuple

import numpy as np

from fixloop.firmware.checking.axes import Side, axes_of
from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.bounds import Analysis
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.climbing import Climb
from fixloop.firmware.checking.faults import Faults
from fixloop.firmware.checking.lanes import Lanes
from fixloop.firmware.checking.solving.circuit import Circuit, Element
from fixloop.firmware.checking.solving.gates import Gates
from fixloop.firmware.checking.solving.numbers import Number
from fixloop.firmware.checking.solving.solver import Solver
from fixloop.firmware.checking.solving.terms import Formula, Term, TooHard, Whole, any_of, clamped
from fixloop.firmware.checking.stimulus import Stimulus
from fixloop.firmware.checking.trials import Trials
from fixloop.learners.classification import CROSS_ENTROPY

_MOST_TERMS, _MOST_UNKNOWNS = 1_500, 6  # of a question, and of an axis
_SIMPLE_VALUES = (0, 1, 1, 1, -1, 0.5, 2, 4, 2.0**60)  # the last is the greatest of any format
_ELEMENT_WORK = 100  # in the solver's units
_FILLINGS, _GENERATIONS = 64, 8


class _Span(NamedTuple):
    """Of one axis."""

    distinct: int
    repeats: bool


class _Plan(NamedTuple):
    steps: int
    spans: dict[Side, _Span]
    known: dict[int, float]  # the value of each tensor that is not unknown
    goals: list[int]


class Builder:
    def __init__(self, trials: Trials, solver: Solver, rng: np.random.Generator) -> None:
        self._trials, self._model, self._solver, self._rng = trials, trials.model, solver, rng
        self._axes, self._analysis = axes_of(trials.model.program), Analysis(trials.model)
        self._gates = Gates(trials.model, self._analysis)
        self._good_plans: dict[int, _Plan] = {}  # by node

    def case_for(self, number: int, most_work: int) -> Case | None:
        """One try, with a random plan or one that served another bin of the node."""
        bin, model = self._trials.bins[number], self._model
        plan = self._good_plans.pop(bin.node, None) or self._plan(bin.node)
        stimulus = Stimulus(model, model.view.length_from(plan.steps + model.latency))
        circuit = _SparseCase(self._trials, self._analysis, stimulus, bin, plan)
        try:
            values = self._solver.ask(circuit.reaches_a_goal(), most_work).values
        except (TooHard, RecursionError):
            values = None
        self._solver.work += _ELEMENT_WORK * circuit.size
        if values is None:
            return None
        if case := self._finished(number, stimulus, circuit.codes(values)):
            self._good_plans[bin.node] = plan
        return case

    def _finished(self, number: int, stimulus: Stimulus, codes: dict[int, int]) -> Case | None:
        """The codes that the goal does not depend on are random, and a climb does the rest."""
        columns = stimulus.drawn(_FILLINGS, self._rng)
        columns[:, 0] = 0
        columns[list(codes)] = np.array([*codes.values()], float)[:, None]
        climb = Climb(self._trials, stimulus, np.array([number]), {}, self._rng)
        climb.start_from(np.full(_FILLINGS, number), stimulus.legal(columns))
        for _ in range(_GENERATIONS):
            climb.advance()
        return climb.confirmed().get(number)

    def _plan(self, origin: int) -> _Plan:
        rng, model = self._rng, self._model
        steps = int(rng.integers(1, 4)) if model.has_memory else 1
        leaves = rng.permutation([*model.theta, *model.inputs.values()]).tolist()
        known = {it: rng.choice(_SIMPLE_VALUES) for it in leaves[rng.integers(1, 4) :]}
        ends = sorted(self._gates.ends & model.following(origin))
        choices = [self._gates.first_from(origin)] * 2 + [[origin], [rng.choice(ends)]]
        goals = choices[rng.integers(len(choices))]
        return _Plan(steps, self._spans(origin), known, goals)

    def _spans(self, origin: int) -> dict[Side, _Span]:
        """The axis of the sum that the fault is in, or comes after, gets the most unknowns."""
        rng, nodes = self._rng, self._model.program.nodes
        spans = {
            it: _Span(1 + (rng.random() < 0.15), rng.random() < 0.4)
            for it in dict.fromkeys(self._axes.values())
        }
        earlier = self._model.program.needed_by([origin], through_states=False)
        for at in [it for it in earlier if nodes[it].op == "mac"][-1:]:
            distinct = rng.choice([1, 2, 2, 3, 3, _MOST_UNKNOWNS])
            spans[self._axes[nodes[at].operands[0], 1]] = _Span(int(distinct), rng.random() < 0.6)
        return {side: spans[axis] for side, axis in self._axes.items()}


class _SparseCase(Circuit):
    def __init__(
        self, trials: Trials, analysis: Analysis, stimulus: Stimulus, bin: Bin, plan: _Plan
    ) -> None:
        model = trials.model
        super().__init__(model, analysis, Formula(_MOST_TERMS), bin, model.following(bin.node))
        self._stimulus, self._plan = stimulus, plan
        self._zeros = stimulus.legal(np.zeros((stimulus.size, 1)))
        self._run_of_zeros = trials.steps(stimulus, self._zeros, Faults((), np.zeros(1, int)))
        self._steps_of_zeros: list[Lanes] = []
        self._ports = dict(zip(model.inputs.values(), model.ports.values(), strict=True))
        self._codes: dict[int, Whole] = {}  # by their rows in a column of the stimulus

    def reaches_a_goal(self) -> Whole:
        nodes, step = self.model.program.nodes, self._plan.steps - 1
        shapes = {at: nodes[at].shape for at in self._plan.goals}
        last = (Element(at, rows - 1, columns - 1, step) for at, (rows, columns) in shapes.items())
        return any_of(*map(self.difference, last))

    def codes(self, values: dict[str, int]) -> dict[int, int]:
        return {
            row: values[it.name] if isinstance(it, Term) else it for row, it in self._codes.items()
        }

    def given(self, element: Element) -> Number | None:
        at, _, _, step, _ = element
        node = self.model.program.nodes[at]
        if node.op == "state" and step:
            return self.operand(element, element._replace(node=node.options["next"], step=step - 1))
        if at in self._ports or at in self.model.theta:
            return self._leaf(element)
        if node.op == "state":
            return Number.of(self.model.starting[at].flat[0])
        return None

    def _leaf(self, element: Element) -> Number:
        at, row, column, step, _ = element
        format = self._ports.get(at) or self.model.format_of(at)
        rows, place = self._stimulus.rows_of(at, step), (int(row), int(column))
        if at == self.model.inputs["y"] and self.model.design.loop.loss == CROSS_ENTROPY:
            code: Whole = int(self._zeros[rows[place], 0])
        elif not (copied := self._original(at, place)):
            code = 0
        elif at in self._plan.known:
            code = clamped(round(self._plan.known[at] / format.lsb), *format.codes)
        else:
            code = self.formula.unknown(rows[copied], *format.codes)
        self._codes[rows[place]] = code
        return Number(code, format.integer - format.width)

    def _original(self, at: int, place: tuple[int, int]) -> tuple[int, ...] | None:
        """The element that this one repeats, or None if it is zero."""
        found = []
        for side, size in enumerate(self.model.program.nodes[at].shape):
            distinct, repeats = self._plan.spans[at, side]
            if place[side] < size - distinct and not repeats:
                return None
            found.append(max(place[side], size - distinct))
        return tuple(found)

    def stand_in(self, element: Element) -> Number:
        """Its value in a case of zeros. That is a guess, which the climb may have to mend."""
        at, row, column, step, _ = element
        if self.analysis.of_node[at].floating or self.formula.is_full:
            raise TooHard
        while len(self._steps_of_zeros) <= step:
            self._steps_of_zeros.append(next(self._run_of_zeros))
        return Number.of(self._steps_of_zeros[step][at][int(row), int(column), 0])
