"""Which of a study's settings a design must serve."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.sizing.bench import Bench
from fixloop.sizing.cases import Case, seeds_of, start_of
from fixloop.sizing.judging import Attempt
from fixloop.studies.axes import label
from fixloop.studies.cell import Cell
from fixloop.studies.study import Study
from fixloop.studies.study_file import BUILT_IN

MAX_SETTINGS = 16
_PRODUCTS_A_PASS = 200_000_000
_LEAST_SEEDS = 10
_ONE_A_DESIGN = ("controller", "datapath", "activation", "optimizer", "weight_rounding", "schedule")
_NOT_SETTINGS = ("precision", "controller")


def chosen_runs(study: Study, pattern: str | None) -> Study:
    """The built-in study's full batch is there for analysis; firmware learns from a stream."""
    if (
        pattern is None
        and study.source in BUILT_IN
        and "streaming" in study.axis_values().get("feed", ())
    ):
        pattern = "*-streaming-seed*"
    return study.select(pattern) if pattern else study


def settings_by_firmware(study: Study) -> list[list[Cell]]:
    """One cell for each distinct setting but for seed and precision, grouped by firmware."""
    groups: dict[str, dict[str, Cell]] = {}
    for cell in study.cells():
        group = groups.setdefault(repr([cell.settings.get(key) for key in _ONE_A_DESIGN]), {})
        setting = repr(sorted((cell.settings | {"precision": None}).items()))
        group.setdefault(setting, cell)
        if len(group) > MAX_SETTINGS:
            raise InputError(
                f"{study.source}: sweeps more than the {MAX_SETTINGS} settings that one design can "
                f"be sized for; choose some with --run, such as --run {cell.name!r}"
            )
    return [list(group.values()) for group in groups.values()]


@dataclass(frozen=True)
class Scope:
    """The settings that a design must serve: those of one firmware."""

    settings: list[Cell]
    cases: list[Case]
    """The settings on the study's own seeds."""
    hopeless: list[Attempt]
    """The float runs that fail. Their settings are left out, unless that leaves none."""
    choices: int
    """How many such firmwares the study offered."""
    needs_learning: bool
    """In most of `cases`, the starting weights would miss the goal."""

    @property
    def has_file(self) -> bool:
        kinds = {cell.file is not None for cell in self.settings}
        if len(kinds) > 1:
            raise InputError("size cannot mix a file with generated data; choose one with --run")
        return kinds.pop()

    @property
    def loop(self) -> Loop:
        """In float, of the setting with the most roles, and of those the most parameters."""
        loops = (case.start.outline()[0] for case in self.cases)
        return max(loops, key=lambda loop: (len(loop.roles), loop.parameter_count))

    @property
    def affordable_seeds(self) -> int:
        """How many seeds keep a search short. It goes by the work in a run, not by the clock."""
        outlines = (case.start.outline() for case in self.cases)
        products = sum(steps * loop.batch * loop.parameter_count for loop, steps in outlines)
        return max(_PRODUCTS_A_PASS * len(seeds_of(self.cases)) // products, _LEAST_SEEDS)

    @property
    def float_fails(self) -> bool:
        return any(attempt.case in self.cases for attempt in self.hopeless)


def choose_scope(bench: Bench, study: Study) -> Scope:
    """Take the firmware that serves the most settings in float; of equals, the most accurate."""
    groups = settings_by_firmware(study)
    scopes = [_scope(bench, settings, study.heading.seeds, len(groups)) for settings in groups]

    def standing(scope: Scope) -> tuple[float, ...]:
        worst = max(attempt.error for attempt in bench.attempts(None, scope.cases))
        return scope.float_fails, -len(scope.settings), worst

    return min(scopes, key=standing)


def _scope(bench: Bench, settings: list[Cell], seeds: Sequence[int], choices: int) -> Scope:
    in_float = {
        cell: bench.examined(None, [Case(start_of(cell, seed)) for seed in seeds])
        for cell in settings
    }
    kept = [cell for cell in settings if all(it.passed for it in in_float[cell])] or settings
    needs = [attempt.needs_learning for cell in kept for attempt in in_float[cell]]
    return Scope(
        settings=kept,
        cases=[attempt.case for cell in kept for attempt in in_float[cell]],
        hopeless=[it for attempts in in_float.values() for it in attempts if not it.passed],
        choices=choices,
        needs_learning=2 * sum(needs) > len(needs),
    )


def unused_seeds(study: Study) -> Iterator[int]:
    own = set(study.heading.seeds)
    return (seed for seed in count(1) if seed not in own)


def setting_names(cells: Iterable[Cell]) -> list[str]:
    """Name settings by their place on the axes. Precision and controller are not theirs."""
    return list(dict.fromkeys(map(_setting_name, cells)))


def _setting_name(cell: Cell) -> str:
    axes = {axis: value for axis, value in cell.axes.items() if axis not in _NOT_SETTINGS}
    return " ".join(f"{axis}={label(value)}" for axis, value in axes.items()) or "the study"
