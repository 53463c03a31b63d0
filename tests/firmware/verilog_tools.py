"""Icarus Verilog and Yosys, and programs as the Verilog export takes them."""

import os
import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from fixloop.firmware.hardware.design import Design
from fixloop.firmware.verilog.circuit import Circuit
from fixloop.firmware.verilog.sources import rendered
from fixloop.formats.fixed import parse_format
from fixloop.program.program import NamedTensor
from fixloop.program.storing import program_from_dict
from fixloop_conformance.harness.program_cases import node
from fixloop_oracle.program.evaluation import take_step

PORT = "ap_fixed<4,4>"


def require(tool):
    """Skip without it, except in CI, where its absence is a failure."""
    if not shutil.which(tool):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {tool}")


def build(folder, sources=None):
    require("iverilog")
    sources = sources or sorted(it.name for it in folder.glob("*.v"))
    subprocess.run(["iverilog", "-g2012", "-o", "sim", *sources], cwd=folder, check=True)


def run(folder):
    return subprocess.run(["vvp", "sim"], cwd=folder, capture_output=True, text=True, timeout=100)


def simulate(folder):
    """Build and run an exported bench as the manual says."""
    build(folder)
    done = run(folder)
    assert done.returncode == 0, done.stdout + done.stderr


def design_of(case):
    """Every node is named after its number, and each fixed state is a part of θ."""
    nodes, formats = case.program["nodes"], [*case.formats, PORT]
    x = len(nodes)
    nodes = [*nodes, node("input", name="x"), node("input", name="y")]
    nodes += [node("cast", it, word=len(formats) - 1) for it in (x, x + 1)]
    nodes += [node("state", word=len(formats) - 1, next=x + 3)]
    about = {"name": "state", "layer": None, "group": "datapath", "start": 0}
    stored = {
        "version": 1,
        "about": {"layers": [1, 1]},
        "roles": [],
        "standard_roles": False,
        "words": [{"role": text} for text in formats],
        "nodes": [about | it if it["op"] == "state" else it for it in nodes],
        **{key: [] for key in ("tensors", "counted", "counters")},
        "marks": {},
    }
    tensors = tuple(NamedTensor(f"node{at}", None, at, "") for at in range(len(nodes)))
    program = replace(program_from_dict(stored), tensors=tensors, marks={"output": (x + 2,)})
    ports = dict.fromkeys("xy", len(formats) - 1)
    parsed = [parse_format(it) for it in formats]
    return Design.of_program(program, parsed, case.inputs, ports, case.seed)


def circuit_of(case):
    """The part that needs no floating point, its tensors' formats, and whether that is all."""
    design = design_of(case)
    program, named = design.program, design.program.tensors
    fixed = [
        it
        for it in named
        if not any(design.types[at].is_float for at in program.needed_by([it.node]))
    ]
    casts = (it for it in named if "word" in program.nodes[it.node].options)
    whole = all(it in fixed or design.types[it.node].is_float for it in casts)
    whole &= not any(it["op"] in ("function", "singular_value") for it in case.program["nodes"])
    design = design.keeping(it.node for it in fixed)
    program = design.program
    number = {it.node: int(it.name.removeprefix("node")) for it in program.tensors}
    theta = [np.ravel(case.state.get(number[at], 0)) for at in program.states]
    marks = {**program.marks, "theta": program.states}
    design = replace(design, program=replace(program, marks=marks))
    formats = {it.place: design.types[it.node] for it in program.tensors}
    return Circuit(design, formats, np.concatenate(theta)), formats, whole


def write_bench(circuit, folder, steps):
    weights = (str(it.start) for state in circuit.theta for it in state.registers)
    data = {"inputs.txt": "0", "targets.txt": "0", "weights.txt": " ".join(weights)}
    data["counts.txt"] = f"{steps} 1 1 {steps}"
    (folder / "trace").mkdir(exist_ok=True)
    for name, text in (rendered(circuit, "test") | data).items():
        (folder / name).write_text(text)


def check_against_oracle(case, folder):
    """Every node of every step, and a void step. Returns the operations that were compared."""
    circuit, formats, whole = circuit_of(case)
    write_bench(circuit, folder, case.steps)
    build(folder)
    printed = run(folder).stdout
    lines = (folder / "trace" / "trace.txt").read_text().splitlines()[5:]
    found = {tuple(it.split()[:2]): it.split()[2:] for it in lines}
    state, nodes, compared = case.state, case.program["nodes"], set()
    for step in range(case.steps):
        taken = take_step(case.program, case.formats, state, case.inputs, step, case.seed)
        if taken is None:
            assert f"step {step} divides by zero" in printed or not whole
            return compared
        for place, format in formats.items():
            if (at := int(place.name.removeprefix("node"))) < len(nodes):
                lsb = Fraction(2) ** (format.integer - format.width)
                expected = [str(it / lsb) for row in taken.values[at] for it in row]
                assert found[str(step), place.name] == expected, f"step {step}, {at}: {nodes[at]}"
                compared.add(nodes[at]["op"])
        state = taken.state
    assert lines[-1] == "end"
    return compared
