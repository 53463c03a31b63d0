"""Turns timings into benchmarks.json and benchmarks.md."""

import json
import os
import platform
from collections import defaultdict
from importlib.metadata import version

from pytest_benchmark.plugin import get_cpu_info

from benchmarks.peer_cpp import FLAGS
from benchmarks.side_by_side import LOG_EVERY
from firmware.toolchain import compiler_version

PEERS = {
    "plain": "plain integers",
    "ac_fixed": "ac_fixed",
    "ap_fixed": "ap_fixed",
    "apytypes": "APyTypes",
}
METHOD = f"""\
Each figure is the least wall-clock time of a few rounds, in one run of `make bench`. Training
cases are named formats-layers-batch-controller, where `throttle` is `dynamic_global_throttle`.
They run on one core, with fixloop and its peers taking turns. fixloop is timed through
`fixloop.train`, set-up and input casts included, with a basic log every {LOG_EVERY:,} steps and
all totals counted. `full log` keeps every figure of every step. The peers get their data cast
beforehand, and log and count nothing.

- The C++ peers are tests/benchmarks/peer.cpp on three kinds of number, built for each case with
  `g++ {" ".join(FLAGS)} -march=native`. The plain one leaves out every saturation that the formats
  rule out. `ac_fixed` and `ap_fixed` are the headers in the hls4ml wheel.
- APyTypes works on whole arrays in an accumulator context.
- Every peer's final weights equal fixloop's in every bit.
- A ratio is the fastest peer's time over fixloop's. For `AVX2 ratio`, both fixloop and the plain
  peer make code for a Haswell processor.
- `wrap` is `wide` with truncation and wrap-around, and `even` is `wide` with `AP_RND_CONV`.
  `saturating` is `tight` in a run that diverges, and `wrapping` is that run with wrap-around.
  `words32` has 32-bit words and 48-bit accumulators. `single` is `ap_fixed<16,6>` in every role."""


def summarise(results):
    cases = defaultdict(dict)
    for result in results:
        if "case" in result:
            cases[result["case"]] |= _compare(result)
    timings = [result for result in results if "case" not in result]
    return {
        "training": [{"case": case, **row} for case, row in cases.items()],
        "timings": [{**timing, "seconds": _short(timing["seconds"])} for timing in timings],
    }


def _compare(result):
    micros, native = result["micros"], result["processor"] == "native"
    row = {f"{name}_us": _short(value) for name, value in micros.items() if native}
    if peers := [micros[name] for name in PEERS if name in micros]:
        row["ratio" if native else "avx2_ratio"] = _short(min(peers) / micros["basic"])
        row["goal"] = result["goal"]
    return row


def _short(value):
    return float(f"{value:.3g}")


def _duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def _training_cells(row):
    yield row["case"]
    for name in (*PEERS, "basic", "full"):
        yield f"{row[f'{name}_us']:,g}" if f"{name}_us" in row else ""
    for key in ("ratio", "avx2_ratio", "goal"):
        yield f"{row[key]:g}x" if key in row else ""
    ratios = [row[key] for key in ("ratio", "avx2_ratio") if key in row]
    yield "" if not ratios else "met" if min(ratios) >= row["goal"] else "**missed**"


def _timing_cells(row):
    target = row.get("target_seconds")
    verdict = " **missed**" if target and row["seconds"] > target else ""
    aim = f"{_duration(target)}{verdict}" if target else ""
    return row["label"], _duration(row["seconds"]), aim, row.get("note", "")


def _table(title, header, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"\n## {title}\n", *lines, ""]) if rows else ""


def tables(summary):
    header = ["case", *PEERS.values(), "fixloop", "fixloop, full log"]
    header += ["ratio", "AVX2 ratio", "goal", "goal is"]
    training = [list(_training_cells(row)) for row in summary["training"]]
    timings = [_timing_cells(row) for row in summary["timings"]]
    return _table("Training, in µs a step", header, training) + _table(
        "Everything else", ["what", "time", "target", "note"], timings
    )


def _machine():
    libraries = ("llvmlite", "numpy", "apytypes", "hls4ml")
    return {
        "processor": f"{get_cpu_info().get('brand_raw')}, {os.cpu_count()} cores",
        "system": f"{platform.system()} {platform.machine()}",
        "compiler": compiler_version(),
        "Python": platform.python_version(),
        **{library: version(library) for library in libraries},
    }


def write(summary, folder):
    machine = _machine()
    folder.mkdir(parents=True, exist_ok=True)
    record = {"machine": machine, "method": METHOD, **summary}
    (folder / "benchmarks.json").write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    hardware = "\n".join(f"- {key}: {value}" for key, value in machine.items())
    page = f"# Benchmarks\n{tables(summary)}\n## Method\n\n{METHOD}\n\n## Machine\n\n{hardware}\n"
    (folder / "benchmarks.md").write_text(page, encoding="utf-8")
