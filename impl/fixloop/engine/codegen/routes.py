"""How each cast is made, given the formats: the cheapest way that is provably exact.

Code is made for the routes, and takes the formats' numbers as data. This module finds the routes
for binary64 that rounds to nearest. `directing`, `narrowing` and `merging` then improve on them.
"""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

from fixloop.engine.codegen.instructions import QUANTISING, Instruction, Lowered, Operand, is_square
from fixloop.engine.codegen.magnitudes import FIXED_POWER
from fixloop.formats.fixed import Format
from fixloop.program import ranges
from fixloop.program.primitives import SCALAR
from fixloop.program.ranges import Range

# Multiples of a grid up to this many steps stay exact through a nudge by half a step.
EXACT_STEPS = 2.0**51
_MOST_SEEN = 20_000

Style = Literal["narrow", "fast", "fitted", "general"]
"""The kinds of kernel, quickest first.

fast     assumes that nothing overflows, which `proofs` checks afterwards
narrow   also assumes that values are small enough for binary32
fitted   checks all that these formats let overflow
general  checks everything, in the same way for most formats, so that a search compiles once
"""
HOPEFUL: tuple[Style, ...] = ("narrow", "fast")


class Merge(NamedTuple):
    """A cast's value as an earlier cast's result plus some addends."""

    first: int  # whose rounding this one makes needless
    addends: tuple[tuple[int, int], ...] = ()  # each a cast, and a place among its operands
    gathers: bool = False  # whether the addends and both nudges have an exact sum


class Route(NamedTuple):
    path: str = "direct"
    """direct: the machine holds the exact value. down: it rounds toward −∞. stand_in: else."""
    rounding: str = "none"
    """shifted: both signs alike. native: the machine's own. signed: any mode. none: on the grid."""
    overflow: str = "none"
    """saturate, wrap, any, or none where it is proved or assumed not to happen."""
    unchecked: str = "never"
    """Whether a sum skips its checks and may take any order: always, flag or never."""
    terms_fit: bool = False
    """Whether no single term of a sum can overflow."""
    piece: int = 0
    """If not 0, a sum is added in pieces of this many terms, and those as integers."""
    merged: Merge | None = None
    inverts: bool = False
    """Whether it multiplies by the reciprocal of its divisor."""

    @property
    def rounds_by_adding(self) -> bool:
        """Whether any anchor will do, with at most one nudge for all values."""
        ties_to_even = self.rounding == "native" and self.path != "down"
        return self.path != "stand_in" and self.rounding != "signed" and not ties_to_even


# For each mode: what to add in LSBs and the way that ties go, first for all values alike, and then
# for positive values, with the opposite for negative ones.
NUDGES = {
    "AP_TRN": (-0.5, +1, 0, 0),
    "AP_RND": (0, +1, 0, 0),
    "AP_RND_MIN_INF": (0, -1, 0, 0),
    "AP_TRN_ZERO": (0, 0, -0.5, +1),
    "AP_RND_ZERO": (0, 0, 0, -1),
    "AP_RND_INF": (0, 0, 0, +1),
    "AP_RND_CONV": (0, 0, 0, 0),
    "AP_RND_CONV_ODD": (0, 0, 0, 0),
}
_OVERFLOW = {
    "AP_SAT": "saturate",
    "AP_SAT_SYM": "saturate",
    "AP_WRAP": "wrap",
    "AP_SAT_ZERO": "any",
}


