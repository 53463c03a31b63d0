"""Reading a study from any source, and checking it before any run starts."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fixloop.errors import InputError, unknown
from fixloop.studies.axes import (
    MAX_RUNS,
    Axis,
    changed,
    parse_axes,
    paths,
    undoes,
)
from fixloop.studies.cell import Cell
from fixloop.studies.plan import outline
from fixloop.studies.recipe import Recipe
from fixloop.studies.study import Study, each_of
from fixloop.studies.study_file import VERSION, Heading, StudyFile, read_study_file

Source = str | os.PathLike[str] | Mapping[str, Any] | Study | None


def load_study(
    source: Source = None,
    changes: Mapping[str, Any] | None = None,
    data: str | os.PathLike[str] | None = None,
) -> Study:
    """Read and check a study.

    Args:
        source: a TOML file, a name in BUILT_IN, or the keys of such a file. None is "builtin".
        changes: settings that replace the study's own, and any axis over the same key.
        data: a file that replaces data.file.
    """
    changes = {**(changes or {}), **({"data.file": str(Path(data).absolute())} if data else {})}
    if isinstance(source, Study):
        if not changes:
            return source
        file = StudyFile(source.source, source.given, source.folder, source.patterns)
        changes = {**source.changes, **changes}
    elif isinstance(source, Mapping):
        file = StudyFile("study", dict(source), Path.cwd())
    else:
        file = read_study_file(os.fspath(source or "builtin"))
    try:
        study = _study(file, changes)
        _check(study)
    except InputError as error:
        raise InputError(f"{file.source}: {error}") from None
    return study


def _study(file: StudyFile, changes: Mapping[str, Any]) -> Study:
    if (version := file.given.get("version", VERSION)) != VERSION:
        raise InputError(f"has version {version!r}, but this fixloop reads only {VERSION}")
    given = changed(file.given, changes)
    known = [*Heading.model_fields, *Recipe.model_fields]
    if strays := [key for key in given if key not in known]:
        raise InputError(unknown("key", strays[0], known))
    heading = Heading.parse({key: given[key] for key in Heading.model_fields if key in given})
    axes = parse_axes(heading.sweep)
    _check_skip(heading, axes)
    # A changed key is no longer swept, and the change also wins over the named cases.
    own = {
        key: it for key, it in paths(changes).items() if key.split(".")[0] in Recipe.model_fields
    }
    axes = tuple(axis for axis in axes if not undoes(own, axis.name))
    names = {axis.name for axis in axes}
    skip = tuple(rule for rule in heading.skip if names.issuperset(rule))
    heading = heading.model_copy(update={"skip": skip})
    return Study(file.source, given, file.folder, heading, axes, own, file.patterns)


def _check_skip(heading: Heading, axes: Sequence[Axis]) -> None:
    values = {axis.name: [choice.value for choice in axis.choices] for axis in axes}
    for axis, wanted in (item for rule in heading.skip for item in rule.items()):
        if axis not in values:
            raise InputError(f"skip: {unknown('axis', axis, values)}")
        if strays := [value for value in each_of(wanted) if value not in values[axis]]:
            raise InputError(f"skip: {unknown(axis, strays[0], map(str, values[axis]))}")


def _check(study: Study) -> None:
    runs = math.prod(len(axis.choices) for axis in study.axes) * len(study.heading.seeds)
    if runs > MAX_RUNS:
        raise InputError(
            f"{runs:,} runs are over the limit of {MAX_RUNS:,}; use fewer seeds or axis values"
        )
    if len(set(study.heading.seeds)) < len(study.heading.seeds):
        raise InputError("seeds: holds a seed twice")
    if not study.names:
        raise InputError("skip: leaves no run")
    if len({name.casefold() for name in study.names}) < len(study.names):
        raise InputError("sweep: two runs would get the same name; rename a value that holds a -")
    _check_runs(study)


def _check_runs(study: Study) -> None:
    """A fault names its run, unless every run has it."""
    unreadable: dict[str, str] = {}
    for cell in study.samples():
        if fault := _fault(cell, unreadable):
            common = all(_fault(other, unreadable) == fault for other in study.samples())
            raise InputError(fault if common else f"{fault} (in {cell.name})")


def _fault(cell: Cell, unreadable: dict[str, str]) -> str | None:
    """`unreadable` keeps the faults of data files, so that a bad one is read only once."""
    try:
        data = repr(cell.recipe.data)
        if data in unreadable:
            return unreadable[data]
        try:
            file = cell.file
        except InputError as error:
            return unreadable.setdefault(data, str(error))
        outline(cell.recipe, file)
    except InputError as error:
        return str(error)
    return None
