"""A study: settings, the axes swept over them, and the named runs that result."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product, starmap
from pathlib import Path
from typing import Any

from fixloop.errors import InputError, unknown
from fixloop.learners.controllers.registry import CONTROLLERS
from fixloop.models.reading import ModelFile
from fixloop.models.settings import with_model
from fixloop.storage.digests import digest
from fixloop.storage.paths import without_folders
from fixloop.studies.axes import (
    Axis,
    Choice,
    Scalar,
    changed,
    plain,
    safe_word,
)
from fixloop.studies.cell import Cell, Kin
from fixloop.studies.data import seeds_in_memory
from fixloop.studies.data_files import Files, located
from fixloop.studies.datapaths import located_datapath
from fixloop.studies.plan import outline
from fixloop.studies.role_tables import own_roles_in, without
from fixloop.studies.study_file import VERSION, Heading, is_built_in

DEFAULT_RUN = "exp002-wide-dynamic_global_throttle-streaming-seed1"
_NAME_BYTES = 160
_HEADING_KEYS = frozenset(Heading.model_fields)
# What the keys of an axis may start with, if its runs are to have these in common.
_SAME_PLAN = ("learning_rate", "controller.")
_SAME_PROGRAM = (*_SAME_PLAN, "precision", "drift")


@dataclass(frozen=True, eq=False)
class Study:
    source: str
    """Where it came from, for messages and replay commands: a path or a built-in name."""
    given: dict[str, Any]
    folder: Path
    """What a relative data.file or datapath is relative to."""
    heading: Heading
    axes: tuple[Axis, ...]
    changes: Mapping[str, Any]
    """Settings that win over the axes' too."""
    patterns: tuple[str, ...] = ()
    """A run is kept if its name matches all of these."""
    data_files: Files = field(default_factory=Files)

    def cells(self) -> Iterator[Cell]:
        """Every run, with the last axis and then the seed changing fastest."""
        for choices, seeds in self._grid:
            yield from (self._cell(choices, seed) for seed in seeds)

    def cells_in_working_order(self) -> Iterator[Cell]:
        """Every run, so that neighbours share their program and data, and a family is together."""
        shaping = [at for at, it in enumerate(self.axes) if not _sets_only(it, _SAME_PROGRAM)]
        planned = [at for at, it in enumerate(self.axes) if not _sets_only(it, _SAME_PLAN)]
        learners: dict[Hashable, dict[Hashable, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for choices, seeds in self._grid:
            learner, plan = (tuple(choices[at].word for at in it) for it in (shaping, planned))
            learners[learner][plan].append((choices, set(seeds)))
        for some_seeds, (learner, plans) in product(self._seeds_in_turns(), learners.items()):
            for seed, (plan, members) in product(some_seeds, plans.items()):
                kin = Kin(learner, (plan, seed))
                yield from (self._cell(it, seed, kin) for it, seeds in members if seed in seeds)

    def _seeds_in_turns(self) -> list[Sequence[int]]:
        seeds = self.heading.seeds
        size = seeds_in_memory([it.recipe for it in self.samples()]) if len(seeds) > 1 else 1
        return [seeds[start : start + size] for start in range(0, len(seeds), size)]

    @cached_property
    def names(self) -> list[str]:
        return [self._name(choices, seed) for choices, seeds in self._grid for seed in seeds]

    def select(self, pattern: str) -> "Study":
        """Keep the run of this name, or the runs that match it, where * stands for any text."""
        chosen = replace(self, patterns=(*self.patterns, pattern))
        if not chosen.names:
            raise InputError(f"{self.source}: {unknown('run', pattern, self._near(pattern))}")
        return chosen

    def cell(self, pattern: str | None = None) -> Cell:
        """The one run that `pattern` names. Without it: DEFAULT_RUN, or else the first."""
        if pattern is None:
            pattern = DEFAULT_RUN if DEFAULT_RUN in self.names else self.names[0]
        chosen = self.select(pattern)
        if len(chosen.names) > 1:
            raise InputError(
                f"{self.source}: {pattern!r} matches {len(chosen.names)} runs, "
                f"such as {chosen.names[0]!r}; name one"
            )
        return next(chosen.cells())

    def cell_at(self, values: Mapping[str, Any], seed: int) -> Cell:
        """The run with these values on the axes. A row of the summary has them."""
        choices = [
            next(choice for choice in axis.choices if choice.value == values[axis.name])
            for axis in self.axes
        ]
        return self._cell(choices, seed)

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.source)

    def whole(self) -> "Study":
        """The study before any `select`."""
        return replace(self, patterns=()) if self.patterns else self

    def as_dict(self) -> dict[str, Any]:
        """The keys of the study's file, changes included, as plain JSON with no absolute path."""
        return {"version": VERSION, **without_folders(plain(self.given))}

    def axis_values(self) -> dict[str, list[Scalar]]:
        """For each axis, the values that some run takes."""
        used = {id(choice) for choices, _ in self._grid for choice in choices}
        return {it.name: [c.value for c in it.choices if id(c) in used] for it in self.axes}

    def samples(self) -> Iterator[Cell]:
        """A few runs that between them take every value of every axis."""
        return starmap(self._cell, self._sampled())

    def _sampled(self) -> Iterator[tuple[Sequence[Choice], int]]:
        seen: set[int] = set()
        for choices, seeds in self._grid:
            if not seen or not seen.issuperset(map(id, choices)):
                seen.update(map(id, choices))
                yield choices, seeds[0]

    @cached_property
    def _grid(self) -> list[tuple[tuple[Choice, ...], Sequence[int]]]:
        return list(self._combinations())

    def _combinations(self) -> Iterator[tuple[tuple[Choice, ...], Sequence[int]]]:
        for choices in product(*(axis.choices for axis in self.axes)):
            if any(_matches(rule, self._values(choices)) for rule in self.heading.skip):
                continue
            seeds: Sequence[int] = self.heading.seeds
            for pattern in self.patterns:
                seeds = [seed for seed in seeds if fnmatchcase(self._name(choices, seed), pattern)]
            if seeds:
                yield choices, seeds

    def _values(self, choices: Sequence[Choice]) -> dict[str, Scalar]:
        return {axis.name: it.value for axis, it in zip(self.axes, choices, strict=True)}

    def _name(self, choices: Sequence[Choice], seed: int) -> str:
        stem = "-".join(choice.word for choice in choices) or safe_word(self.heading.name)
        if len(stem.encode()) > _NAME_BYTES:
            start = stem.encode()[: _NAME_BYTES - 13].decode(errors="ignore")
            stem = f"{start}-{digest(stem)[:12]}"
        return f"{stem}-seed{seed}"

    def _cell(self, choices: Sequence[Choice], seed: int, kin: Kin | None = None) -> Cell:
        return self.with_own_roles(self._cell_as_given(choices, seed, kin))

    def with_own_roles(self, cell: Cell) -> Cell:
        """One table of formats may serve several learners, so each takes only its own roles."""
        precision = cell.settings.get("precision")
        if not (named := own_roles_in(precision)):
            return cell
        own = _roles_of(cell)
        if not own or named <= own:
            return cell
        foreign = (named - own) & self._roles
        return replace(cell, settings=cell.settings | {"precision": without(foreign, precision)})

    @cached_property
    def _roles(self) -> set[str]:
        """Those that any of its runs has, or would have under another controller."""
        cells = [self._cell_as_given(*it, None) for it in self.whole()._sampled()]
        cells += [cells[0].but({"controller": name}) for name in CONTROLLERS]
        return {role for cell in cells for role in _roles_of(cell)}

    def _cell_as_given(self, choices: Sequence[Choice], seed: int, kin: Kin | None) -> Cell:
        settings = {key: it for key, it in self.given.items() if key not in _HEADING_KEYS}
        settings = changed(settings, *(choice.changes for choice in choices), self.changes)
        if isinstance(data := settings.get("data"), dict):
            settings["data"] = located(data, self.folder, self.changes)
        if "datapath" in settings:
            settings["datapath"] = located_datapath(settings["datapath"], self.folder)
        name, values = self._name(choices, seed), self._values(choices)
        cell = Cell(name, seed, values, settings, self.data_files, kin=kin)
        return cell if settings.get("model") is None else self._with_model(cell)

    def _with_model(self, cell: Cell) -> Cell:
        others = dict(cell.settings)
        try:
            model = self.data_files.model(ModelFile.of(others.pop("model"), self.folder))
            return replace(cell, settings=with_model(model, others), model_digest=model.digest)
        except InputError as error:
            return replace(cell, fault=str(error))

    def _near(self, pattern: str) -> list[str]:
        """A few of the names that share the most words with `pattern`."""
        words = set(pattern.split("-"))
        return sorted(self.names, key=lambda name: -len(words.intersection(name.split("-"))))[:5]


def _roles_of(cell: Cell) -> set[str]:
    """Empty if it has a fault, which shows when it is checked or run."""
    in_wide = cell.but({"precision": "wide", "learning_rate": 0.5})
    with suppress(InputError):
        return set(outline(in_wide.recipe, in_wide.file)[0].program.roles.names)
    return set()


def _sets_only(axis: Axis, starts: tuple[str, ...]) -> bool:
    return all(key.startswith(starts) for key in axis.keys)


def _matches(rule: Mapping[str, Any], values: Mapping[str, Scalar]) -> bool:
    return all(values[axis] in each_of(wanted) for axis, wanted in rule.items())


def each_of(wanted: Any) -> Sequence[Any]:
    return wanted if isinstance(wanted, list | tuple) else [wanted]
