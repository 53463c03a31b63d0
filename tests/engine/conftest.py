"""A bench that runs a small program in NumPy and in generated code, and says how the code ran."""

from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pytest

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.plan import Plan
from fixloop.engine.codegen.routes import Route
from fixloop.engine.executor import Executor
from fixloop.engine.machine_code import Workspace
from fixloop.engine.work import Recording, Work, record_width
from fixloop.formats.casting import cast_floats
from fixloop.formats.fixed import parse_format
from fixloop.program.tracing import Draft, Tracer


class Ran(NamedTuple):
    """How the result was made by the last kernel that was called."""

    plan: Plan
    route: Route | None
    in_binary32: bool
    stored_in_binary32: bool
    numpy_steps: int
    overflows: int

    @property
    def merged(self):
        """How many values are added between the result's cast and the one that it merges with."""
        return self.route.merged and len(self.route.merged.addends)


class Bench:
    def __init__(self, monkeypatch):
        self.t, self.result, self._given, self._plan = Tracer(Draft()), None, [], None
        attempt = Workspace.attempt

        def noting_the_plan(workspace, kernel, *others):
            self._plan = kernel.plan
            return attempt(workspace, kernel, *others)

        monkeypatch.setattr(Workspace, "attempt", noting_the_plan)

    def given(self, format, shape=(1, 8)):
        """A state that is assigned in every step, so that nothing is folded or hoisted."""
        state, twin = (self.t.state(format, shape) for _ in range(2))
        self.t.assign(state, twin)
        self._given.append((state, twin))
        return state

    def start_from(self, format, shape=(1, 8)):
        """A state that the test itself may assign."""
        state = self.t.state(format, shape)
        self._given.append((state,))
        return state

    def rows(self, shape):
        return self.t.draft.graph.add("input", shape=shape, name="x")

    @cached_property
    def _program(self):
        self.t.draft.mark("output", [self.result])
        self.t.draft.mark("given", chain(*self._given))
        return self.t.draft.finish()

    def run(self, *values, x=((0,),), first_row=0, steps=1, every=1, evaluator="fast"):
        """Asserts that all agrees with NumPy. `values` are those of the states, in their order."""
        work = Work(np.array(x, float), np.zeros((len(x), 1)), first_row, 0, steps)
        _, expected = self._outcome("numpy", values, work, every)
        executor, found = self._outcome(evaluator, values, work, every)
        np.testing.assert_array_equal(found, expected, f"{values=}")
        plan, (node,) = self._plan, self._program.marks["output"]
        at = plan.analysis.lowered.kept[node].at
        narrow = at in plan.narrowing.working, at in plan.narrowing.stored
        totals = executor.steps_by["numpy"], executor.overflows.sum()
        return Ran(plan, plan.routes.get(at), *narrow, *totals)

    def _outcome(self, evaluator, values, work, every):
        program = self._program
        formats = tuple(parse_format(it.role) for it in program.words)
        executor, states = Executor(program, formats, evaluator=evaluator), program.marks["given"]
        each = (value for nodes, value in zip(self._given, values, strict=True) for _ in nodes)
        for state, value in zip(states, each, strict=True):
            format, view = program.format_of(state, formats), executor.view(state)
            view[:] = np.resize(np.array(value, float), view.shape)
            assert np.array_equal(cast_floats(view, format)[0], view), f"{format} lacks {value}"
        nodes = (*program.marks["output"], *(it.node for it in program.tensors))
        record = np.zeros((work.steps, record_width(program, nodes)))
        taken = executor.run(work._replace(recording=Recording(nodes, every, record)))
        record = record[: -(-taken // every)]
        return executor, np.concatenate([[taken], *record, executor.stored, executor.overflows])


@pytest.fixture
def bench(monkeypatch):
    return Bench(monkeypatch)


@pytest.fixture
def on_x86():
    if not compiling.can_round_down():
        pytest.skip("generated code rounds down only on x86-64")
