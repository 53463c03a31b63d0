"""The other datapaths and options that firmware may follow, as the registry lists them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from fixloop.engine.loop import Loop
from fixloop.errors import InputError
from fixloop.firmware.changes import Change, standard_roles
from fixloop.firmware.constant_changes import other_values
from fixloop.firmware.job import Job
from fixloop.formats.fixed import Format
from fixloop.formats.roles import STANDARD_ROLES
from fixloop.learners.datapaths.registry import DATAPATHS


def datapath_changes(loop: Loop) -> Iterator[Change]:
    """Each option of the run's own datapath, then each other datapath and each of its options."""
    own = loop.datapath.name if loop.datapath.is_built_in else None
    if own:
        for said, spec in _with_one_option(own, loop.datapath.options):
            yield Change.of_roles(f"the datapath has {said}", datapath=spec)
    for name, (_, options) in DATAPATHS.items():
        if name != own:
            plain = f"the datapath is {name}, not {loop.datapath.name}"
            yield Change(plain, partial(_under, {"name": name}))
            yield Change(
                f"{plain}, in the run's formats throughout",
                partial(_under, {"name": name}, every_role=True),
                plain,
            )
            for said, spec in _with_one_option(name, options().model_dump()):
                yield Change(f"{plain}, with {said}", partial(_under, spec), plain)


def datapaths_with(name: str, loop: Loop) -> list[str]:
    """The built-in datapaths that would give this network a tensor of that name."""
    found = []
    for datapath in DATAPATHS:
        with suppress(InputError):
            program = Loop.build(layers=loop.layers, datapath=datapath).program
            found += [datapath] if name in map(str, program.by_place) else []
    return found


def _with_one_option(name: str, given: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, new in other_values(DATAPATHS[name][1], given):
        yield f"{key} = {json.dumps(new)}", {"name": name, **given, key: new}


def _under(datapath: dict[str, Any], job: Job, every_role: bool = False) -> Job:
    """A datapath that gives a standard role a format of its own keeps it, unless `every_role`."""
    rows = [row | _standard_formats(job.loop, n) for n, row in enumerate(job.format_rows)]
    settings: dict[str, Any] = {"datapath": datapath}
    try:
        other = job.with_roles_changed(rows, **settings)
    except InputError:  # it may have another loss
        settings["loss"] = None
        other = job.with_roles_changed(rows, **settings)
    own = {role.name for role in other.loop.program.roles.own}.intersection(STANDARD_ROLES)
    if every_role or not own:
        return other
    return job.with_roles_changed(
        [{role: row[role] for role in row.keys() - own} for row in rows], **settings
    )


def _standard_formats(loop: Loop, layer: int) -> dict[str, Format]:
    """A standard role has the format of the first role that follows it, or else the weights'."""
    formats, weights = loop.precision[layer], loop.format_of(loop.program.marks["theta"][0])
    followed = {leader: formats[role] for role, leader in reversed(standard_roles(loop).items())}
    return {role: followed.get(role, formats.get(role, weights)) for role in STANDARD_ROLES}
