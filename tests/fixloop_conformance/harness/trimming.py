"""Lets Hypothesis drop any layer, unit or sample of a drawn call, and keep its other numbers.

To shrink a size instead would deal out the numbers anew, and the failure would mostly be lost.
"""

from itertools import pairwise

import numpy as np

from fixloop_conformance.harness.choices import Choices


def trimmed(choose: Choices, case: dict, least_depth: int = 1) -> dict:
    """The keywords that change. Layers go from the output end, down to `least_depth`."""
    sizes, rows = case["layers"], len(case["x"])
    depth = least_depth + sum(choose.keeps() for _ in range(least_depth, len(sizes) - 1))
    units = [_kept(choose, size) for size in sizes][: depth + 1]
    samples = np.array(_kept(choose, max(rows, case["batch"])))
    kept_rows = samples[samples < rows].tolist() or [0]
    return {
        "x": case["x"][np.ix_(kept_rows, units[0])],
        "y": case["y"][np.ix_(kept_rows, np.array(units[-1]) % sizes[-1])],
        "layers": list(map(len, units)),
        "theta": _theta(case, units),
        "batch": max(1, int(np.sum(samples < case["batch"]))),
    }


def _kept(choose: Choices, size: int) -> list[int]:
    return [index for index in range(size) if choose.keeps()] or [0]


def _theta(case: dict, units: list[list[int]]) -> np.ndarray:
    rest, parts = case["theta"], []
    for (inputs, outputs), (columns, rows) in zip(
        pairwise(case["layers"]), pairwise(units), strict=False
    ):
        weight, bias, rest = np.split(rest, np.cumsum([inputs * outputs, case["bias"] * outputs]))
        parts.append(weight.reshape(outputs, inputs)[np.ix_(rows, columns)].ravel())
        parts.append(bias[rows] if case["bias"] else bias)
    return np.concatenate(parts)
