"""Checks lms.v against lms.toml. It needs Icarus Verilog, and `pip install cocotb pytest`."""

import subprocess
import sys
from pathlib import Path

from cocotb_tools.runner import get_runner

HERE = Path(__file__).resolve().parent


def test_the_filter_agrees_with_its_design(tmp_path, monkeypatch):
    design, report = tmp_path / "design", tmp_path / "report"
    export = ["fixloop", "export", HERE / "lms.toml", "--out", design]
    subprocess.run([sys.executable, "-m", *export], check=True)

    monkeypatch.syspath_prepend(HERE)  # the simulator imports lms_bench.py
    icarus = get_runner("icarus")
    icarus.build(sources=[HERE / "lms.v"], hdl_toplevel="lms", build_dir=tmp_path / "build")
    icarus.test("lms_bench", "lms", extra_env={"DESIGN": str(design), "REPORT": str(report)})
