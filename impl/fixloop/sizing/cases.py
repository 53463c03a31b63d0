"""A case is one run that a design must pass. Only this module makes and runs a study's plans."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.formats.arrays import Floats
from fixloop.progress import Progress
from fixloop.sizing.conditions import AS_GIVEN, Condition
from fixloop.studies.cell import Cell
from fixloop.studies.plan import Plan, outline
from fixloop.studies.pretraining import brief_steps
from fixloop.studies.screening import Screening
from fixloop.studies.trials import Trial, Trials

_KEPT_BYTES = 2 << 20
_BRIEF_SHARE = 1 / 8  # where one thread and two were measured to be level


@dataclass(frozen=True)
class Excerpt:
    """Some stretches of a file's stream, end to end, as the stream of a run."""

    name: str
    stretches: tuple[range, ...]
    steps: int
    headroom: float
    """How far the whole study's error in float is under the goal, as a share of the goal."""
    goal: float
    """The whole study's goal, as an error and not as a share."""

    def allowed_error(self, in_float: float) -> float:
        """Some stretches are harder than others, so a design is measured against float there."""
        return in_float + self.headroom * max(self.goal, in_float)


@dataclass(eq=False)
class Start:
    """One setting and one seed. Its pre-training serves all its cases, under every design."""

    cell: Cell
    is_altered: bool = False
    """The study would give this seed other data."""

    @cached_property
    def theta(self) -> Floats:
        return self.cell.plan().theta

    @cached_property
    def pickled_cell(self) -> bytes:
        """Made once, so that another process can tell this start by it."""
        return pickle.dumps(self.cell)

    def outline(self, precision: object = "float", rate_factor: float = 1) -> tuple[Loop, int]:
        """The loop in these formats, and the study's number of steps."""
        loop, steps = self.in_float
        if rate_factor != 1:
            loop = loop.replaced(learning_rate=loop.learning_rate * rate_factor)
        return loop.with_precision(precision), steps

    @cached_property
    def in_float(self) -> tuple[Loop, int]:
        return outline(self.cell.recipe, self.cell.file)


@dataclass(eq=False)
class Case:
    start: Start
    condition: Condition = AS_GIVEN
    excerpt: Excerpt | None = None
    _plan: Plan | None = field(default=None, repr=False)

    @property
    def seed(self) -> int:
        return self.start.cell.seed

    @property
    def is_as_given(self) -> bool:
        return self.condition == AS_GIVEN

    @property
    def is_brief(self) -> bool:
        """Whether such runs are mostly Python, which threads cannot share."""
        loop, steps = self.start.in_float
        return (self.excerpt.steps if self.excerpt else steps) < _BRIEF_SHARE * brief_steps(loop)

    @property
    def variation(self) -> str:
        """How the run differs from the study's own."""
        parts = (self.excerpt.name if self.excerpt else "", str(self.condition))
        return ", ".join(filter(None, parts)) or "as in the study"

    @cached_property
    def changes(self) -> dict[str, object]:
        """The keys that replace the study's own."""
        recipe, own_steps = self.start.cell.recipe, self.start.outline()[1]
        steps = self.excerpt.steps if self.excerpt else own_steps
        drifts = self.condition.drifts(recipe.drift)
        return {
            "drift": [it | {"step": it["step"] * steps // own_steps} for it in drifts],
            "steps": self.condition.steps(steps),
        }

    @property
    def replay(self) -> dict[str, object] | None:
        """The changes with which `fixloop.sweep` repeats this run, if it can."""
        is_special = self.excerpt or self.condition.disturbed or self.start.is_altered
        return None if is_special else self.changes

    def plan(self) -> Plan:
        """In float. It is kept, unless its data are too large to keep for a hundred seeds."""
        plan = self._plan or self._new_plan()
        stream = plan.data.stream
        if self.start.cell.file or stream.x.nbytes + stream.y.nbytes <= _KEPT_BYTES:
            self._plan = plan
        return plan

    def forget_plan(self) -> None:
        self._plan = None

    def run(self, loop: Loop, tick: Progress | None, *, in_full: bool = False) -> Trial:
        plan = self.plan().under(loop, self.condition.start(self.start.theta, self.seed))
        return (Trials if in_full else Screening)(plan, tick=tick).run()[0]

    def _new_plan(self) -> Plan:
        plan = self.start.cell.but(self.changes).plan()
        if self.excerpt is None:
            return plan
        rows = np.concatenate(self.excerpt.stretches)
        return replace(plan, data=replace(plan.data, stream=plan.data.stream[rows]))


def start_of(setting: Cell, seed: int, *, is_altered: bool = False) -> Start:
    return Start(setting.but({"precision": "float"}, seed), is_altered)


def with_fresh_data(setting: Cell) -> Cell:
    """`data.seed` gives every seed the same rows. Keep its teacher, and let each draw its own."""
    data = setting.recipe.data
    if data.file or data.seed is None:
        return setting
    teacher = setting.plan().data.teacher
    assert teacher  # generated data always have one
    keys = {key: it for key, it in data.as_dict().items() if key not in ("seed", "teacher_layers")}
    keys["teacher"] = [layer.model_dump() for layer in teacher.as_layers()]
    return replace(setting, settings=setting.settings | {"data": keys})


def varied(
    start: Start, conditions: Sequence[Condition], excerpt: Excerpt | None = None
) -> list[Case]:
    """A case for each condition. Those that come to the same run are taken once."""
    cases: dict[str, Case] = {}
    if not start.cell.recipe.drift:
        conditions = [replace(condition, strength=1) for condition in conditions]
    for case in (Case(start, condition, excerpt) for condition in conditions):
        cases.setdefault(repr((case.changes, case.condition.disturbed)), case)
    return list(cases.values())


def seeds_of(cases: Sequence[Case]) -> list[int]:
    return sorted({case.seed for case in cases})
