"""`python -m nightly.trial KILLER...` runs each killer in turn, and exits with 1 if one fails.

A killer is some arguments of pytest. Each is collected only once those before it have passed, and
runs in a fork, so that its result owes nothing to them. This module is also their pytest plugin,
which stops a mutant that loops for ever or asks for all memory.
"""

import multiprocessing
import resource
import signal
import sys
from importlib import import_module
from pathlib import Path

import pytest

# CPU time, unlike the clock, does not make a healthy mutant look dead on a busy machine.
_CPU_SECONDS_A_TEST = 15
_CPU_SECONDS_A_PROCESS = 120  # this one also holds in a process that a test starts
_MEMORY_BYTES = 3 << 30
_OPTIONS = "-x -q --tb=line --assert=plain -p no:cacheprovider --conform-profile quick"


def pytest_runtest_setup():
    start_the_timer()


def start_the_timer():
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_A_TEST)  # the signal ends the process


def run_killer(killer: str) -> None:
    start_the_timer()
    sys.exit(pytest.main([*_OPTIONS.split(), *killer.split()], plugins=[sys.modules[__name__]]))


def import_what_all_killers_need() -> None:
    start_the_timer()
    product = import_module("fixloop").__file__
    if not Path(product).is_relative_to(Path.cwd()):
        raise RuntimeError(f"{product} is not in the mutated copy")
    import_module("fixloop_conformance.harness.subjects").load_subject("builtin").groups()


def main(killers: list[str]) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS_A_PROCESS, _CPU_SECONDS_A_PROCESS))
    import_what_all_killers_need()
    for killer in killers:
        process = multiprocessing.get_context("fork").Process(target=run_killer, args=(killer,))
        process.start()
        process.join()
        if process.exitcode:
            print(f"{killer} ended with status {process.exitcode}")
            sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
