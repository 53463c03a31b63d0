"""What Yosys makes of an exported learner.v, on a Xilinx 7-series FPGA."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

# Without memories and shift registers, all logic and storage shows in the three main counts.
_SCRIPT = (
    "synth_xilinx -top learner -noiopad -noclkbuf -nobram -nolutram -nosrl {options}; "
    "tee -q -o cells.json stat -json"
)


class Resources(NamedTuple):
    luts: int  # inverters included
    flip_flops: int
    dsps: int
    carries: int  # of four bits each
    latches: int


def synthesise(export: Path, *, dsps: bool = True) -> Resources:
    """Without `dsps`, multipliers are built from LUTs, so one count covers all logic."""
    script = _SCRIPT.format(options="" if dsps else "-nodsp")
    source = export.resolve() / "learner.v"
    with TemporaryDirectory() as scratch:
        subprocess.run(["yosys", "-q", "-p", script, source], cwd=scratch, check=True)
        report = json.loads((Path(scratch) / "cells.json").read_text(encoding="utf-8"))
    cells: dict[str, int] = report["design"]["num_cells_by_type"]
    kinds = ("LUT", "INV"), "FD", "DSP", "CARRY", "LD"
    return Resources(*(sum(n for it, n in cells.items() if it.startswith(kind)) for kind in kinds))
