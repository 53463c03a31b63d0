"""Where a run loses precision: its steps against real-valued math.

Each sampled step is taken from the engine's θ on the same uncast batch, so the errors are those
of one step, free of the drift between two trajectories. A tensor's error includes all that it
inherited. To tell causes from effects, the step is also taken with each format cast alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixloop.diffing import advancing
from fixloop.diffing.oracle_engine import RealLearner
from fixloop.diffing.sampling import Sample
from fixloop.diffing.table import table_of
from fixloop.engine.learner import Learner
from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.formats.arrays import Floats
from fixloop.formats.fixed import Format
from fixloop.formats.roles import is_format
from fixloop.learners.controllers.registry import parse_controller
from fixloop.program.program import Place
from fixloop.studies.plan import Plan
from fixloop_compare.table import Entry, Opened
from fixloop_oracle.arithmetic import REAL, REALS, Vector, exact

REAL_SLOWDOWN = 5
"""How much more a measured step costs than a compared one."""


@dataclass
class Errors:
    """Over all the steps measured. The sums are mpmath numbers, which cannot overflow."""

    format: Format
    values: int = 0
    zeroed: int = 0  # zero, though the real value is not
    worst: Any = 0
    error_squares: Any = 0
    real_squares: Any = 0

    def add(self, real: Vector, found: Vector) -> None:
        errors = REAL.differences(found, real)
        self.values += len(real)
        self.zeroed += sum(a == 0 != b for a, b in zip(found, real, strict=True))
        self.worst = max(self.worst, *map(abs, errors))
        self.error_squares += REALS.fsum(errors, squared=True)
        self.real_squares += REALS.fsum(REAL.numbers(real), squared=True)

    @property
    def relative(self) -> float:
        """The error's root mean square over the real value's."""
        if not self.real_squares:
            return math.inf if self.error_squares else 0.0
        return float(REALS.sqrt(self.error_squares / self.real_squares))


@dataclass
class RunLoss:
    name: str
    run_steps: int
    tensors: dict[Place, Errors]
    formats: dict[Place, Errors]
    """The error in θ's change when this fixed-point format is the only one."""
    overflows: dict[str, Any]
    steps: int = 0

    def as_dict(self) -> dict[str, Any]:
        ranked = sorted(self.formats.items(), key=lambda item: -item[1].relative)
        return {
            "name": self.name,
            "steps": self.steps,
            "of_steps": self.run_steps,
            "tensors": [_tensor_row(*item) for item in self.tensors.items()],
            "formats": [_format_row(*item) for item in ranked],
            "overflows": {name: counts.tolist() for name, counts in self.overflows.items()},
        }


def _tensor_row(place: Place, errors: Errors) -> dict[str, Any]:
    format = errors.format
    return {
        "tensor": place[0],
        "layer": place[1],
        "format": str(format),
        "max_error": float(errors.worst),
        "max_error_lsbs": None if format.is_float else float(errors.worst / format.lsb),
        "relative_error": errors.relative,
        "zeroed_share": errors.zeroed / errors.values,
    }


def _format_row(place: Place, errors: Errors) -> dict[str, Any]:
    role, layer = place
    format = str(errors.format)
    return {"role": role, "layer": layer, "format": format, "step_error": errors.relative}


def measure_run(sample: Sample, tick: Callable[[], None] = lambda: None) -> RunLoss:
    meter = _Meter(sample.cell.plan())
    for stretch in sample.stretches:
        meter.measure(stretch, tick)
    if not meter.loss.steps:
        raise InputError(
            f"{sample.cell.name} stops on a value that is not finite, before the steps asked for"
        )
    return meter.loss


