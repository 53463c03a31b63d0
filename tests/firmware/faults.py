"""Twenty faults planted in exported C++, and what `verify` makes of each.

`make fault-report` writes reports/faults.md.
"""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from firmware.jobs import make_job, trace_lines
from firmware.toolchain import simulate
from fixloop.firmware.export import export, load_export
from fixloop.firmware.job import Job
from fixloop.firmware.trace import Trace
from fixloop.firmware.trace_text import read_trace
from fixloop.firmware.verify import verify
from fixloop.program.program import Place

REPORT = Path(__file__).parents[2] / "reports" / "faults.md"


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    edit: tuple  # text, its replacement, and which occurrence, or None for all
    tensor: str  # where it must first show
    cause: str | None = None  # how the true cause begins, if it is a change of settings
    precision: str = "wide"

    def __str__(self):
        return self.name


def typedef(role, old, new, tensor, cause, layer=None, precision="wide"):
    where = "" if layer is None else f" of layer {layer}"
    edit = f" {role}_t = ap_fixed<{old}>", f" {role}_t = {new}", layer
    name = f"`{role}_t`{where} is `{new}`"
    return Fault(name, "config.h", edit, tensor, f"{role}{where}: {cause}", precision)


def logic(name, old, new, tensor, file="training.cpp", cause=None):
    return Fault(name, file, (old, new, None), tensor, cause)


R = "AP_RND,AP_SAT"
# fmt: off
FAULTS = [
    typedef("input", f"16,8,{R}", "ap_fixed<16,6>", "input", "hls4ml's default"),
    typedef("activation", f"16,8,{R}", "ap_fixed<16,6>", "activation.1", "hls4ml's default", 1),
    typedef("accumulator", f"28,14,{R}", "ap_fixed<16,6>", "accumulator.0", "hls4ml's default"),
    typedef("weight", f"16,6,{R}", "ap_fixed<16,6,AP_TRN,AP_SAT>", "weight.0", "rounding AP_TRN "),
    typedef("gradient", f"20,8,{R}", "ap_fixed<20,8,AP_RND_CONV,AP_SAT>", "delta.0",
            "rounding AP_RND_CONV", 0),
    typedef("update", f"20,6,{R}", "ap_fixed<20,6,AP_TRN_ZERO,AP_SAT>", "raw_weight_update.0",
            "rounding AP_TRN_ZERO"),
    typedef("rate", f"18,4,{R}", f"ap_fixed<14,4,{R}>", "raw_weight_update.0", "4 fewer fraction"),
    typedef("batch_accumulator", f"42,28,{R}", f"ap_fixed<39,28,{R}>", "weight_sum.1",
            "3 fewer fraction", 1),
    typedef("bias", f"16,6,{R}", f"ap_fixed<18,6,{R}>", "bias.0", "2 more fraction"),
    typedef("target", f"16,8,{R}", f"ap_ufixed<16,8,{R}>", "target", "unsigned"),
    typedef("activation", f"8,4,{R}", "ap_fixed<8,4,AP_RND,AP_WRAP>", "activation.0",
            "overflow AP_WRAP", precision="tight"),
    typedef("gradient", f"10,4,{R}", "ap_fixed<10,4,AP_RND,AP_SAT_SYM>", "weight_gradient.1",
            "overflow AP_SAT_SYM", 1, precision="tight"),
    typedef("batch_accumulator", f"28,20,{R}", f"ap_fixed<14,6,{R}>", "weight_sum.0",
            "14 fewer integer", precision="tight"),
    typedef("input", f"8,4,{R}", f"ap_fixed<7,3,{R}>", "input", "1 fewer integer",
            precision="tight"),
    logic("the throttle is bypassed", "alpha = cast<rate_t>(", "alpha = ONE, cast<rate_t>(",
          "alpha", cause="the controller is off"),
    logic("the forward pass skips the ReLU", "choose(is_less(ZERO, activation_0[i][j]),",
          "choose(true,", "activated.0"),
    logic("the mean's division drops its remainder", "halves * divisor != dividend", "false",
          "weight_gradient.0", "arithmetic.h"),
    logic("the ReLU passes gradients at zero", "if (is_less(ZERO, act", "if (is_at_most(ZERO, act",
          "backward_sum.1"),
    logic("the backward pass reads W transposed", "state.weight_1[k][j]",
          "state.weight_1[(2 * j + k) / 8][(2 * j + k) % 8]", "backward_sum.1"),
    logic("the curvature proxy lacks ε", " + EPSILON", "", "curvature"),
]
# fmt: on


