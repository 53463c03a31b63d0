"""Turns timings into benchmarks.json and benchmarks.md."""

import json
import os
import platform
from collections import defaultdict
from importlib.metadata import version

from pytest_benchmark.plugin import get_cpu_info

from benchmarks.peer_cpp import FLAGS
from firmware.toolchain import compiler_version

PEERS = ("ap_fixed", "apytypes")
LOGS = ("basic", "full")
METHOD = f"""\
Each figure is the least wall-clock time of a few rounds, taken by pytest-benchmark in one run of
`make bench`. Training cases are pinned to one core, use `dynamic_global_throttle`, and are named
formats-layers-batch. fixloop is timed through `fixloop.train`, set-up and input casts included.
The peers get their data cast beforehand, and log nothing.

- `ap_fixed` is the header that `fixloop export` ships, on the headers in the hls4ml wheel, built
  with `g++ {" ".join(FLAGS)}`. Its final weights equal fixloop's in every bit.
- APyTypes works on whole arrays in an accumulator context. Its final weights equal fixloop's too,
  except in the `saturating` cases, where it adds the bias after the sum.
- `wrap` is `wide` with truncation and wrap-around. `saturating` is `tight` with inputs and weights
  8 times too large. `words32` has 32-bit words and 48-bit accumulators.
- A ratio is the faster peer's time over fixloop's."""


def summarise(results):
    cases = defaultdict(dict)
    for result in results:
        if "runner" in result:
            cases[result["case"]][result["runner"]] = result
    timings = [result for result in results if "runner" not in result]
    return {
        "training": [_compare(case, runners) for case, runners in cases.items()],
        "timings": [{**timing, "seconds": _short(timing["seconds"])} for timing in timings],
    }


def _compare(case, runners):
    micros = {name: 1e6 * result["seconds"] / result["steps"] for name, result in runners.items()}
    row = {"case": case, **{f"{name}_us": _short(value) for name, value in micros.items()}}
    peers = [micros[name] for name in PEERS if name in micros]
    for log in LOGS:
        if peers and log in micros:
            ratio, target = min(peers) / micros[log], runners[log]["target"]
            row |= {f"{log}_ratio": _short(ratio), f"{log}_target": target}
            row[f"{log}_met"] = ratio >= target
    return row


def _short(value):
    return float(f"{value:.3g}")


def _duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:g} {unit}"


def _training_cells(row):
    yield row["case"]
    for name in (*PEERS, *LOGS):
        yield f"{row[f'{name}_us']:,g}" if f"{name}_us" in row else ""
    for log in LOGS:
        if f"{log}_ratio" in row:
            verdict = "" if row[f"{log}_met"] else " **missed**"
            yield f"{row[f'{log}_ratio']:g}x ({row[f'{log}_target']}x){verdict}"
        else:
            yield ""


def _timing_cells(row):
    target = row.get("target_seconds")
    verdict = " **missed**" if target and row["seconds"] > target else ""
    aim = f"{_duration(target)}{verdict}" if target else ""
    return row["label"], _duration(row["seconds"]), aim, row.get("note", "")


def _table(title, header, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"\n## {title}\n", *lines, ""]) if rows else ""


def tables(summary):
    header = ["case", "ap_fixed", "APyTypes", "fixloop, basic log", "fixloop, full log"]
    header += ["basic ratio (target)", "full ratio (target)"]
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
