"""Refuses a design that is too large for parallel logic, or that needs floating point."""

import math

from fixloop.errors import InputError
from fixloop.firmware.hardware.design import Design
from fixloop.firmware.job import Job
from fixloop.program.primitives import Node
from fixloop.program.program import Program

MAX_OPERATIONS = 50_000
_WITHOUT_LOGIC = ("constant", "transpose", "take", "spread")


def check_size(program: Program) -> None:
    count = sum(_operations(program, it) for it in program.nodes if it.op not in _WITHOUT_LOGIC)
    if count > MAX_OPERATIONS:
        raise InputError(
            f"a step takes {count:,} operations, over the limit of {MAX_OPERATIONS:,} for Verilog, "
            "where each has logic of its own; use narrower layers or a smaller batch"
        )


def _operations(program: Program, node: Node) -> int:
    size = math.prod(node.shape)
    if node.op not in ("mac", "sum", "maximum", "lookup"):
        return size
    first = program.nodes[node.operands[0]]
    if node.op == "lookup" and first.op == "constant":  # one function serves every element
        return size + first.shape[1]
    return size * first.shape[1] if node.op in ("mac", "lookup") else math.prod(first.shape)


def check_all_fixed(design: Design, job: Job) -> None:
    if not design.is_all_fixed:
        floating = [at for at in design.learning if design.types[at].is_float]
        cause = _role(design.program, floating) or _controller(job)
        cause = cause or _datapath(design.program, floating[0], job)
        raise InputError(f"Verilog needs a learner that is all in fixed point, but {cause}")


def _role(program: Program, floating: list[int]) -> str | None:
    words = (program.nodes[at].options.get("word") for at in floating)
    for role, layer, _ in (program.words[it] for it in words if it is not None):
        if role in program.roles.names:
            return (
                f"the role {role!r} of layer {layer} is float; give it a fixed-point format, as in "
                f"--set 'precision.{role}=ap_fixed<16,6>'"
            )
    return None


def _controller(job: Job) -> str | None:
    if not Design.of_loop(job.changed(controller="none").loop).is_all_fixed:
        return None
    return (
        f"the controller {job.loop.controller.name!r} computes in floating point; choose one that "
        "does not, as in --set controller=shift_throttle or --set controller=none"
    )


def _datapath(program: Program, floating: int, job: Job) -> str:
    later = (it for it in program.tensors if floating in program.needed_by([it.node], False))
    place = next((f" on the way to {it.place} ({it.origin})" for it in later), "")
    return (
        f"the datapath {job.loop.datapath.name!r} rounds in floating point{place}; use "
        "fixed-point casts there, or words that are short enough to pass through it unchanged"
    )
