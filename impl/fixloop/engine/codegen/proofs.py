"""Proofs, after the fact, that code was right to skip its checks.

Code keeps the largest magnitude that a few values reached. From those peaks, interval arithmetic
bounds all the others. Everything is exact until an assumption first fails, and peaks only grow, so
if any failed, the proof does too. The steps are then taken again with checks.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fixloop.engine.codegen.instructions import QUANTISING, Instruction, Lowered, is_square
from fixloop.engine.codegen.narrowing import Limits
from fixloop.engine.codegen.routes import EXACT_STEPS, Analysis, term_count

_ROUND_UP = 1 + 2.0**-50
_ONE, _ZERO = -2, -1  # where the list of bounds holds those two numbers


class Watch(NamedTuple):
    """What a proof reads, whatever the formats."""

    bounded: tuple[int, ...]  # the instructions whose bound matters, in order
    measured: tuple[int, ...]  # the instructions whose peak is kept
    peaks: dict[int, int]  # for an instruction, the place among those of a peak that bounds it


@functools.lru_cache(maxsize=256)
def watch_of(lowered: Lowered) -> Watch:
    instructions, following = lowered.instructions, lowered.following
    pending = [at for at, it in enumerate(instructions) if it.op in (*QUANTISING, "add")]
    pending = [
        at for at in pending if instructions[at].op == "sum" or not instructions[at].floating
    ]
    bounded, measured = set(), set()
    while pending:
        if (at := pending.pop()) in bounded:
            continue
        bounded.add(at)
        it = instructions[at]
        if _proves_itself(it) or (it.op == "mac" and not it.floating):
            measured.add(at)
        if at in following and not it.floating:
            measured.add(following[at])
        pending += (term for term in _terms(it) or () if term >= 0)
    kept = tuple(sorted(measured - lowered.continued.keys()))
    peaks = {at: place for place, at in enumerate(kept)}
    for at in sorted(lowered.continued, reverse=True):  # a sum of squares only grows
        peaks[at] = peaks[lowered.continued[at]]
    return Watch(tuple(sorted(bounded)), kept, peaks)


def _proves_itself(it: Instruction) -> bool:
    """Whether its own peak shows that it was in range. Terms that may cancel need that."""
    if it.op == "sum":  # partial sums of squares only grow
        return is_square(it.operands[1:])
    if it.op != "round":
        return False
    return (
        it.options["form"] not in ("single", "product")
        or it.options["loose"]
        or it.options["divides"]
    )


def _terms(it: Instruction) -> tuple[int, int, int] | None:
    """(a, b, c) such that |value| is about |a|·|b| + |c| at most, if there are any."""
    operands = [operand.at for operand in it.operands]
    if _proves_itself(it):  # a sum of squares lies between its start and its own peak
        return (operands[0], _ONE, _ZERO) if it.op == "sum" else None
    match it.op:
        case "add":
            return operands[0], _ONE, operands[1]
        case "select":
            return operands[1], _ONE, operands[2]
        case "multiply":
            return operands[0], operands[1], _ZERO
        case "round":
            return operands[0], operands[1] if it.options["form"] == "product" else _ONE, _ZERO
        case "mac" | "sum":
            return operands[1], operands[2] if operands[2:] else _ONE, operands[0]
        case "copy" | "absolute" | "take" | "lookup" | "maximum" | "row_maximum":
            return operands[0], _ONE, _ZERO
    return None


class _Rule(NamedTuple):
    at: int
    terms: tuple[int, int, int] | None
    products: int  # how many; 0 for a sum that proves itself
    slack: float  # what rounding may add to each
    cap: float  # the bound that the formats alone give
    peak: int | None
    limit: float  # its assumption holds if its bound is at most this
    product_limit: float
    peak_limit: float = math.inf


class Proof:
    def __init__(self, analysis: Analysis, limits: Mapping[int, Limits]) -> None:
        self._analysis, self._limits, self._watch = analysis, limits, watch_of(analysis.lowered)
        routes, instructions = analysis.routes, analysis.lowered.instructions
        self.required = frozenset(analysis.assumed | limits.keys())
        """The assumptions that the code always makes."""
        self.optional = frozenset(at for at, route in routes.items() if route.unchecked == "flag")
        """Those that it makes only where their flag is set."""
        self.float_sums = frozenset(at for at in self.optional if instructions[at].floating)
        self._start = [known.bound for known in analysis.ranges] + [1.0, 0.0]
        self.states: list[int] = []
        """Those whose peak at the start the proof needs."""
        self._rules: list[_Rule] = []
        needed = {at for at in self.optional if not self._is_certain(at)} | self.required
        for at in (at for at in reversed(self._watch.bounded) if at in needed):
            if instructions[at].op != "stored":
                self._rules.append(rule := self._rule(at))
                needed.update(rule.terms or ())
            elif not instructions[at].floating:
                self.states.append(at)
        self._rules.reverse()

    def _is_certain(self, at: int) -> bool:
        """A sum in binary64 that the formats alone show to be exact."""
        analysis = self._analysis
        return analysis.lowered.instructions[at].floating and analysis.ranges[at].fits_binary64

    def failed(self, peaks: Sequence[float], starting_peaks: Sequence[float]) -> set[int]:
        """The assumptions that cannot be proved. `starting_peaks` are those of `states`."""
        bounds, following, failed = self._start.copy(), self._analysis.lowered.following, set()
        for at, start in zip(self.states, starting_peaks, strict=True):
            later = peaks[self._watch.peaks[following[at]]] if at in following else 0
            bounds[at] = max(start, later)
        for at, terms, count, slack, cap, peak, limit, product_limit, peak_limit in self._rules:
            product, bound = 0.0, cap if peak is None else peaks[peak]
            if terms:
                product = bounds[terms[0]] * bounds[terms[1]]
                from_terms = (count * (product + slack) + bounds[terms[2]]) * _ROUND_UP
                bound = from_terms if count else max(product, bound)
            if (limit < math.inf and not (bound <= limit and product <= product_limit)) or (
                peak is not None and peaks[peak] > peak_limit
            ):
                failed.add(at)
                bound = cap
            if peak is not None:  # a continued sum's peak is a later one's, and misses its start
                bound = peaks[peak] if count else max(peaks[peak], product)
            bounds[at] = bound if bound < cap else cap
        return failed

    def _rule(self, at: int) -> _Rule:
        analysis = self._analysis
        it, cap, peak = (
            analysis.lowered.instructions[at],
            self._start[at],
            self._watch.peaks.get(at),
        )
        terms = _terms(it)
        narrow = self._limits.get(at, Limits())
        if it.op not in QUANTISING:
            return _Rule(at, terms, 1, 0, cap, peak, narrow.bound, math.inf)
        if it.floating and analysis.routes[at].unchecked == "never":
            return _Rule(at, None, 1, 0, cap, peak, math.inf, math.inf)
        format, value = analysis.format_of(at), analysis.uncast[at]
        count = 1 if it.op == "round" else term_count(analysis.lowered, at)
        count, start = count * (not _proves_itself(it)), analysis.range_of(it.operands[0])
        if it.floating:
            limit = min(min(value.grid, start.grid) * 2.0**52, narrow.bound)
            return _Rule(at, terms, count, 0, cap, peak, limit, math.inf)
        positive = value.nonnegative and (it.op == "round" or start.nonnegative or not count)
        limit = format.highest if positive else min(format.highest, -format.lowest)
        exact = min(value.grid, format.lsb / 2) * EXACT_STEPS
        if it.op == "round" or analysis.routes[at].path == "down":
            exact = math.inf
        if it.op != "round" and it.options["fused"]:
            limit = min(limit, exact - format.lsb)
        slack = format.lsb if value.grid < format.lsb else 0
        limits = min(limit, narrow.bound), min(exact - format.lsb, narrow.term), narrow.result
        return _Rule(at, terms, count, slack, cap, peak, *limits)
