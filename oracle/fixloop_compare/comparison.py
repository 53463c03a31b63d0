"""Compare a step, a log record or a θ with the oracle's, causes before effects.

What is found may hold arrays, lists, floats or Fractions.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fixloop_compare import bounds
from fixloop_compare.clauses import field_clause
from fixloop_compare.mismatch import Mismatch
from fixloop_compare.table import Entry, Opened, StepTable, loop_table
from fixloop_oracle import hessian
from fixloop_oracle.loop import Loop

Record = Mapping[str, Any]
Limits = Mapping[str, float]


@dataclass(frozen=True)
class Comparison:
    """`table` alone says which tensors there are. The oracle's `loop` gives sizes for bounds."""

    loop: Loop
    table: StepTable

    @classmethod
    def of(cls, loop: Loop) -> "Comparison":
        """With the table of the loop's own step."""
        return cls(loop, loop_table(loop))

    def limits(self, expected: Opened, theta: list[Any] | None = None) -> dict[str, float]:
        """Bounds that a record alone cannot give. Where the spec gives none, they are infinite."""
        limits = self._figure_limits(expected, theta)
        if self.loop.loss == "cross_entropy":
            logits, targets = expected["activation"][-1], expected["target"][-1]
            limits["loss"] = 2 * bounds.cross_entropy_bound(logits, targets)
        return limits

    def _figure_limits(self, expected: Opened, theta: list[Any] | None) -> dict[str, float]:
        record = expected["log"]
        tensors = (entry.value_in(expected) for entry in self.table if entry.layer is not None)
        if not bounds.squares_safely(tensors):
            return dict.fromkeys([*filter(bounds.sums_squares, record), *hessian.FIELDS], math.inf)
        if theta is None:
            return dict.fromkeys(hessian.FIELDS, math.inf)
        if record.get("lambda_max") is None:
            return {}
        return bounds.hessian_bounds(self.loop, theta, expected)

    def steps(
        self, expected: Opened | None, found: Opened | None, limits: Limits | None = None
    ) -> Iterator[Mismatch]:
        """The first differing element of each entry, then of each other field of the log.

        None stands for a void step. What `found` does not offer is passed over.
        """
        step = expected["log"]["step"] if expected else None
        if expected is None or found is None:
            if (expected is None) != (found is None):
                yield void_mismatch(expected is None, step)
            return
        limits = self.limits(expected) if limits is None else limits
        for mismatch in self._in_order(expected, found, limits):
            yield replace(mismatch, step=step)

    def records(self, expected: Record, found: Record, limits: Limits) -> Iterator[Mismatch]:
        """Two records of a log, in the fields that both hold."""
        return self.steps({"log": expected}, {"log": found}, limits)

    def thetas(self, expected: Sequence[Any], found: Sequence[Any]) -> Iterator[Mismatch]:
        """Two flat θs, by layer and index."""
        return self._in_order(self._opened_theta(expected), self._opened_theta(found), {})

    def bound(self, record: Record, field: str, layer: int | None, limits: Limits) -> float:
        """How far a logged figure may lie from the oracle's `record`."""
        if field in limits:
            return limits[field]
        return bounds.figure_bound(self.loop, record, field, layer)

    def _opened_theta(self, theta: Sequence[Any]) -> Opened:
        weights, biases = zip(*self.loop.unpack(list(theta)), strict=True)
        return {"weight": weights, "bias": biases, "log": {}}

    def _in_order(self, expected: Opened, found: Opened, limits: Limits) -> Iterator[Mismatch]:
        logged = set(expected["log"]).intersection(found.get("log", ()))
        for entry in (*self.table, *self._other_fields(expected["log"])):
            if entry.name in expected:
                yield from _tensor_mismatch(entry, expected, found)
            elif entry.layer is None and entry.name in logged:
                yield from self._field_mismatches(entry, expected["log"], found["log"], limits)

    def _other_fields(self, record: Record) -> list[Entry]:
        listed = {entry.name for entry in self.table if entry.layer is None}
        return [Entry(it, None, None, field_clause(it)) for it in record if it not in listed]

    def _field_mismatches(
        self, entry: Entry, expected: Record, found: Record, limits: Limits
    ) -> Iterator[Mismatch]:
        field = entry.name
        for layer, wanted, got in figures(expected[field], found[field]):
            bound = self.bound(expected, field, layer, limits)
            if bound < math.inf and not agree(wanted, got, bound):
                format = None if bound or entry.format is None else str(entry.format)
                where = Mismatch(entry.clause, field, wanted, got, layer=layer, format=format)
                yield replace(where, bound=bound or None)


def figures(expected: Any, found: Any) -> Iterator[tuple[int | None, Any, Any]]:
    """(layer, expected, found) for a field, whether it has one figure or one for each layer."""
    for layer in range(len(expected)) if isinstance(expected, list) else [None]:
        wanted, got = (expected, found) if layer is None else (expected[layer], found[layer])
        yield layer, wanted, got.item() if isinstance(got, np.generic) else got


def _tensor_mismatch(entry: Entry, expected: Opened, found: Opened) -> Iterator[Mismatch]:
    if entry.name in found and (wanted := entry.value_in(expected)) is not None:
        format = str(entry.format)
        where = Mismatch(entry.clause, entry.name, None, None, layer=entry.layer, format=format)
        yield from array_mismatch(where, wanted, entry.value_in(found))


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


def agree(expected: Any, found: Any, bound: float) -> bool:
    """Null is None or NaN, and agrees only with null."""
    found_null = found is None or math.isnan(found)
    if expected is None or found_null:
        return expected is None and found_null
    return bool(abs(found - expected) <= bound)


def void_mismatch(expected_void: bool, step: int | None = None) -> Mismatch:
    words = ("stops", "goes on") if expected_void else ("goes on", "stops")
    return Mismatch("DATAPATH-9", "run", *words, step=step)
