"""Cosmic Ray on the core of the product. It rewrites source files, so it works in a copy."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from cosmic_ray.commands import init
from cosmic_ray.mutating import mutate_and_test
from cosmic_ray.work_db import use_db
from cosmic_ray.work_item import MutationSpec, TestOutcome

from nightly.killers import EVERY_KILLER, PACKAGES, killers

_PRODUCT = Path("impl/fixloop")
_ROOTS = ("impl", "oracle", "spec", "tests")
_HOUR = 3600


def run_mutants(root: Path, seed: int, most: int | None, minutes: float, progress) -> dict:
    """Test mutants in an order drawn from `seed`, so that stopping early leaves a fair sample."""
    with TemporaryDirectory(prefix="fixloop-mutants-") as scratch:
        original = Path(scratch).resolve() / "original"
        copy_sources(root, original)
        # Each worker mutates a copy of its own. This one stays as it is.
        with ProcessPoolExecutor(1, initializer=work_in, initargs=(original,)) as pool:
            mutants = pool.submit(check_and_list_mutants).result()
        mutants = Random(seed).sample(mutants, len(mutants))
        sample = mutants[:most]
        outcomes = []
        for outcome in tested(original, sample, time.time() + 60 * minutes):
            outcomes.append(outcome)
            progress(len(outcomes), len(sample))
    tried, survivors = len(outcomes), [survivor for found in outcomes for survivor in found]
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": seed,
        "possible": len(mutants),
        "tried": tried,
        "killed": tried - len(survivors),
        "survivors": sorted(survivors, key=lambda survivor: (survivor["file"], survivor["line"])),
    }


def tested(original: Path, sample: list[MutationSpec], deadline: float) -> Iterator[list[dict]]:
    """Results come in the sample's order, so a slow survivor is never dropped for a quick kill."""
    with ProcessPoolExecutor(initializer=work_in_a_copy, initargs=(original,)) as pool:
        outcomes = pool.map(partial(survival_before, deadline), sample)
        try:
            yield from takewhile(lambda outcome: outcome is not None, outcomes)
        finally:
            pool.shutdown(cancel_futures=True)


def copy_sources(root: Path, copy: Path) -> None:
    for name in _ROOTS:
        shutil.copytree(root / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(root / "pyproject.toml", copy)


def work_in_a_copy(original: Path) -> None:
    work_in(shutil.copytree(original, original.with_name(str(os.getpid()))))


def work_in(copy: Path) -> None:
    os.chdir(copy)
    os.environ.update(
        PYTHONPATH=os.pathsep.join(str(copy / name) for name in _ROOTS),
        OPENBLAS_NUM_THREADS="1",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )


def check_and_list_mutants() -> list[MutationSpec]:
    every_file = list(dict.fromkeys(EVERY_KILLER + core_files()))
    if subprocess.run(shlex.split(killer_command(every_file)), check=False).returncode:
        raise RuntimeError("the killer tests fail without any mutant")
    modules = [path for name in PACKAGES for path in (_PRODUCT / name).rglob("*.py")]
    with use_db("mutants.sqlite") as database:
        init(modules, database, {})
        mutants = [item.mutations[0] for item in database.work_items]
    return sorted(mutants, key=lambda it: (it.module_path, it.operator_name, it.occurrence))


def core_files() -> list[str]:
    return sorted(map(str, Path("tests/fixloop_conformance/core").glob("test_*.py")))


def source_line(root: Path, mutant: MutationSpec) -> str:
    lines = (root / mutant.module_path).read_text(encoding="utf-8").splitlines()
    return lines[mutant.start_pos[0] - 1].strip()


def killer_command(files: list[str]) -> str:
    options = "-x -p nightly.limits -p no:terminal -p no:cacheprovider --conform-profile quick"
    return shlex.join([sys.executable, "-m", "pytest", *options.split(), *files])


def survival_before(deadline: float, mutant: MutationSpec) -> list[dict] | None:
    return survival(mutant) if time.time() < deadline else None


def survival(mutant: MutationSpec) -> list[dict]:
    """The mutant as the report lists it, if no test kills it."""
    files = killers(mutant.module_path.relative_to(_PRODUCT), core_files())
    with TemporaryDirectory(dir=".") as cache:  # no mutant may meet code that another generated
        os.environ["FIXLOOP_CACHE_DIR"] = str(Path(cache).resolve())
        result = mutate_and_test([mutant], killer_command(files), _HOUR)
    if result.test_outcome not in (TestOutcome.KILLED, TestOutcome.SURVIVED):
        raise RuntimeError(f"{mutant} could not be tested: {result.output}")
    if result.test_outcome == TestOutcome.KILLED:
        return []
    added = [line[1:].strip() for line in result.diff.splitlines()[3:] if line.startswith("+")]
    change = f"- {source_line(Path(), mutant)}\n+ {' '.join(added)}"
    return [{"file": mutant.module_path.as_posix(), "line": mutant.start_pos[0], "change": change}]