class Analysis:
    """Each instruction's route and range. They hold if the assumptions do."""

    def __init__(self, lowered: Lowered, formats: Sequence[Format], style: Style) -> None:
        self.lowered, self.formats, self.style = lowered, formats, style
        self.ranges: list[Range] = []
        self.uncast: dict[int, Range] = {}
        """For a cast, the range of what is cast; for a sum, that of one term."""
        self.totals: dict[int, Range] = {}
        """For a sum, its range if nothing overflowed."""
        self.routes: dict[int, Route] = {}
        self.assumed: set[int] = set()
        """The casts and sums that skip a check which the formats alone do not make needless."""
        self.exact_states: dict[int, Range] = {}
        """The float tensors of state that keep an exact value, such as an uncast gradient."""
        if style == "general":
            self._recall_all()
            self._generalise()
            return
        self._analyse_all()
        for state, following in lowered.following.items():
            it, known = lowered.instructions[state], self.ranges[following]
            if it.floating and it.shape != SCALAR and known.fits_binary64:
                self.exact_states[state] = Range(known.grid, known.bound)
        if self.exact_states:
            self._analyse_all()

    def _analyse_all(self) -> None:
        self.ranges.clear()
        self.assumed.clear()
        for at, instruction in enumerate(self.lowered.instructions):
            self.ranges.append(self.exact_states.get(at) or self._analyse(at, instruction))

    def _recall_all(self) -> None:
        """A search changes a word or two at a time, so most instructions were seen just so."""
        seen, found, formats = _seen_of(self.lowered), self.ranges, self.formats
        tables: tuple[dict[int, Any], ...] = self.routes, self.uncast, self.totals
        if len(seen) > _MOST_SEEN:
            seen.clear()
        for at, it in enumerate(self.lowered.instructions):
            key = at, it.word is not None and formats[it.word], *[found[o.at] for o in it.operands]
            if (known := seen.get(key)) is None:
                own = self._analyse(at, it)
                known = seen[key] = own, [(n, its[at]) for n, its in enumerate(tables) if at in its]
            found.append(known[0])
            for number, entry in known[1]:
                tables[number][at] = entry

    @property
    def compilable(self) -> bool:
        """Recovering the bits that a product loses needs room at both ends of binary64."""
        pairs = zip(self.lowered.instructions, self.ranges, strict=True)
        fixed = (known for it, known in pairs if not it.floating)
        return all(it.grid > 2.0**-500 and it.bound < 2.0**FIXED_POWER for it in fixed)

    def range_of(self, operand: Operand) -> Range:
        known = self.ranges[operand.at]
        return Range(known.grid, known.bound) if operand.negated else known

    def format_of(self, at: int) -> Format:
        return self.formats[self.lowered.instructions[at].word or 0]

    def before_division(self, at: int) -> Range:
        """The range of a cast's form, without any divisor or root."""
        it = self.lowered.instructions[at]
        form, (value, *others) = it.options["form"], map(self.range_of, it.operands)
        if form in ("product", "product_plus"):
            value = ranges.of_product(value, others.pop(0), is_square(it.operands[:2]))
        return ranges.of_sum(value, others[0]) if form in ("sum", "product_plus") else value

    def _analyse(self, at: int, it: Instruction) -> Range:
        if it.op == "round":
            return self._round(at, it, self.format_of(at))
        operands = [self.range_of(operand) for operand in it.operands]
        if it.op in QUANTISING:
            return self._sum(at, it, operands, self.format_of(at))
        if it.options.get("counts"):
            return Range(1, EXACT_STEPS, True)
        if it.op in ("rows", "stored"):
            given = ranges.FINITE if it.op == "rows" else ranges.ANYTHING
            return given if it.word is None else ranges.of_format(self.formats[it.word])
        if it.op in ("copy", "row_maximum", "finite", "store"):
            return operands[-1]
        if it.op in ("narrow", "divide", "square_root", "estimate"):
            return ranges.ANYTHING
        known = ranges.of_exact(it.op, it.options, operands, is_square(it.operands))
        if it.op in ("add", "multiply") and not it.floating:
            self.routes[at] = Route("direct" if known.fits_binary64 else "stand_in")
        # A multiple of a very fine grid may not be one once it is rounded.
        return known._replace(grid=0) if it.floating and known.grid < 2.0**-900 else known

    def _round(self, at: int, it: Instruction, format: Format) -> Range:
        unbounded = it.options["divides"] or it.options["form"] == "root"
        value = self.uncast[at] = ranges.ANYTHING if unbounded else self.before_division(at)
        in_range = self._stays_in_range(at, format, value, self._recasts(it, format))
        self.routes[at] = _route(format, value, it.options["loose"], in_range)
        return _result(format, value, in_range)

    def _recasts(self, it: Instruction, format: Format) -> bool:
        """Whether a cast takes a value that already has its format."""
        if it.options["form"] != "single" or it.options["divides"] or it.operands[0].negated:
            return False
        source = self.lowered.instructions[it.operands[0].at]
        return source.op in QUANTISING and self.formats[source.word or 0] == format

    def _stays_in_range(self, at: int, format: Format, value: Range, known: bool = False) -> bool:
        if self.style == "general":
            return False
        if known or _fits(format, value):
            return True
        if self.style in HOPEFUL and (format.signed or value.nonnegative):
            self.assumed.add(at)
        return at in self.assumed

    def _sum(self, at: int, it: Instruction, operands: list[Range], format: Format) -> Range:
        start, term, factors = operands[0], operands[1], it.operands[1:3]
        if len(factors) == 2:
            term = ranges.of_product(term, operands[2], it.op == "sum" and is_square(factors))
        self.uncast[at] = term
        count = Range(1, term_count(self.lowered, at), True)
        terms = ranges.of_product(term._replace(bound=term.bound + format.lsb), count)
        total = self.totals[at] = ranges.of_sum(start, terms)
        if it.floating:
            exact = it.op == "sum" and total.grid > 2.0**-900 and not it.options["narrow"]
            always = self.style != "general" and total.fits_binary64
            self.routes[at] = Route(
                unchecked=("always" if always else "flag") if exact else "never"
            )
            return total if exact else ranges.ANYTHING
        loose = it.options["loose"]
        # Only in a hopeful kernel does a proof show that each product was exact.
        exact = self.style in HOPEFUL or _route(format, total, loose, True).path == "direct"
        if it.op == "mac" and not loose and exact and self._stays_in_range(at, format, total):
            self.routes[at] = _route(format, total, loose, True)._replace(unchecked="always")
            if self.routes[at].path != "direct":
                self.assumed.add(at)
            return _result(format, total, True)
        self.routes[at] = _route(format, total, loose, False)._replace(
            unchecked="never" if loose else "flag",
            terms_fit=self.style != "general" and _fits(format, term),
        )
        return ranges.of_format(format)

    def _generalise(self) -> None:
        """Give all casts one route that serves each, and the minor ones a route for any format."""
        lowered, instructions = self.lowered, self.lowered.instructions
        fixed = {at: route for at, route in self.routes.items() if not instructions[at].floating}
        major = {at: route for at, route in fixed.items() if not lowered.is_minor(at)}
        casts = {at: route for at, route in major.items() if instructions[at].op in QUANTISING}
        overflows = {route.overflow for route in casts.values()}
        overflow = overflows.pop() if len(overflows) == 1 else "any"
        modes = (self.format_of(at).rounding for at in casts)
        rounding = "shifted" if all(NUDGES[mode][1] for mode in modes) else "signed"
        short = all(
            it.path != "stand_in" or is_unbounded(instructions[at]) for at, it in major.items()
        )
        for at, route in fixed.items():
            path = route.path if at in major and short else "stand_in"
            if instructions[at].op not in QUANTISING:
                self.routes[at] = Route(path)
            else:
                modes_of = (rounding, overflow) if at in major else ("signed", "any")
                self.routes[at] = Route(path, *modes_of, route.unchecked)


