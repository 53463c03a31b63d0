"""The three C++ peers: peer.cpp on plain integers, on `ac_fixed` and on `ap_fixed`."""

import ctypes
import hashlib
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.cases import THROTTLE
from firmware.toolchain import ap_types, compiler_version

KINDS = ("plain", "ac_fixed", "ap_fixed")
FLAGS = ["-std=c++17", "-O3", "-ffp-contract=off", "-DNDEBUG"]
HERE = Path(__file__).parent
CACHE = HERE.parent.parent / ".benchmarks" / "peers"
_TYPE_NAMES = {"batch_accumulator": "batch_sum"}


def _case_header(case):
    lines = [
        f"constexpr int SIZES[] = {{{', '.join(map(str, case.layers))}}}, BATCH = {case.batch};",
        f"constexpr bool THROTTLE = {str(case.controller == THROTTLE).lower()};",
        f"constexpr double LEARNING_RATE = {case.settings['learning_rate']};",
    ]
    for role, it in case.loop.precision[0].items():
        fields = f"{it.width}, {it.integer}, {it.rounding[3:]}, {it.overflow[3:]}"
        lines.append(f"using {_TYPE_NAMES.get(role, role)}_t = Number<{fields}>;")
    return "\n".join(lines)


def compile_peer(case, kind, processor):
    """Build the case's library, unless the same sources were built the same way before."""
    sources = {"case.h": _case_header(case), "peer.cpp": (HERE / "peer.cpp").read_text()}
    ac_types = Path(ap_types()).parents[1] / "catapult" / "ac_types" / "include"
    flags = [*FLAGS, f"-march={processor}", f"-D{kind.upper()}", f"-I{ap_types()}", f"-I{ac_types}"]
    folder = (
        CACHE / hashlib.sha256(repr((sources, flags, compiler_version())).encode()).hexdigest()[:16]
    )
    if not (folder / "peer.so").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in sources.items():
            (folder / name).write_text(text)
        # Hidden symbols let calls inline, and keep the libraries of two cases apart.
        library = ["-shared", "-fPIC", "-fvisibility=hidden", "-o", "partial.so"]
        subprocess.run(["g++", *flags, "peer.cpp", *library], cwd=folder, check=True)
        (folder / "partial.so").rename(folder / "peer.so")
    return folder / "peer.so"


def prepare(case, kind, processor):
    """Return `train(steps)`, which gives the final θ."""
    x, y, theta = case.data()
    library = ctypes.CDLL(str(compile_peer(case, kind, processor)))
    library.load(x.ctypes, y.ctypes, ctypes.c_long(len(x)))

    def train(steps):
        trained = np.array(theta)
        library.train(trained.ctypes, ctypes.c_long(steps))
        return trained

    return train
