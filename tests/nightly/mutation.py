"""Cosmic Ray on the core of the product. It rewrites source files, so it works in copies."""

import math
import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from compileall import compile_dir
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import chain, repeat, takewhile
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from cosmic_ray.mutating import mutate_and_test
from cosmic_ray.work_item import MutationSpec, TestOutcome, WorkResult

from fixloop.cores import available_cores
from nightly.killers import EVERY_KILLER, PACKAGES, killers
from nightly.mutants import mutants_of

_PRODUCT = Path("impl/fixloop")
_ROOTS = ("impl", "oracle", "spec", "tests")
_HUNG_AFTER_SECONDS = 900
_LEAST_TRIED = 50  # however late it is


def run_mutants(root: Path, seed: int, most: int | None, deadline: float, progress) -> dict:
    """Test mutants in an order drawn from `seed`, so that stopping early leaves a fair sample."""
    with workers_in_copies(root) as pool:
        check_killers(pool)
        mutants = list(chain.from_iterable(pool.map(mutants_of, pool.submit(modules).result())))
        sample = Random(seed).sample(mutants, len(mutants))[:most]
        # Results come in the sample's order, so a slow survivor is never dropped for a quick kill.
        deadlines = chain([math.inf] * _LEAST_TRIED, repeat(deadline))
        results = pool.map(survival_before, deadlines, sample)
        outcomes = []
        for outcome in takewhile(lambda outcome: outcome is not None, results):
            outcomes.append(outcome)
            progress(len(outcomes), len(sample))
    tried, survivors = len(outcomes), list(chain.from_iterable(outcomes))
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": seed,
        "possible": len(mutants),
        "tried": tried,
        "killed": tried - len(survivors),
        "survivors": sorted(survivors, key=lambda survivor: (survivor["file"], survivor["line"])),
    }


def modules() -> list[Path]:
    """Those of a worker's copy, as the repository may have changed since."""
    return sorted(path for name in PACKAGES for path in (_PRODUCT / name).rglob("*.py"))


@contextmanager
def workers_in_copies(root: Path) -> Iterator[Executor]:
    with TemporaryDirectory(prefix="fixloop-mutants-") as scratch:
        folders = root, Path(scratch).resolve()
        pool = ProcessPoolExecutor(available_cores(), initializer=work_in_a_copy, initargs=folders)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def work_in_a_copy(root: Path, scratch: Path) -> None:
    copy = scratch / str(os.getpid())
    for name in (*_ROOTS, "examples"):
        shutil.copytree(root / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(root / "pyproject.toml", copy)
    compile_dir(copy, quiet=1)  # Cosmic Ray lets no test write bytecode
    os.chdir(copy)
    os.environ.update(
        PYTHONPATH=os.pathsep.join(str(copy / name) for name in _ROOTS),
        OPENBLAS_NUM_THREADS="1",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )


def check_killers(pool: Executor) -> None:
    """A killer that always failed would make every mutant look dead."""
    shares = [EVERY_KILLER[first :: available_cores()] for first in range(available_cores())]
    for result in pool.map(partial(trial, []), shares):
        if result.test_outcome != TestOutcome.SURVIVED:
            raise RuntimeError(f"a killer fails without any mutant: {result.output[-1000:]}")


def trial(mutants: list[MutationSpec], tests: list[str]) -> WorkResult:
    command = shlex.join([sys.executable, "-m", "nightly.trial", *tests])
    with TemporaryDirectory(dir=".") as cache:  # no mutant may meet code that another generated
        os.environ["FIXLOOP_CACHE_DIR"] = str(Path(cache).resolve())
        return mutate_and_test(mutants, command, _HUNG_AFTER_SECONDS)


def survival_before(deadline: float, mutant: MutationSpec) -> list[dict] | None:
    return survival(mutant) if time.time() < deadline else None


def survival(mutant: MutationSpec) -> list[dict]:
    """The mutant as the report lists it, if no test kills it."""
    result = trial([mutant], killers(mutant.module_path.relative_to(_PRODUCT)))
    if result.test_outcome not in (TestOutcome.KILLED, TestOutcome.SURVIVED):
        raise RuntimeError(f"{mutant} could not be tested: {result.output}")
    if result.test_outcome == TestOutcome.KILLED:
        return []
    line = mutant.start_pos[0]
    before = mutant.module_path.read_text("utf-8").splitlines()[line - 1].strip()
    added = [text[1:].strip() for text in result.diff.splitlines()[3:] if text.startswith("+")]
    change = f"- {before}\n+ {' '.join(added)}"
    return [{"file": mutant.module_path.as_posix(), "line": line, "change": change}]
