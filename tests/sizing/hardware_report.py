"""Writes reports/hardware.md: what Yosys makes of a small learner, and of its throttles."""

import hashlib
import json
import subprocess
import tempfile
import textwrap
from pathlib import Path

import numpy as np

import fixloop
from firmware.jobs import make_job
from fixloop.firmware.export import export
from fixloop.firmware.verilog import synthesis
from fixloop.firmware.verilog.synthesis import Resources, synthesise
from fixloop.formats.fixed import parse_format
from fixloop.formats.roles import STANDARD_ROLES
from fixloop.sizing.cost import cost_of_loop

ROOT = Path(__file__).parents[2]
REPORT, CACHE = ROOT / "reports" / "hardware.md", ROOT / "results" / "yosys"
LEARNER = {"layers": [2, 3, 1], "batch": 1, "learning_rate": 0.125}
STUDY = LEARNER | {
    "steps": 1000,
    "data": {"teacher_layers": [2, 1]},
    "pretraining": {"steps": 1000},
    "drift": {"step": 20, "gain": 3},
}
THROTTLES = {
    # With its default reset, it does nothing at batch 1.
    "enabol_table": {"name": "enabol_table", "reset": "never"},
    "shift_throttle": "shift_throttle",
}
SIZED_WITH = "shift_throttle"
AIM = 0.25
DRAWN_DESIGNS = 12


def yosys_version():
    printed = subprocess.run(["yosys", "-V"], capture_output=True, text=True, check=True).stdout
    return " ".join(printed.split()[:2])


def resources(job, dsps):
    """Kept by the Verilog's text, the script and the version of Yosys."""
    with tempfile.TemporaryDirectory() as scratch:
        export(job, folder := Path(scratch, "rtl"), language="verilog")
        texts = (folder / "learner.v").read_text(), Path(synthesis.__file__).read_text()
        key = hashlib.sha256(repr((texts, dsps, yosys_version())).encode()).hexdigest()
        if not (kept := CACHE / f"{key}.json").is_file():
            CACHE.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(synthesise(folder, dsps=dsps)))
    return Resources(*json.loads(kept.read_text()))


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def beside(count, plain):
    return f"{count:,} ({count / plain - 1:+.0%})" if plain else f"{count:,}"


def figures(controller, precision):
    job = make_job(**LEARNER, controller=controller, precision=precision)
    return *resources(job, dsps=True)[:3], cost_of_loop(job.loop).total


def throttle_rows(formats, precision):
    """No controller, and then each throttle, all in the same formats."""
    plain = figures("none", with_standard_roles(precision))
    yield formats, "none", *(f"{it:,}" for it in plain), ""
    for name, controller in THROTTLES.items():
        own = precision if name == SIZED_WITH else with_standard_roles(precision)
        pairs = list(zip(figures(controller, own), plain, strict=True))
        is_met = all(count < (1 + AIM) * base or not count for count, base in pairs[:3])
        yield formats, f"`{name}`", *(beside(*it) for it in pairs), "met" if is_met else "missed"


def with_standard_roles(precision):
    if isinstance(precision, str):
        return precision
    kept = {role: it for role, it in precision.items() if role in STANDARD_ROLES}
    layers = precision.get("layers", {})
    return (
        kept | {"layers": {layer: with_standard_roles(it) for layer, it in layers.items()}}
        if layers
        else kept
    )


def drawn_design(number):
    """Few shapes and many formats, as a search has to rank formats."""
    draws = np.random.default_rng(number)
    widths = draws.integers(4, 13, len(STANDARD_ROLES))
    words = {
        role: f"ap_fixed<{width},{draws.integers(1, 4)},AP_RND,AP_SAT>"
        for role, width in zip(STANDARD_ROLES, widths, strict=True)
    }
    shape = {"layers": [[2, 1], [2, 1], [1, 2, 1]][number % 3], "batch": 1, "learning_rate": 0.2}
    precision = words | {"rate": f"ap_fixed<{widths[-1] + 1},2,AP_RND,AP_SAT>"}
    return make_job(**shape, controller="none", precision=precision)


def ranks(values):
    """Equal values share their mean rank."""
    column = np.array(values)[:, None]
    return (column > column.T).sum(axis=1) + (column == column.T).sum(axis=1) / 2


def rank_correlation(first, second):
    return np.corrcoef(ranks(first), ranks(second))[0, 1]


def ranking():
    rows = []
    for job in map(drawn_design, range(DRAWN_DESIGNS)):
        found, loop = resources(job, dsps=False), job.loop
        bits = sum(parse_format(loop.precision[0][role]).width for role in loop.roles)
        shape = "-".join(map(str, loop.layers))
        rows.append((shape, bits, cost_of_loop(loop).total, found.luts + found.flip_flops))
    return sorted(rows, key=lambda row: row[-1])


def correlations(rows):
    groups = {shape: [it for it in rows if it[0] == shape] for shape, *_ in rows} | {"all": rows}
    for name, group in groups.items():
        _, bits, estimates, counts = zip(*group, strict=True)
        yield name, len(group), *(f"{rank_correlation(it, counts):.2f}" for it in (estimates, bits))


def report():
    sizing = fixloop.size(STUDY | {"controller": SIZED_WITH}, seeds=10, fresh=30, workers=1)
    counts = [*throttle_rows("`wide`", "wide"), *throttle_rows("sized", sizing.precision)]
    drawn, aim = ranking(), f"under {AIM:.0%}"
    return f"""# What a learner costs on an FPGA

Made by `make hardware-report`, with {yosys_version()} and `synth_xilinx` for the 7 series.
The counts are of the [parallel Verilog](../docs/verilog.md) after synthesis.
Nothing was placed or timed.

## The throttles

The learner is a 2-3-1 ReLU network at batch 1, with η = 1/8. Each throttle is set beside no
controller in the same formats. It meets the aim if it adds {aim} to each of Yosys's counts.
`enabol_table` has `reset = "never"`, without which it does nothing at batch 1.

{table(("formats", "controller", "LUTs", "flip-flops", "DSPs", "estimate", aim), counts)}

A DSP block holds a multiplier of any size up to 25 × 18 bits, and may take registers in too. So the
LUTs leave out most of a plain learner's arithmetic, which the estimate of `fixloop size` includes.

The sized formats come from `fixloop size --seeds 10 --fresh 30` with `{SIZED_WITH}`, on 1,000
steps of a linear teacher whose inputs grow 3 times at step 20. The other two learners take the same
formats, and the metric of `enabol_table` follows the gradient's, as it does by default.

{textwrap.fill(sizing.message, 100)}

```toml
{sizing.block}```

## The estimate against Yosys

`fixloop size` minimises [an estimate](../docs/sizing.md#cost) that counts bits and has no fitted
weights. These {DRAWN_DESIGNS} designs have no controller, and a random width for each role.
Yosys builds their multipliers from LUTs.

{table(("layers", "sum of widths", "estimate", "LUTs + flip-flops"), drawn)}

Spearman's rank correlation with Yosys's count is 1 for a perfect order. A search compares designs
of one shape, so the rows for single shapes are the harder test.

{table(("layers", "designs", "estimate", "sum of widths"), correlations(drawn))}
"""


if __name__ == "__main__":
    REPORT.write_text(report(), encoding="utf-8")
