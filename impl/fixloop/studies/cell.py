"""One run of a study, as it goes to a worker."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from fixloop.errors import InputError
from fixloop.storage.paths import without_folders_in
from fixloop.studies.axes import (
    Scalar,
    changed,
    plain,
)
from fixloop.studies.data_files import FileRows, Files
from fixloop.studies.datapaths import as_data, is_users
from fixloop.studies.plan import Plan, outline
from fixloop.studies.recipe import Recipe


class Kin(NamedTuple):
    """What a run has in common with others of its study."""

    learner: Hashable
    """Equal for runs that are likely to have one program."""
    family: Hashable
    """Equal for runs that differ only in η and the controller's constants."""


@dataclass(frozen=True, eq=False)
class Cell:
    """One run of a study."""

    name: str
    seed: int
    axes: dict[str, Scalar]
    settings: dict[str, Any]
    """The keys of a Recipe, not yet checked."""
    data_files: Files = field(default_factory=Files)
    fault: str | None = None
    """Why its model could not be used, or its datapath traced before it went to a worker."""
    model_digest: str | None = None
    """Of its model, which `settings` spell out so that a worker needs no file."""
    kin: Kin | None = None

    @cached_property
    def recipe(self) -> Recipe:
        if self.fault:
            raise InputError(self.fault)
        if not is_users(datapath := self.settings.get("datapath")):
            return Recipe.parse(self.settings)
        return Recipe.parse(self.settings | {"datapath": self.data_files.datapath(datapath)})

    @cached_property
    def file(self) -> FileRows | None:
        return self.data_files.rows(self.recipe.data) if self.recipe.data.file else None

    def plan(self) -> Plan:
        return Plan.build(self.name, self.seed, self.recipe, self.file)

    def but(self, changes: Mapping[str, Any] | None = None, seed: int | None = None) -> "Cell":
        """This run with other settings, such as {"precision": ...}, or another seed."""
        settings = changed(self.settings, changes or {})
        if seed is None:
            return replace(self, settings=settings, kin=None)
        name = f"{self.name.rpartition('seed')[0]}seed{seed}"
        return replace(self, name=name, seed=seed, settings=settings, kin=None)

    def __getstate__(self) -> dict[str, Any]:
        """The file's rows travel with the cell, as a worker may not see the same disk."""
        with suppress(InputError):
            if isinstance(data := self.settings.get("data"), dict) and "file" in data:
                _ = self.file
        if is_users(self.settings.get("datapath")):
            changes = self._without_users_code()
            return vars(self) | changes
        return dict(vars(self))

    def _without_users_code(self) -> dict[str, Any]:
        settings = self.settings | {"datapath": plain(self.settings["datapath"])}
        try:
            datapath = as_data(outline(self.recipe, self.file)[0])
        except InputError as error:
            vars(self).pop("recipe", None)
            return {"settings": settings, "fault": without_folders_in(str(error), self.settings)}
        return {
            "settings": settings,
            "recipe": self.recipe.model_copy(update={"datapath": datapath}),
        }
