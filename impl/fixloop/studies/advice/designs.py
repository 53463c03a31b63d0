"""Sorting a study's axes into those that the user chooses and the conditions that they cannot."""

from collections.abc import Sequence
from functools import cached_property

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.learners.optimizers import SGD
from fixloop.learners.schedules import CONSTANT
from fixloop.studies.advice.ranking import Design
from fixloop.studies.axes import Axis, label, paths
from fixloop.studies.cell import Cell
from fixloop.studies.grouping import grouped
from fixloop.studies.plan import outline
from fixloop.studies.recipe import Recipe
from fixloop.studies.results import Row
from fixloop.studies.study import Study

_CONDITIONS = ("drift", "data", "steps", "error_target", "accuracy_target")
_CHOSEN_DATA_KEYS = ("data.inputs", "data.taps", "data.target_delay", "data.scaling")
_PACE_KEYS = ("controller", "learning_rate", "schedule")
_FLOAT_BITS = 64


class Designs:
    """The designs of a finished study, and what its settings say about each."""

    def __init__(self, study: Study, rows: Sequence[Row]) -> None:
        self.study, self._rows = study, rows
        swept = [axis for axis in study.axes if len(axis.choices) > 1]
        self.conditions = [axis.name for axis in swept if _is_condition(axis, study)]
        self.choices = [axis.name for axis in swept if axis.name not in self.conditions]
        self._loops: dict[str, Loop] = {}

    @cached_property
    def all(self) -> list[Design]:
        case_axes = [*self.conditions, "seed"]
        return [
            Design({tuple(row[axis] for axis in case_axes): row for row in rows})
            for rows in grouped(self._rows, self.choices).values()
            if any(row["verdict"] for row in rows)
        ]

    @cached_property
    def candidates(self) -> list[Design]:
        """Float is only a reference beside fixed point, and a skipped case may be the hard one."""
        built = [it for it in self.all if it.sample["arithmetic"] == "fixed"] or self.all
        cases = max((design.runs.keys() for design in built), key=len, default=None)
        return [design for design in built if design.runs.keys() == cases]

    def cell(self, row: Row, baseline_rate: float | None = None) -> Cell:
        """The run of this row, or the same with no controller and a constant rate."""
        cell = self.study.cell_at(row, row["seed"])
        if baseline_rate is None:
            return cell
        constant = {"schedule": "constant"} if "schedule" in cell.settings else {}
        plain = cell.but({"controller": "none", "learning_rate": baseline_rate, **constant})
        return self.study.with_own_roles(plain)

    def rate(self, design: Design) -> float:
        default = Recipe.model_fields["learning_rate"].default
        settings = self.cell(design.sample).settings
        return float(design.baseline_rate or settings.get("learning_rate", default))

    def hardware(self, design: Design) -> str:
        """Equal for designs that differ only in their controller and rate."""
        settings = self.cell(design.sample).settings
        return repr(sorted(item for item in settings.items() if item[0] not in _PACE_KEYS))

    def is_plain(self, design: Design) -> bool:
        """Whether it has no controller and a constant rate."""
        if design.has_controller:
            return False
        cell = self.cell(design.sample, design.baseline_rate)
        return "schedule" not in cell.settings or cell.recipe.schedule == CONSTANT

    def cost(self, design: Design) -> tuple[float, ...]:
        """Fewer bits come first, then SGD, no controller, the study's own rate and a lower one."""
        if (key := self.hardware(design)) not in self._loops:
            cell = self.cell(design.sample)
            self._loops[key] = outline(cell.recipe, cell.file)[0]
        loop = self._loops[key]
        extras = loop.optimizer != SGD, not self.is_plain(design), bool(design.baseline_rate)
        return _bits(loop), *extras, self.rate(design)

    def name(self, design: Design) -> str:
        row = design.sample
        paced = [axis for axis in self.choices if axis.split(".")[0] in _PACE_KEYS]
        words = [f"{axis} {label(row[axis])}" for axis in self.choices if axis not in paced]
        if design.has_controller:
            words.append(f"controller {row['controller' if 'controller' in paced else 'law']}")
        else:
            words.append("no controller")
        if design.baseline_rate is None:
            details = (axis for axis in paced if axis not in ("controller", "learning_rate"))
            words += [f"{axis} {label(row[axis])}" for axis in details]
        return ", ".join([*words, f"learning_rate {label(self.rate(design))}"])


def _bits(loop: Loop) -> int:
    """A rough size: the parameters times the mean, over layers, of all their roles' widths."""
    layers = range(len(loop.precision))
    formats = [loop.precision[layer][role] for layer in layers for role in loop.roles]
    widths = sum(_FLOAT_BITS if it.is_float else it.width for it in formats)
    return loop.parameter_count * widths // len(layers)


def _is_condition(axis: Axis, study: Study) -> bool:
    """An axis is a condition if any key that it varies changes the task."""
    changes = [paths(choice.changes) for choice in axis.choices]
    varied = [key for key in axis.keys if len({repr(it.get(key)) for it in changes}) > 1]
    if any(key.split(".")[0] in _CONDITIONS and key not in _CHOSEN_DATA_KEYS for key in varied):
        return True
    if {key.split(".")[0] for key in varied} <= {*_PACE_KEYS, "precision"}:
        return False
    # Unless the study gives a teacher, generated targets follow the network's own shape.
    first = next(study.cells())
    cells = (study.cell_at(first.axes | {axis.name: it.value}, first.seed) for it in axis.choices)
    return len({_teacher(cell) for cell in cells}) > 1


def _teacher(cell: Cell) -> str:
    try:
        recipe = cell.recipe
    except InputError:  # the study skips this mix
        return ""
    if recipe.data.file:
        return ""
    return repr((recipe.teacher_sizes, recipe.bias, vars(recipe.blank_teacher)))
