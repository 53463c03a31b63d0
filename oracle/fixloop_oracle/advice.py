"""advice.md: which design to recommend."""

import math
from collections.abc import Mapping, Sequence
from statistics import mean, stdev
from typing import Any

Design = Mapping[str, Any]
"""A `cost`, and `runs` with `seed`, `verdict` and `stream_error`, in one order of the cases."""


def log_errors(design: Design) -> list[float]:
    errors = (run["stream_error"] for run in design["runs"])
    return [math.log(min(math.inf if it is None else it, 1e6) + 0.001) for it in errors]


def recoveries(design: Design) -> int:
    return sum(run["verdict"] == "recovered" for run in design["runs"])


def blow_ups(design: Design) -> int:
    return sum(run["verdict"] in ("diverged", "unstable") for run in design["runs"])


def is_clearly_worse(design: Design, other: Design) -> bool:
    by_seed: dict[int, list[float]] = {}
    for run, own, theirs in zip(design["runs"], log_errors(design), log_errors(other), strict=True):
        by_seed.setdefault(run["seed"], []).append(own - theirs)
    figures = [mean(differences) for differences in by_seed.values()]
    noise = 2 * stdev(figures) / math.sqrt(len(figures)) if len(figures) > 1 else 0
    return mean(figures) > min(max(noise, math.log(1.05)), math.log(1.25))


def ties(design: Design, leader: Design) -> bool:
    shortfall = max(recoveries(leader) - recoveries(design), blow_ups(design) - blow_ups(leader))
    return 50 * shortfall <= len(design["runs"]) and not is_clearly_worse(design, leader)


def recommended(designs: Sequence[Design]) -> Design:
    leader = min(
        designs, key=lambda it: (-recoveries(it), blow_ups(it), mean(log_errors(it)), -it["cost"])
    )
    if not recoveries(leader):
        return leader
    tied = [design for design in designs if ties(design, leader)]
    return min(tied, key=lambda it: (it["cost"], mean(log_errors(it))))
