"""The ways in which firmware tends to differ from its settings, the likeliest first."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fixloop.engine.loop import Loop
from fixloop.firmware.job import Job, Phase
from fixloop.formats.arrays import Floats
from fixloop.formats.casting import ENGINE_WIDTH
from fixloop.formats.fixed import OVERFLOWS, ROUNDINGS, Format
from fixloop.formats.precision import Precision
from fixloop.formats.roles import NETWORK_ROLES
from fixloop.formats.roles import STANDARD_ROLES as ROLES

HLS4ML_DEFAULT = Format(16, 6)
NEAR_BITS = 4
FAR_BITS = 16

# Roles that firmware often serves from one typedef.
SHARED_TYPEDEFS = (
    ("weight", "bias"),
    ("input", "target"),
    ("input", "target", "activation"),
    ("accumulator", "batch_accumulator"),
    ROLES[:-1],
    ROLES,
)

Edit = tuple[str, Callable[[Format], Format]]


class Scope(NamedTuple):
    roles: tuple[str, ...]
    layer: int | None = None  # None for every layer

    def __str__(self) -> str:
        names = {ROLES: "every role", ROLES[:-1]: "every role but rate"}
        roles = names.get(self.roles) or " and ".join(self.roles)
        return roles if self.layer is None else f"{roles} of layer {self.layer}"

    def covers(self, layer: int, role: str) -> bool:
        return role in self.roles and self.layer in (None, layer)


@dataclass(frozen=True)
class Change:
    description: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # keywords of Loop.build
    prepare: Callable[[Job], Job] = lambda job: job  # what happens to θ and the data

    def apply(self, job: Job) -> Job:
        """Raises InputError if the spec or the engine does not allow the changed settings."""
        return self.prepare(job).changed(**self.settings)


def single_changes(job: Job) -> list[Change]:
    loop = job.loop
    single, shared = _role_scopes(loop), [Scope(roles) for roles in SHARED_TYPEDEFS]
    modes, near, far = list(_mode_edits()), _width_edits(1, NEAR_BITS), _far_width_edits()
    seen = {loop.precision}
    return [
        *_format_changes(loop, single, modes, seen),
        *_data_changes(),
        *_setting_changes(loop),
        *_format_changes(loop, single, near, seen),
        *_format_changes(loop, single, far, seen),
        *_format_changes(loop, shared, modes + near, seen),
    ]


def recast_changes(job: Job) -> list[Change]:
    """For firmware that loads exported codes into other types, and so casts its data twice."""
    cast, scopes = job.cast(), _role_scopes(job.loop)
    loaded = [scope for scope in scopes if scope.roles[0] in ("input", "target", "weight", "bias")]
    edits = [*_mode_edits(), *_width_edits(1, NEAR_BITS), *_far_width_edits()]
    return [
        Change(f"{change.description}, loaded from exported codes", change.settings, lambda _: cast)
        for change in _format_changes(job.loop, loaded, edits, {job.loop.precision})
    ]


def _role_scopes(loop: Loop) -> list[Scope]:
    roles = loop.roles
    layers = range(len(loop.precision))
    return [
        *(Scope((role,)) for role in roles),
        *(Scope((role,), layer) for role in roles for layer in layers if role not in NETWORK_ROLES),
    ]


def _edit(name: str, **fields: Any) -> Edit:
    return name, partial(replace, **fields)


def _mode_edits() -> Iterator[Edit]:
    yield "hls4ml's default ap_fixed<16,6>", lambda _: HLS4ML_DEFAULT
    yield from (_edit(f"rounding {mode}", rounding=mode) for mode in ROUNDINGS)
    yield from (_edit(f"overflow {mode}", overflow=mode) for mode in OVERFLOWS)
    yield _edit("no modes given, so AP_TRN and AP_WRAP", rounding="AP_TRN", overflow="AP_WRAP")
    yield from (_edit("unsigned", signed=False), _edit("signed", signed=True))


def _resized(fraction: int, integer: int, format: Format) -> Format:
    width = format.width + fraction + integer
    fits = 1 <= width <= ENGINE_WIDTH
    return replace(format, width=width, integer=format.integer + integer) if fits else format


def _width_edits(least: int, most: int, whole_word: bool = True) -> list[Edit]:
    moves = {}  # fraction bits and integer bits gained
    for size in range(least, most + 1):
        bits = "bit" if size == 1 else "bits"
        moves[f"{size} fewer fraction {bits}"] = -size, 0
        moves[f"{size} more fraction {bits}"] = size, 0
        if whole_word:
            moves[f"{size} fewer integer {bits}"] = 0, -size
            moves[f"{size} more integer {bits}"] = 0, size
            moves[f"binary point {size} {bits} to the left"] = size, -size
            moves[f"binary point {size} {bits} to the right"] = -size, size
    return [(name, partial(_resized, *move)) for name, move in moves.items()]


def _far_width_edits() -> list[Edit]:
    every_width = _width_edits(FAR_BITS + 1, ENGINE_WIDTH, whole_word=False)
    return _width_edits(NEAR_BITS + 1, FAR_BITS) + every_width


def _format_changes(
    loop: Loop, scopes: list[Scope], edits: list[Edit], seen: set[Precision]
) -> Iterator[Change]:
    """Each table of formats comes once, under the first description that leads to it."""
    for name, edit in edits:
        for scope in scopes:
            precision, pairs = _edited(loop.precision, scope, edit)
            if precision not in seen:
                seen.add(precision)
                (old, new), *others = pairs
                detail = "" if others else f" ({new} in place of {old})"
                yield Change(f"{scope}: {name}{detail}", {"precision": precision})


def _edited(
    precision: Precision, scope: Scope, edit: Callable[[Format], Format]
) -> tuple[Precision, set[tuple[Format, Format]]]:
    """The new table, and each old format in the scope with its new one."""
    table, pairs = [list(row) for row in precision.table], set()
    for layer, row in enumerate(table):
        for column, role in enumerate(ROLES):
            if scope.covers(layer, role) and not (old := row[column]).is_float:
                row[column] = edit(old)
                pairs.add((old, row[column]))
    return Precision(tuple(map(tuple, table))), pairs


def _float32(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def _read_as_float32(job: Job, targets: bool) -> Job:
    phases = (Phase(_float32(x), _float32(y) if targets else y, n) for x, y, n in job.phases)
    return replace(job, phases=tuple(phases))


def _data_changes() -> Iterator[Change]:
    yield Change("inputs read as float32", prepare=partial(_read_as_float32, targets=False))
    yield Change(
        "inputs and targets read as float32", prepare=partial(_read_as_float32, targets=True)
    )
    yield Change(
        "starting weights read as float32",
        prepare=lambda job: replace(job, theta=_float32(job.theta)),
    )


def _setting_changes(loop: Loop) -> Iterator[Change]:
    other = "half_sse" if loop.loss == "mse" else "mse"
    yield Change(f"the loss is {other}, not {loop.loss}", {"loss": other})
    if loop.controller.name != "none":
        signals = {"ema": loop.controller.ema, "epsilon": loop.controller.epsilon}
        yield Change("the controller is off", {"controller": {"name": "none", **signals}})
