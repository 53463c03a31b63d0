"""Which values are held in binary32, and which instructions work in it, with twice the lanes.

A cast that rounds down needs only its result to fit. Where the formats do not show that, the narrow
kernel assumes it of a word that leaves room for the values of a healthy run, and `proofs` checks.
"""

import math
from typing import NamedTuple

from fixloop.engine.codegen import compiling
from fixloop.engine.codegen.instructions import QUANTISING, SOURCES, Instruction, is_square
from fixloop.engine.codegen.routes import Analysis, format_reach, term_count
from fixloop.engine.codegen.stages import EVERY_STEP, stages_of
from fixloop.formats.fixed import Format
from fixloop.program.primitives import SCALAR
from fixloop.program.ranges import Range

_ANCHORED_STEPS = 2.0**22 - 4  # LSBs on either side of the anchor
_BINARY32_STEPS = 2.0**24  # binary32 holds every multiple of a grid up to this one
_INTEGER_STEPS = 2.0**30  # pieces are added as integers of 32 bits
_PIECE = 4  # so one term may fill a quarter of the room beside the anchor
_NARROW_TOTALS = 32  # a sum of more terms is given in binary64
_LEAST_ROOM = 15  # in real units, for a value that is only assumed to fit
_MOVING = ("copy", "absolute", "select", "compare", "maximum", "row_maximum", "finite", "lookup")


class Limits(NamedTuple):
    """What an instruction assumes by working in binary32."""

    bound: float = math.inf  # of its value, and of every partial sum
    term: float = math.inf
    result: float = math.inf  # of a sum, once it is complete


class Narrowing(NamedTuple):
    working: frozenset[int] = frozenset()
    """The instructions that compute in binary32."""
    stored: frozenset[int] = frozenset()
    """The values that memory holds in binary32."""


def narrow_where_it_pays(analysis: Analysis) -> tuple[Narrowing, dict[int, Limits]]:
    """Also gives what that assumes, and sets the pieces of the analysis's sums."""
    if analysis.style == "general" and not _is_short_throughout(analysis):
        return Narrowing(), {}
    search = _Search(analysis)
    if not search.pays():
        return Narrowing(), {}
    for at, piece in search.pieces.items():
        analysis.routes[at] = analysis.routes[at]._replace(piece=piece)
    instructions = analysis.lowered.instructions
    stored = frozenset(at for at in search.fitting if instructions[at].shape != SCALAR)
    return Narrowing(frozenset(search.working), stored), search.limits


def _is_short_throughout(analysis: Analysis) -> bool:
    """So that a search has two general kernels at most, whichever of its words are short."""
    lowered, routes = analysis.lowered, analysis.routes
    casts = [it for it in analysis.uncast if not lowered.instructions[it].floating]
    major = [it for it in casts if not lowered.is_minor(it)]
    return (
        any(max(lowered.instructions[it].shape) > compiling.most_lanes() for it in major)
        and all(routes[it].overflow == "saturate" for it in major)
        and all(map(_word_fits, {analysis.format_of(it) for it in major}))
    )


def _word_fits(format: Format) -> bool:
    reach = format_reach(format)
    return reach <= format.lsb * _ANCHORED_STEPS / 2 and _is_moderate(format.lsb, reach)


def _is_moderate(grid: float, bound: float) -> bool:
    """Products of such numbers are far from both ends of binary32."""
    return grid >= 2.0**-40 and bound <= 2.0**50


def _fits(value: Range) -> bool:
    return value.bound <= value.grid * _BINARY32_STEPS and _is_moderate(value.grid, value.bound)


