"""The aimed cases and the proofs of a check. They are cached, as the device has no part in them."""

from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from fixloop.cache import cache_folder
from fixloop.firmware.checking.cases import Case
from fixloop.firmware.checking.covering import Aimed, covering
from fixloop.firmware.checking.search import WORK, search
from fixloop.firmware.checking.spreading import spare_cases
from fixloop.firmware.checking.trials import Trials
from fixloop.progress import Progress
from fixloop.storage.digests import digest
from fixloop.storage.files import to_json, write_file

_SPARE_CASES = 250  # at an effort of 1
_PLANS_KEPT = 64


class Plan(NamedTuple):
    cases: list[Aimed]
    proofs: dict[int, str]  # by the bin's number


def plan_for(trials: Trials, seed: int, effort: float, progress: Progress) -> Plan:
    path = cache_folder() / "checks" / _key(trials, seed, effort)
    if plan := _stored(path):
        return plan
    rng, design = np.random.default_rng([seed, 1]), trials.model.design
    found = search(trials, rng, effort, progress)
    aimed, count = covering(trials, found.cases), int(_SPARE_CASES * effort)
    spares = spare_cases(
        trials, found.cases, [it.case for it in aimed], count, WORK * effort / 7, rng
    )
    aimed += [Aimed(it, []) for it in spares if it.sound_steps(design) == it.steps]
    plan = Plan(aimed, found.proofs)
    _store(path, plan)
    return plan


def _key(trials: Trials, seed: int, effort: float) -> str:
    """Everything that a plan depends on."""
    model = trials.model
    loop, starting = model.design.loop, {at: it.tolist() for at, it in model.starting.items()}
    design = loop.program.digest, loop.formats, loop.seed, loop.as_dict(), starting
    return digest(_code_digest(), repr((design, model.tensors, model.view, seed, float(effort))))


@cache
def _code_digest() -> str:
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    return digest(*map(Path.read_bytes, sources), *map(version, ("numpy", "z3-solver")))


def _stored(path: Path) -> Plan | None:
    try:
        checksum, _, text = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != digest(path.name, text).encode():
        return None
    cases, proofs = orjson.loads(text)
    aimed = [Aimed(Case(*(np.array(it, float) for it in case)), bins) for case, bins in cases]
    return Plan(aimed, {int(number): it for number, it in proofs.items()})


def _store(path: Path, plan: Plan) -> None:
    """A cache that cannot be written only costs time."""
    text = to_json([[[list(case), bins] for case, bins in plan.cases], plan.proofs])
    with suppress(OSError):
        write_file(path, digest(path.name, text).encode() + b"\n" + text)
        for old in sorted(path.parent.iterdir(), key=lambda it: it.stat().st_mtime)[:-_PLANS_KEPT]:
            old.unlink()