class _Meter:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._engine = plan, Learner(plan.loop, plan.theta, "basic")
        # All take the controller's defaults from the run, so that only the casts differ.
        loop = plan.loop.replaced(controller=parse_controller(self._engine.controller))
        self._real = RealLearner(loop, plan.theta, "basic").exact
        self._table = [entry for entry in table_of(loop) if _is_measured(loop, entry)]
        formats = dict(_fixed_formats(plan.loop))
        self._alone = {
            place: Learner(_with_only(loop, place, format), plan.theta, "basic")
            for place, format in formats.items()
        }
        errors = {place: Errors(format) for place, format in formats.items()}
        self.loss = RunLoss(plan.name, plan.steps, {}, errors, {})

    def measure(self, stretch: range, tick: Callable[[], None]) -> None:
        """C needs each learner's own last gradient, so the step before is taken unmeasured."""
        engine = self._engine
        advancing.run_to(engine, self._plan, max(stretch.start - 1, engine.steps_done))
        for step, x, y in self._plan.batches(engine.steps_done, stretch.stop):
            state, found = engine.state, engine.step(x, y)
            if found is None or (real := _step_from(state, self._real, x, y)) is None:
                return
            for learner in self._alone.values():
                _step_from(state, learner, x, y)
            if step in stretch:
                self._add_tensors(state["theta"], real, found)
                self._add_formats(state["theta"])
                self._add_counts(found["log"])
                tick()

    def _add_tensors(self, theta: Floats, real: Opened, found: Opened) -> None:
        loop = self._plan.loop
        for entry in self._table:
            if values := _values(loop, real, entry, theta):
                errors = self.loss.tensors.setdefault(
                    Place(entry.name, entry.layer), Errors(entry.format)
                )
                errors.add(values, _values(loop, found, entry, theta))

    def _add_formats(self, theta: Floats) -> None:
        real = _change(theta, self._real.theta)
        for place, learner in self._alone.items():
            self.loss.formats[place].add(real, _change(theta, learner.theta))

    def _add_counts(self, record: dict[str, Any]) -> None:
        self.loss.steps += 1
        for name in self._engine.overflows:
            counts = np.asarray(record[f"overflow_{name}"])
            self.loss.overflows[name] = self.loss.overflows.get(name, 0) + counts


def _is_measured(loop: Loop, entry: Entry) -> bool:
    """Each layer's tensors, and those of the whole step that have a role. The others only watch."""
    program = loop.program
    if (tensor := program.by_place.get(Place(entry.name, entry.layer))) is None:
        return False
    word = program.words[program.word_of(tensor.node) or 0]
    return entry.layer is not None or not is_format(word.role)


def _fixed_formats(loop: Loop) -> Iterator[tuple[Place, Format]]:
    """Each role in each layer that casts to it."""
    program = loop.program
    for word in (program.words[it.options["word"]] for it in program.nodes if "word" in it.options):
        role, layer = word.role, word.layer
        if not is_format(role) and not (format := loop.precision[layer][role]).is_float:
            yield Place(role, None if role in program.roles.network else layer), format


def _with_only(loop: Loop, place: Place, format: Format) -> Loop:
    role, layer = place
    own = {role: format} if layer is None else {"layers": {layer: {role: format}}}
    return loop.with_precision(dict.fromkeys(loop.program.roles.names, "float") | own)


def _step_from(state: dict[str, Any], learner: Any, x: Floats, y: Floats) -> Any:
    learner.state = state | {"previous_gradient": learner.state["previous_gradient"]}
    return learner.step(x, y)


def _change(before: Any, after: Any) -> Vector:
    pairs = zip(np.ravel(before), np.ravel(after), strict=True)
    return [exact(new) - exact(old) for old, new in pairs]


def _values(loop: Loop, opened: Opened, entry: Entry, theta: Floats) -> Vector:
    """For `weight` and `bias` the change, as an error in θ matters next to the step it takes."""
    if (values := entry.value_in(opened)) is None:
        return []
    if entry.name in ("weight", "bias") and entry.layer is not None:
        return _change(loop.unpack(theta)[entry.layer][entry.name == "bias"], values)
    return list(map(exact, np.ravel(values)))
