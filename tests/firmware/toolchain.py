"""g++ and the ap_fixed headers of the hls4ml wheel."""

import os
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest


def require_compiler():
    """Skip without g++ or the headers, except in CI, where their absence is a failure."""
    needs = {"g++": shutil.which("g++"), "hls4ml, for its headers": find_spec("hls4ml")}
    for name, found in needs.items():
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")


def ap_types():
    return str(Path(find_spec("hls4ml").origin).parent / "templates" / "vivado" / "ap_types")


@cache
def compiler_version():
    return subprocess.check_output(["g++", "--version"], text=True).splitlines()[0]


def build(folder, *arguments):
    require_compiler()
    subprocess.run(["g++", "-I", ap_types(), *arguments, "-o", "sim"], cwd=folder, check=True)


def simulate(folder, *flags, as_documented=False):
    """Build and run an exported bench, and return the path of its trace.

    Its two sources compile in two thirds of the time as one unit.
    """
    apart = sorted(it.name for it in Path(folder).glob("*.cpp"))
    build(folder, *flags, *(apart if as_documented else ["-include", "training.cpp", "bench.cpp"]))
    subprocess.run(["./sim"], cwd=folder, check=True, capture_output=True)
    return Path(folder) / "trace" / "trace.txt"
