"""Many programs in one C++ file, and what that prints beside what the oracle computes."""

import subprocess

import numpy as np

from firmware.toolchain import build
from fixloop.firmware.cpp.constants import Constants, literal
from fixloop.firmware.cpp.elements import subscripted
from fixloop.firmware.cpp.part import Part
from fixloop.firmware.cpp.sources import check_widths, static_file
from fixloop.firmware.cpp.typedefs import Typedefs
from fixloop.firmware.hardware.design import Design
from fixloop.formats.fixed import parse_format
from fixloop.program.primitives import Node
from fixloop.program.program import NamedTensor, Program, Word
from fixloop_conformance.capabilities.programs import Oracle

PRINTING = """
#include <cstdio>
#include "floating.h"
void print(double v) { std::printf(" %.17g", v); }
void print(float v) { print(double(v)); }
template <class T> void print(const T& v) { print(real(v)); }
template <class T, int N> void print(const T (&values)[N]) { for (auto& v : values) print(v); }
"""


def design_of(case):
    """Each state is named after its number in the case."""
    nodes = []
    for at, given in enumerate(case.program["nodes"]):
        options = {key: tuple(it) if isinstance(it, list) else it for key, it in given.items()}
        if "values" in options:
            options["values"] = tuple(map(float, options["values"]))
        if given["op"] == "state":
            options |= {"name": str(at), "layer": None, "start": 0}
        nodes.append(Node(*map(options.pop, ("op", "operands", "shape")), options))
    tensors = tuple(NamedTensor(**it, origin="") for it in case.program["tensors"])
    program = Program(tuple(nodes), tuple(map(Word, case.formats)), tensors=tensors)
    return Design.of_program(
        program, [*map(parse_format, case.formats)], case.inputs, seed=case.seed
    )


def namespace_of(name, case):
    """Its `run` prints a line for each step before the first void one, and then an empty line."""
    design = design_of(case)
    check_widths(design)
    typedefs, nodes = Typedefs(design), design.program.nodes
    constants, named = Constants(design, typedefs), [it.node for it in design.program.tensors]
    part = Part(design, typedefs, constants, named)
    loading = [
        f"state.{subscripted(register, nodes[at].shape, i, j)} = {literal(float(value))};"
        for at, register in part.register_of.items()
        for (i, j), value in np.ndenumerate(case.state[int(nodes[at].options["name"])])
    ]
    lines = [
        f"namespace {name} {{",
        *constants.new_lines(),
        *("struct {", *part.registers, "} state;", *part.members, "void run() {"),
        *(*part.starting, *loading, f"for (int step = 0; step < {case.steps}; step++) {{"),
        *("bool valid = true;", *part.computing, "if (!valid) break;"),
        *(f"print({part.member_of[at]});" for at in named),
        *('std::puts("");', *part.committing, "}", 'std::puts("end"); }}'),
    ]
    return "\n".join(lines), {it.op for it in nodes}


def printed_steps(cases, folder):
    """For each case, a flat row of all its tensors for each step. Also the primitives written."""
    names = [f"case{number}" for number in range(len(cases))]
    texts, ops = zip(*map(namespace_of, names, cases), strict=True)
    calls = "".join(f"{name}::run();" for name in names)
    for name in ("arithmetic.h", "floating.h"):
        (folder / name).write_text(static_file(name))
    (folder / "cases.cpp").write_text("\n".join([PRINTING, *texts, f"int main() {{ {calls} }}"]))
    build(folder, "cases.cpp")
    output = subprocess.check_output(["./sim"], cwd=folder, text=True).split("end\n")[:-1]
    steps = [[[*map(float, line.split())] for line in it.splitlines()] for it in output]
    return steps, set().union(*ops)


def expected_steps(case):
    (steps,) = Oracle().run_program(**vars(case)).values()
    named = [it["node"] for it in case.program["tensors"]]
    return [np.concatenate([it["tensors"][at] for at in named], axis=None).tolist() for it in steps]


def has_unread_nodes(case):
    """The C++ leaves those out, though the oracle may find a step void by them."""
    nodes, read = case.program["nodes"], set()
    pending = [it["node"] for it in case.program["tensors"]]
    while pending:
        if (at := pending.pop()) not in read:
            read.add(at)
            pending += [*nodes[at]["operands"], nodes[at].get("next", at)]
    return len(read) < len(nodes)


def check_against_oracle(cases, folder):
    """Returns the primitives that were written."""
    printed, ops = printed_steps(cases, folder)
    for number, (case, found) in enumerate(zip(cases, printed, strict=True)):
        expected = expected_steps(case)
        found = found[: len(expected)] if has_unread_nodes(case) else found
        assert found == expected, f"case{number} of {folder / 'cases.cpp'}: {case}"
    return ops
