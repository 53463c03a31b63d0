"""The C simulation peer: the header that `fixloop export` ships, compiled for speed."""

import ctypes
import hashlib
import subprocess
from pathlib import Path

import numpy as np

from firmware.toolchain import ap_types, compiler_version
from fixloop.firmware.job import Job, Phase
from fixloop.firmware.source import cpp_sources

FLAGS = ["-O3", "-march=native", "-ffp-contract=off", "-DNDEBUG"]
HERE = Path(__file__).parent
CACHE = HERE.parent.parent / ".benchmarks" / "peers"


def compile_peer(case):
    """Build the case's library, unless the same sources were built the same way before."""
    x, y, theta = case.data()
    sources = cpp_sources(Job("run", case.loop, theta, (Phase(x, y, 1),)).resolved())
    sources["bench.cpp"] = (HERE / "peer.cpp").read_text()
    recipe = repr((sources, FLAGS, compiler_version(), ap_types()))
    folder = CACHE / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    if not (folder / "peer.so").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in sources.items():
            (folder / name).write_text(text)
        # Hidden symbols let calls inline, and keep the libraries of two cases apart.
        library = ["-shared", "-fPIC", "-fvisibility=hidden", "-o", "partial.so"]
        command = ["g++", *FLAGS, "-I", ap_types(), "bench.cpp", *library]
        subprocess.run(command, cwd=folder, check=True)
        (folder / "partial.so").rename(folder / "peer.so")
    return folder / "peer.so"


def prepare(case):
    """Return `train(steps)`, which gives the final θ."""
    x, y, theta = case.data()
    library = ctypes.CDLL(str(compile_peer(case)))
    library.load(x.ctypes, y.ctypes, ctypes.c_long(len(x)))

    def train(steps):
        trained = np.array(theta)
        library.train(trained.ctypes, ctypes.c_long(steps))
        return trained

    return train