def faulty_job(fault):
    return make_job(
        layers=[4, 8, 2], batch=6, rows=200, steps=200, gain=6, precision=fault.precision
    )


def plant(fault, folder):
    path = folder / fault.file
    old, new, occurrence = fault.edit
    parts = path.read_text().split(old)
    assert len(parts) > 1, f"{old!r} is not in {fault.file}"
    if occurrence is not None:
        parts = old.join(parts[: occurrence + 1]), old.join(parts[occurrence + 1 :])
    path.write_text(new.join(parts))


def first_changed_value(job, path):
    """Step, tensor and flat index, from a plain comparison with the text of a sound trace."""
    faulty = {tuple(line.split()[:2]): line.split()[2:] for line in path.read_text().splitlines()}
    for step, tensor, *sound in map(str.split, trace_lines(job)[4:-1]):
        changed = np.flatnonzero(np.array(sound, float) != np.array(faulty[step, tensor], float))
        if len(changed):
            return int(step), tensor, int(changed[0])
    return None


def causes_of(job, trace):
    """None if the trace passes."""
    explanation = verify(job, trace).explained().explanation
    return explanation and explanation.causes


@dataclass(frozen=True)
class Outcome:
    job: Job
    trace: Trace
    first: tuple  # step, tensor, flat index
    located: bool
    causes: list | None

    @cached_property
    def causes_from_loss(self):
        losses = [series for series in self.trace.series if series.place == Place("loss")]
        return causes_of(self.job, Trace(tuple(losses)))


def examine(fault, folder):
    export(faulty_job(fault), folder)
    plant(fault, folder)
    job, path = load_export(folder), simulate(folder)
    trace = read_trace(path, job.loop, job.steps)
    found = verify(job, trace).difference
    assert found, f"the fault does not show: {fault}"
    first = found.step, str(trace.series[found.series].place), found.element
    located = first == first_changed_value(job, path)
    return Outcome(job, trace, first, located, causes_of(job, trace))


def is_explained(fault, causes):
    named = (len(cause) == 1 and cause[0].startswith(fault.cause) for cause in causes or [])
    return fault.cause is not None and any(named)


def verdict(fault, causes):
    if causes is None:
        return "the losses pass"
    if is_explained(fault, causes):
        return "yes" if len(causes) == 1 else f"yes, one of {len(causes)}"
    return "another cause named" if causes else "no cause named"


def report(outcomes):
    pairs = list(zip(FAULTS, outcomes, strict=True))
    explained = sum(is_explained(fault, found.causes) for fault, found in pairs)
    from_loss = sum(is_explained(fault, found.causes_from_loss) for fault, found in pairs)
    rows = "\n".join(
        f"| {fault.name} | {fault.precision} | step {found.first[0]}, `{found.first[1]}` "
        f"| {verdict(fault, found.causes)} | {verdict(fault, found.causes_from_loss)} |"
        for fault, found in pairs
    )
    return f"""# Faults planted in the exported C++

Of {len(FAULTS)} faults, `fixloop verify` locates {sum(found.located for found in outcomes)} and \
explains {explained}. From the losses alone it explains {from_loss}.

Each fault is one edit to the exported bench of a 4-8-2 network (batch 6, 200 steps, throttle on,
inputs 6 times larger from step 100), which is then compiled and run. *Located* means that the
reported step, tensor and element are the first that the edit changed. *Explained* means that the
edit is among the causes named. The faults were chosen with the search in view: \
{sum(fault.cause is not None for fault in FAULTS)} are changes of
format or setting, and the rest are errors of logic, which it does not try. Every one changes
some bit of its run; an edit that changes none cannot be found. Made by `make fault-report`.

| fault | formats | first difference | explained | from the losses alone |
| --- | --- | --- | --- | --- |
{rows}
"""


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = [examine(fault, Path(scratch, str(n))) for n, fault in enumerate(FAULTS)]
    REPORT.write_text(report(found), encoding="utf-8")
