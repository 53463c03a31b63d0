"""Compare a step, a log record or a θ with the oracle's, causes before effects.

`loop` is the oracle's Loop. What is found may hold arrays, lists, floats or Fractions.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fixloop.diffing import bounds, tensors
from fixloop.diffing.clauses import field_clause, tensor_clause
from fixloop.diffing.mismatch import Mismatch
from fixloop.diffing.tensors import KINDS, Opened
from fixloop_oracle import hessian
from fixloop_oracle.loop import Loop

Record = Mapping[str, Any]

# The fields that lie between Δ_raw and Δ, in the order they are computed in.
STEERING = ("loss", "curvature", "instability", "alpha_least", "alpha_greatest", "alpha")


def array_mismatch(where: Mismatch, expected: Any, found: Any) -> Iterator[Mismatch]:
    """The first element that differs at all, placed as `where` says."""
    wanted, got = np.asarray(expected, object), np.asarray(found, object)
    if wanted.shape != got.shape:
        yield replace(where, expected=f"shape {wanted.shape}", found=f"shape {got.shape}")
        return
    for position, (a, b) in enumerate(zip(wanted.flat, got.flat, strict=True)):
        if not _equal(a, b):
            index = tuple(map(int, np.unravel_index(position, wanted.shape)))
            yield replace(where, index=index, expected=a, found=b)
            return


def _equal(expected: Any, found: Any) -> bool:
    """Exactly, and several times faster than `==` between a Fraction and a float."""
    if not (isinstance(found, float) and math.isfinite(found)):
        return bool(expected == found)
    return bool(expected.as_integer_ratio() == found.as_integer_ratio())


def tensor_mismatches(
    loop: Loop, expected: Opened, found: Opened, places: Iterable[tuple[str, int]]
) -> Iterator[Mismatch]:
    """A tensor that the subject does not offer is passed over."""
    for name, layer in places:
        if name not in found or expected[name][layer] is None:
            continue
        clause = tensor_clause(loop.controller["name"], name, layer, len(loop.precision))
        format = str(loop.precision[layer][KINDS[name].role])
        where = Mismatch(clause, name, None, None, layer=layer, format=format)
        yield from array_mismatch(where, expected[name][layer], found[name][layer])


def field_format(loop: Loop, field: str) -> str | None:
    if field not in STEERING:
        return None
    return str(loop.rate_format) if field.startswith("alpha") else "float"


def agree(expected: Any, found: Any, bound: float) -> bool:
    """Null is None or NaN, and agrees only with null."""
    found_null = found is None or math.isnan(found)
    if expected is None or found_null:
        return expected is None and found_null
    return bool(abs(found - expected) <= bound)


def field_mismatches(
    loop: Loop, expected: Record, found: Record, field: str, limits: Mapping[str, float]
) -> Iterator[Mismatch]:
    per_layer = isinstance(expected[field], list)
    for layer in range(len(loop.precision)) if per_layer else [None]:
        wanted, got = (r[field] if layer is None else r[field][layer] for r in (expected, found))
        bound = (
            limits[field] if field in limits else bounds.figure_bound(loop, expected, field, layer)
        )
        if bound < math.inf and not agree(wanted, got, bound):
            yield Mismatch(
                field_clause(loop.controller["name"], field),
                field,
                wanted,
                got.item() if isinstance(got, np.generic) else got,
                step=expected["step"],
                layer=layer,
                format=None if bound else field_format(loop, field),
                bound=bound or None,
            )


def figure_limits(loop: Loop, expected: Opened, theta: list[Any] | None) -> dict[str, float]:
    """Bounds that a record alone cannot give. Where the spec gives none, the bound is infinite."""
    record = expected["log"]
    if not bounds.squares_safely(expected):
        squared = [f for f in record if f.endswith(("norm", "cosine", "gain", "output_error"))]
        return dict.fromkeys([*squared, *hessian.FIELDS], math.inf)
    if theta is None:
        return dict.fromkeys(hessian.FIELDS, math.inf)
    if record.get("lambda_max") is None:
        return {}
    return bounds.hessian_bounds(loop, theta, expected)


def log_mismatches(
    loop: Loop, expected: Record, found: Record, limits: Mapping[str, float] | None = None
) -> Iterator[Mismatch]:
    """The fields that both records hold. Hessian figures need `limits` from `figure_limits`."""
    limits = dict.fromkeys(hessian.FIELDS, math.inf) if limits is None else limits
    for field in dict.fromkeys([*STEERING, *expected]):
        if field in expected and field in found:
            yield from field_mismatches(loop, expected, found, field, limits)


def void_mismatch(expected_void: bool, step: int | None = None) -> Mismatch:
    words = ("stops", "goes on") if expected_void else ("goes on", "stops")
    return Mismatch("DATAPATH-9", "run", *words, step=step)


def step_mismatches(
    loop: Loop,
    expected: Opened | None,
    found: Opened | None,
    limits: Mapping[str, float] | None = None,
) -> Iterator[Mismatch]:
    """The first differing element of each tensor and field, in the order they are computed in."""
    if expected is None or found is None:
        if (expected is None) != (found is None):
            yield void_mismatch(expected is None, expected["log"]["step"] if expected else None)
        return
    limits = figure_limits(loop, expected, None) if limits is None else limits
    fields = list(log_mismatches(loop, expected["log"], found.get("log", {}), limits))
    count = len(loop.precision)
    in_order = [
        *tensor_mismatches(loop, expected, found, tensors.before_controller(count)),
        *(mismatch for mismatch in fields if mismatch.tensor in STEERING),
        *tensor_mismatches(loop, expected, found, tensors.after_controller(count)),
        *input_gradient_mismatch(loop, expected, found),
        *(mismatch for mismatch in fields if mismatch.tensor not in STEERING),
    ]
    yield from (replace(mismatch, step=expected["log"]["step"]) for mismatch in in_order)


def input_gradient_mismatch(loop: Loop, expected: Opened, found: Opened) -> Iterator[Mismatch]:
    name = "input_gradient"
    if name in found and expected[name] is not None:
        format = str(loop.precision[0]["gradient"])
        where = Mismatch("BACKPASS-3", name, None, None, layer=0, format=format)
        yield from array_mismatch(where, expected[name], found[name])


def theta_mismatches(
    loop: Loop, expected: Sequence[Any], found: Sequence[Any]
) -> Iterator[Mismatch]:
    """Two flat θs, by layer and index."""
    wanted, got = (
        dict(zip(("weight", "bias"), zip(*loop.unpack(list(theta)), strict=True), strict=True))
        for theta in (expected, found)
    )
    places = [(name, layer) for name in wanted for layer in range(len(loop.precision))]
    return tensor_mismatches(loop, wanted, got, places)
