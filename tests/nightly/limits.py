"""A pytest plugin for the tests of a mutant, which may loop for ever or ask for all memory."""

import resource
import signal
from pathlib import Path

import fixloop

# CPU time, unlike the clock, does not make a healthy mutant look dead on a busy machine.
_CPU_SECONDS_A_TEST = 15
_MEMORY_BYTES = 3 << 30


def pytest_configure():
    if not Path(fixloop.__file__).is_relative_to(Path.cwd()):
        raise RuntimeError(f"{fixloop.__file__} is not in the mutated copy")
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))


def pytest_runtest_setup():
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_A_TEST)  # the signal ends the process
