"""Breaks every cast of two-layer designs, one way at a time, and counts what `check` catches.

`make check-report` writes reports/check.md.
"""

import tempfile
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np

import fixloop
from firmware.check_designs import trials_for
from firmware.integer_device import LATE, WAYS, Fault, IntegerDevice
from firmware.jobs import make_job
from fixloop.firmware.checking.bins import Bin
from fixloop.firmware.checking.corners import CastTo, Corner
from fixloop.firmware.checking.naming import Names
from fixloop.firmware.checking.report import counts
from fixloop.firmware.checking.solving.proofs import Prover
from fixloop.firmware.checking.solving.solver import Solver
from fixloop.firmware.export import export

REPORT = Path(__file__).parents[2] / "reports" / "check.md"
ODD_FORMATS = {
    role: f"ap_fixed<{bits},AP_RND,AP_SAT>"
    for role, bits in {
        "input": "9,3", "target": "11,4", "weight": "12,3", "bias": "10,3", "accumulator": "14,5",
        "activation": "10,4", "gradient": "13,4", "batch_accumulator": "16,6", "update": "12,1",
        "rate": "10,2",
    }.items()
}  # fmt: skip
DESIGNS = {
    "3-4-2, batch 2, `tight`": {"layers": [3, 4, 2], "batch": 2, "precision": "tight"},
    "3-5-2, batch 3, `wide`": {"layers": [3, 5, 2], "batch": 3, "precision": "wide"},
    "5-3-3, batch 5, 9 to 16 bits": {"layers": [5, 3, 3], "batch": 5, "precision": ODD_FORMATS},
}


def quiet_job(**settings):
    return make_job(**{"controller": "none", "loss": "half_sse", "gain": 1} | settings)


class Recorder:
    """A sound device that keeps its cases. A check's cases do not depend on the device's values."""

    def __init__(self, loop):
        self.device, self.cases = IntegerDevice(loop), []

    def run(self, *case):
        self.cases.append((case, self.device.run(*case)))
        return self.cases[-1][1]


def faults_of(device):
    for site in device.sites:
        yield from (Fault(site, way) for way in (*WAYS, *[LATE] * site.endswith("sums")))


def is_caught(loop, fault, cases):
    device = IntegerDevice(loop, fault)
    return any(device.run(*case) != sound for case, sound in cases)


def bins_of(fault, bins):
    """Those whose corners the fault acts in."""
    words = {
        "wraps above": ("above the range", "carries past the upper"),
        "wraps below": ("below the range", "carries past the lower"),
        "overflows to zero": ("the range", "carries"),
        "lets a carry wrap": ("carries past the upper",),
        "is symmetric": ("AP_SAT_SYM",),
        LATE: ("comes back",),
        "truncates": ("tie", "over half"),
        "truncates toward zero": ("positive tie", "positive value over", "negative value under"),
        "rounds ties to even": ("tie above an even",),
        "rounds ties away from zero": ("negative tie",),
        "rounds ties toward zero": ("positive tie",),
    }[fault.way]
    there = (it for it in bins if f"{it['site']} {it['part'] or ''}".strip() == fault.site)
    return [it for it in there if any(word in it["corner"] + it["fault"] for word in words)]


def as_one_corner(fault, format):
    """The whole fault. Two bins that are each harmless alone might not be so together."""
    whole, top = replace(format, integer=format.width), format.codes[1]
    changes, low, high = {
        "truncates": ({"rounding": "AP_TRN"}, -inf, inf),
        "truncates toward zero": ({"rounding": "AP_TRN_ZERO"}, -inf, inf),
        "rounds ties to even": ({"rounding": "AP_RND_CONV"}, -inf, inf),
        "rounds ties away from zero": ({"rounding": "AP_RND_INF"}, -inf, inf),
        "rounds ties toward zero": ({"rounding": "AP_RND_ZERO"}, -inf, inf),
        "wraps above": ({"overflow": "AP_WRAP"}, 0, inf),
        "wraps below": ({"overflow": "AP_WRAP"}, -inf, 0),
        "overflows to zero": ({"overflow": "AP_SAT_ZERO"}, -inf, inf),
        "lets a carry wrap": ({"overflow": "AP_WRAP"}, top, top + 0.75),
        "is symmetric": ({"overflow": "AP_SAT_SYM"}, -inf, inf),
        LATE: ({"width": 200, "integer": 200}, -inf, inf),
    }[fault.way]
    return Corner(fault.way, low, high, mistake=CastTo(replace(whole, **changes)))


def is_proved_whole(fault, trials, prover):
    names, site = Names(trials.model), fault.site.split()
    node = next(it.node for it in trials.bins if names.entry(it)["site"] == site[0])
    part = "partial" if fault.way == LATE else "".join(site[1:]).removesuffix("s")
    bin = Bin(node, part, as_one_corner(fault, trials.model.format_of(node)), None)
    return any(prover.barriers(bin, 1_000_000 * 5**depth, depth) is not None for depth in range(3))


def campaign(effort=1.0, **settings):
    """The report of a sound device, and the faults that are caught, proved harmless, or neither."""
    job = quiet_job(**settings)
    recorder = Recorder(job.loop)
    with tempfile.TemporaryDirectory() as folder:
        export(job, Path(folder))
        report = fixloop.check(folder, recorder, effort=effort)
    assert report.passed, report
    cases = sorted(recorder.cases, key=lambda it: np.size(it[0][0]))
    trials = trials_for(job, ["weight", "bias"])
    prover, found = Prover(trials.model, Solver()), {"caught": [], "proved": [], "open": []}
    for fault in list(faults_of(recorder.device)):
        proved = {it["status"] for it in bins_of(fault, report.record["bins"])} == {"unreachable"}
        caught = is_caught(job.loop, fault, cases[:40] if proved else cases)
        assert not (caught and proved), f"a proof is wrong: {fault}"
        proved = proved and is_proved_whole(fault, trials, prover)
        found["caught" if caught else "proved" if proved else "open"].append(fault)
    return report, found


def row(name, report, found):
    bins = counts(report.record["bins"])
    figures = report.record["cases"], *map(len, found.values()), *list(bins.values())[:3]
    return " | ".join(["", name, *map(str, figures), ""]).strip()


def report_text(outcomes):
    rows = "\n".join(row(name, *outcome) for name, outcome in outcomes.items())
    lists = "\n".join(
        f"- {name}: {'; '.join(map(str, found['open'])) or 'none'}."
        for name, (_, found) in outcomes.items()
    )
    return f"""# Faults planted for `fixloop check`

The device is a two-layer learner in plain integers, which traces only its weights and biases. Each
of its casts is broken in {len(WAYS)} ways, one at a time, and each sum also by saturating only at
its end. A fault is *caught* if it changes the trace of a case that a default check runs. It is
*proved* harmless if the check reports all its bins as unreachable, and the solver also proves that
the whole fault never changes a weight or a bias. The faults were chosen with the search in view.
Made by `make check-report`.

| design | cases | faults caught | proved | neither | bins hit | unreachable | missed |
| --- | --- | --- | --- | --- | --- | --- | --- |
{rows}

Neither caught nor proved:

{lists}
"""


if __name__ == "__main__":
    outcomes = {name: campaign(**settings) for name, settings in DESIGNS.items()}
    REPORT.write_text(report_text(outcomes), encoding="utf-8")