class _Search:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._instructions = analysis, analysis.lowered.instructions
        stages = (it for it in stages_of(analysis.lowered) if it.when == EVERY_STEP)
        self._major = {at for it in stages for at in it.members} - {
            at for at in range(len(self._instructions)) if analysis.lowered.is_minor(at)
        }
        self.fitting: set[int] = set()
        self.working: set[int] = set()
        self.limits: dict[int, Limits] = {}
        self.pieces: dict[int, int] = {}
        self._add_rows()
        for at, it in enumerate(self._instructions):
            if it.floating and analysis.style == "general":  # each fits in only some formats
                continue
            if _fits(analysis.ranges[at]):
                self.fitting.add(at)
            if at in self._major:
                self._try(at, it)

    def pays(self) -> bool:
        lowered, lead = self._analysis.lowered, 0  # of the work in binary32 over that in binary64
        for at in self._major:
            it = self._instructions[at]
            if it.op not in (*SOURCES, "store"):
                terms = term_count(lowered, at) if it.op == "mac" else 1
                # A matrix product in binary64 must convert its factors again and again.
                weight = 1 if at in self.working else -8 if it.op == "mac" else -1
                lead += math.prod(lowered.loop_shape(at)) * terms * weight
        return lead > 0

    def _add_rows(self) -> None:
        """Data that are only cast can be rounded down to binary32 as they are loaded."""
        rows = {at for at, it in enumerate(self._instructions) if it.op == "rows"}
        for at, it in enumerate(self._instructions):
            read = rows.intersection(operand.at for operand in it.operands)
            if read and not self._casts_any_size(at, it):
                rows -= read
        self.fitting |= rows

    def _casts_any_size(self, at: int, it: Instruction) -> bool:
        if it.op != "round" or it.options["form"] != "single" or it.options["divides"]:
            return False
        route = self._analysis.routes[at]
        floors = route.path == "down" and not it.operands[0].negated and at in self._major
        return floors and route.overflow != "wrap" and _word_fits(self._analysis.format_of(at))

    def _try(self, at: int, it: Instruction) -> None:
        operands = it.operands[it.op == "sum" :]  # a start is added afterwards, in binary64
        if not self.fitting.issuperset(operand.at for operand in operands):
            return
        if it.op == "sum":
            works = it.floating and self._sum_works(at, it)
        elif it.op in QUANTISING:
            works = not it.floating and self._is_floored(at) and self._cast_works(at, it)
        elif it.op == "add" and not it.floating:
            works = self._add_works(at)
        else:
            works = it.op in _MOVING or (
                it.op in ("add", "multiply", "random") and at in self.fitting
            )
        if works:
            self.working.add(at)
            if it.op != "sum" and (it.op != "mac" or self._total_fits(at)):
                self.fitting.add(at)

    def _add_works(self, at: int) -> bool:
        grid = self._analysis.ranges[at].grid
        room = grid * _BINARY32_STEPS
        return _is_moderate(grid, room) and self._allow(at, Limits(room), at in self.fitting)

    def _is_floored(self, at: int) -> bool:
        route = self._analysis.routes[at]
        if route.rounding == "signed":  # its nudge needs the exact value
            value, lsb = self._analysis.uncast[at], self._analysis.format_of(at).lsb
            exact = value.bound + lsb <= min(value.grid, lsb / 2) * _ANCHORED_STEPS
            return route.path == "down" and exact
        return route.path == "down" or (route.path, route.rounding) == ("direct", "none")

    def _cast_works(self, at: int, it: Instruction) -> bool:
        analysis, route = self._analysis, self._analysis.routes[at]
        lsb, value = analysis.format_of(at).lsb, analysis.uncast[at]
        room = lsb * _ANCHORED_STEPS
        if not _is_moderate(lsb, room):
            return False
        divides_more = it.options.get("divides") and it.options["form"] != "single"
        if divides_more and not _fits(analysis.before_division(at)):
            return False
        if route.overflow != "none":
            exact_enough = route.overflow != "wrap" or value.bound <= room / 2
            return _word_fits(analysis.format_of(at)) and exact_enough
        certain = analysis.ranges[at].bound <= room
        if certain or it.op == "round" or term_count(analysis.lowered, at) <= _PIECE:
            return self._allow(at, Limits(room), certain)
        return self._pieces_work(at, it, lsb)

    def _pieces_work(self, at: int, it: Instruction, lsb: float) -> bool:
        """Whether a long sum can add a few terms at a time beside the anchor."""
        analysis, result = self._analysis, lsb * _BINARY32_STEPS / 2
        if analysis.range_of(it.operands[0]).bound > result:
            return False
        limits = Limits(lsb * _INTEGER_STEPS, lsb * (_ANCHORED_STEPS / _PIECE - 1))
        total, term = analysis.totals[at].bound, analysis.uncast[at].bound
        certain = total <= limits.bound and term <= limits.term
        if analysis.style == "narrow" and term_count(analysis.lowered, at) <= _NARROW_TOTALS:
            # Less its start, it must stay under 2²⁴ LSBs, or its peak could round into range.
            limits, certain = limits._replace(result=result - lsb), False
        if allowed := self._allow(at, limits, certain):
            self.pieces[at] = _PIECE
        return allowed

    def _total_fits(self, at: int) -> bool:
        return at not in self.pieces or self.limits.get(at, Limits()).result < math.inf

    def _allow(self, at: int, limits: Limits, certain: bool) -> bool:
        """Whether the limits are certain to hold, or are now assumed to."""
        roomy = self._analysis.style == "narrow" and min(limits) >= _LEAST_ROOM
        if roomy and not certain:
            self.limits[at] = limits
        return certain or roomy

    def _sum_works(self, at: int, it: Instruction) -> bool:
        """Whether each lane's part of a float sum is exact."""
        analysis = self._analysis
        term, count = analysis.uncast[at], term_count(analysis.lowered, at)
        if analysis.routes[at].unchecked == "never":
            return False
        if _fits(term._replace(bound=term.bound * count)):
            return True
        if analysis.routes[at].unchecked != "always" or not self._sums_movement(it):
            return False
        if not analysis.range_of(it.operands[0]).nonnegative:  # the total must bound every lane
            return False
        room = term.grid * (_BINARY32_STEPS - 1)
        return _is_moderate(term.grid, room) and self._allow(at, Limits(room), False)

    def _sums_movement(self, it: Instruction) -> bool:
        """The squared change of a state that is added to, which is small in a healthy run."""
        change = self._instructions[it.operands[1].at]
        if not is_square(it.operands[1:]) or change.op != "add":
            return False
        new, old = (operand.at for operand in change.operands)
        added_to = any(operand.at == old for operand in self._instructions[new].operands)
        return self._analysis.lowered.following.get(old) == new and added_to