@functools.lru_cache(maxsize=16)
def _seen_of(lowered: Lowered) -> dict[Hashable, tuple[Range, list[tuple[int, Any]]]]:
    """By an instruction, its format and its operands' ranges: its range and its other entries."""
    return {}


def _route(format: Format, value: Range, loose: bool, in_range: bool) -> Route:
    lsb, overflow = format.lsb, "none" if in_range else _OVERFLOW[format.overflow]
    # Rounding keeps order, so a value that is out of range needs to be exact only to wrap.
    reach = value.bound if overflow == "wrap" else min(value.bound, format_reach(format))
    direct = not loose and reach + lsb <= min(value.grid, lsb / 2) * EXACT_STEPS
    _, tie, _, sign_tie = NUDGES[format.rounding]
    rounding = "shifted" if tie else "signed" if sign_tie else "native"
    if direct:
        return Route("direct", "none" if value.grid >= lsb else rounding, overflow)
    return Route("stand_in", rounding, overflow)


def _fits(format: Format, value: Range) -> bool:
    room = format.highest if value.nonnegative else min(format.highest, -format.lowest)
    return value.bound <= room


def _result(format: Format, value: Range, in_range: bool) -> Range:
    whole = ranges.of_format(format)
    if not in_range:
        return whole
    bound = min(value.bound + format.lsb * (value.grid < format.lsb), whole.bound)
    return Range(max(value.grid, format.lsb), bound, value.nonnegative or whole.nonnegative)


def format_reach(format: Format) -> float:
    """No value beyond this is cast without overflow."""
    return max(-format.lowest, format.highest) + format.lsb


def term_count(lowered: Lowered, at: int) -> int:
    it = lowered.instructions[at]
    return math.prod(it.options["over"]) if it.op == "sum" else lowered.shape_of(it.operands[1])[1]


def is_watched(it: Instruction, route: Route) -> bool:
    """Whether it is a matrix product that may overflow, and whose sums round just by adding."""
    return it.op == "mac" and route.overflow != "none" and route.rounds_by_adding


def is_unbounded(it: Instruction) -> bool:
    """Whether it casts a value that has no known size or grid, however short the words are."""
    options = it.options
    return bool(options.get("loose") or options.get("divides") or options.get("form") == "root")
