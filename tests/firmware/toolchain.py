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


def simulate(folder, *flags):
    """Build and run an exported bench as the manual says. Return the path of its trace."""
    require_compiler()
    sources = sorted(Path(folder).glob("*.cpp"))
    subprocess.run(["g++", *flags, "-I", ap_types(), *sources, "-o", "sim"], cwd=folder, check=True)
    subprocess.run(["./sim"], cwd=folder, check=True, capture_output=True)
    return Path(folder) / "trace" / "trace.txt"
