"""How each cast is made, given the formats: the cheapest way that is provably exact.

Code is made for the routes, and takes the formats' numbers as data. *Fast* routes assume that
nothing overflows, which `proofs` checks afterwards. *Careful* routes assume nothing, and are the
same for most formats, so that a search over word lengths compiles once.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from fixloop.engine.codegen.instructions import QUANTISING, Instruction, Lowered, Operand
from fixloop.formats.fixed import Format
from fixloop.program import ranges
from fixloop.program.ranges import Range

# Multiples of a grid up to this many steps stay exact through a nudge by half a step.
EXACT_STEPS = 2.0**51


class Route(NamedTuple):
    path: str = "direct"
    """direct: binary64 holds the value. floor: a float is floored to half-LSBs. stand_in: else."""
    rounding: str = "none"
    """shifted: both signs alike. even: binary64's own. signed: any mode. none: on the grid."""
    overflow: str = "none"
    """saturate, wrap, any, or none where it is proved or assumed not to happen."""
    unchecked: str = "never"
    """Whether a sum skips its checks and may take any order: always, flag or never."""
    merged: int | None = None
    """The operand, if any, that is itself a cast, whose rounding this one makes needless."""


class Numbers(NamedTuple):
    """What code needs to know of a format. Beside `anchor`, binary64's spacing is one LSB."""

    half_lsb: float
    per_half_lsb: float
    lowest: float
    highest: float
    below: float  # what saturation gives
    above: float
    span: float
    per_span: float
    wraps: float
    anchor: float
    nudge: float  # takes a value off any tie, by half of the grid that it is known to lie on
    sign_nudge: float  # the same, for the part that goes with the value's sign
    direct_nudge: float  # those two for a sum's unchecked terms, which never need a stand-in
    direct_sign_nudge: float


# For each mode: what to add in LSBs and the way that ties go, first for all values alike, and then
# for positive values, with the opposite for negative ones.
_NUDGES = {
    "AP_TRN": (-0.5, +1, 0, 0),
    "AP_RND": (0, +1, 0, 0),
    "AP_RND_MIN_INF": (0, -1, 0, 0),
    "AP_TRN_ZERO": (0, 0, -0.5, +1),
    "AP_RND_ZERO": (0, 0, 0, -1),
    "AP_RND_INF": (0, 0, 0, +1),
    "AP_RND_CONV": (0, 0, 0, 0),
    "AP_RND_CONV_ODD": (0, 0, 0, 0),
}
_MERGING = ("direct", "shifted", "none")
_OVERFLOW = {
    "AP_SAT": "saturate",
    "AP_SAT_SYM": "saturate",
    "AP_WRAP": "wrap",
    "AP_SAT_ZERO": "any",
}


@functools.lru_cache(maxsize=8192)
def numbers_of(format: Format, grid: float, path: str) -> Numbers:
    lsb, (shift, tie, sign_shift, sign_tie) = format.lsb, _NUDGES[format.rounding]
    direct = min(grid, lsb / 2)
    own = {"direct": direct, "floor": lsb / 2, "stand_in": lsb / 4}[path]
    below, above = (0, 0) if format.overflow == "AP_SAT_ZERO" else (format.lowest, format.highest)
    span = lsb * 2.0**format.width
    return Numbers(
        lsb / 2,
        2 / lsb,
        format.lowest,
        format.highest,
        below,
        above,
        span,
        1 / span,
        format.overflow == "AP_WRAP",
        (1.5 * 2.0**52 + (format.rounding == "AP_RND_CONV_ODD")) * lsb,
        shift * lsb + tie * own / 2,
        sign_shift * lsb + sign_tie * own / 2,
        shift * lsb + tie * direct / 2,
        sign_shift * lsb + sign_tie * direct / 2,
    )


class Analysis:
    """Each instruction's route and range. With `fast`, they hold if the assumptions do."""

    def __init__(self, lowered: Lowered, formats: Sequence[Format], fast: bool) -> None:
        self.lowered, self.formats, self.fast = lowered, formats, fast
        self.ranges: list[Range] = []
        self.uncast: dict[int, Range] = {}
        """For a cast, the range of what is cast; for a sum, that of one term."""
        self.routes: dict[int, Route] = {}
        self._first_cast: dict[
            int, int | None
        ] = {}  # the cast, if any, that a later may merge with
        for at, instruction in enumerate(lowered.instructions):
            self.ranges.append(self._analyse(at, instruction))
        if not fast:
            self._generalise()

    @property
    def compilable(self) -> bool:
        """Recovering the bits that a product loses needs room at both ends of binary64."""
        pairs = zip(self.lowered.instructions, self.ranges, strict=True)
        return all(it.floating or (r.grid > 2.0**-500 and r.bound < 2.0**500) for it, r in pairs)

    def range_of(self, operand: Operand) -> Range:
        known = self.ranges[operand.at]
        return Range(known.grid, known.bound) if operand.negated else known

    def _analyse(self, at: int, it: Instruction) -> Range:
        operands = [self.range_of(operand) for operand in it.operands]
        if it.op in QUANTISING:
            analyse = self._round if it.op == "round" else self._sum
            return analyse(at, it, operands, self.formats[it.word or 0])
        if it.op in ("rows", "stored"):
            given = ranges.FINITE if it.op == "rows" else ranges.ANYTHING
            return given if it.word is None else ranges.of_format(self.formats[it.word])
        if it.op in ("copy", "row_maximum", "finite", "store"):
            return operands[-1]
        if it.op in ("narrow", "divide", "square_root"):
            return ranges.ANYTHING
        known = ranges.of_exact(it.op, it.options, operands, _is_square(it.operands))
        if it.op in ("add", "multiply") and not it.floating:
            self.routes[at] = Route("direct" if known.fits_binary64 else "stand_in")
        # A multiple of a very fine grid may not be one once it is rounded.
        return known._replace(grid=0) if it.floating and known.grid < 2.0**-900 else known

    def _round(self, at: int, it: Instruction, operands: list[Range], format: Format) -> Range:
        form, value = it.options["form"], operands[0]
        if form in ("product", "product_plus"):
            value = ranges.of_product(value, operands[1], _is_square(it.operands[:2]))
        if form in ("sum", "product_plus"):
            value = ranges.of_sum(value, operands[1 if form == "sum" else 2])
        if it.options["divides"] or form == "root":
            value = ranges.ANYTHING
        self.uncast[at] = value
        single = it.options["loose"] and form == "single" and not it.options["divides"]
        route = self.routes[at] = self._route(format, value, it.options["loose"], single)
        if route[:3] == _MERGING:
            self._merge(at, it, value, format)
        elif (
            route[:3] == ("direct", "none", "none")
            and form == "single"
            and not it.operands[0].negated
        ):
            self._first_cast[at] = self._first_cast.get(it.operands[0].at)
        return self._result(format, value, route.overflow == "none")

    def _merge(self, at: int, it: Instruction, value: Range, format: Format) -> None:
        """Two roundings in a row are one, if the second sees nothing finer than the first's LSB."""
        self._first_cast[at] = at
        reach = min(value.bound, format_reach(format)) + format.lsb
        for place, operand in enumerate(
            it.operands if it.options["form"] in ("single", "sum") else ()
        ):
            first = self._first_cast.get(operand.at)
            if first is None or operand.negated:
                continue
            own = self.formats[self.lowered.instructions[first].word or 0]
            grid, size = self.uncast[first].grid, reach + self.ranges[first].bound + own.lsb
            if own.lsb <= min(value.grid, format.lsb / 2) and size <= grid * EXACT_STEPS:
                self.routes[at], self._first_cast[at] = self.routes[at]._replace(merged=place), None
                return

    def _sum(self, at: int, it: Instruction, operands: list[Range], format: Format) -> Range:
        start, term, factors = operands[0], operands[1], it.operands[1:3]
        if len(factors) == 2:
            term = ranges.of_product(term, operands[2], it.op == "sum" and _is_square(factors))
        self.uncast[at] = term
        count = term_count(self.lowered, at)
        terms = ranges.of_product(
            term._replace(bound=term.bound + format.lsb), Range(1, count, True)
        )
        total = ranges.of_sum(start, terms)
        if it.floating:
            exact = it.op == "sum" and total.grid > 2.0**-900 and not it.options["narrow"]
            always = self.fast and total.fits_binary64
            self.routes[at] = Route(
                unchecked=("always" if always else "flag") if exact else "never"
            )
            return total if exact else ranges.ANYTHING
        route = self._route(format, total, it.options["loose"], False)
        skips = not it.options["loose"] and (format.signed or total.nonnegative)
        if self.fast and skips and it.op == "mac":
            self.routes[at] = route._replace(unchecked="always")
            return self._result(format, total, True)
        checked = Analysis._checked(format, total, it.options["loose"], False)
        self.routes[at] = checked._replace(unchecked="never" if it.options["loose"] else "flag")
        return ranges.of_format(format)

    def _route(self, format: Format, value: Range, loose: bool, single: bool) -> Route:
        assumed = self.fast and (format.signed or value.nonnegative)
        return self._checked(format, value, loose, single, assumed)

    @staticmethod
    def _checked(
        format: Format, value: Range, loose: bool, single: bool, assumed: bool = False
    ) -> Route:
        lsb, overflow = format.lsb, "none" if assumed else _OVERFLOW[format.overflow]
        # Rounding keeps order, so a value that is out of range needs to be exact only to wrap.
        reach = value.bound if overflow == "wrap" else min(value.bound, format_reach(format))
        path = "direct" if reach + lsb <= min(value.grid, lsb / 2) * EXACT_STEPS else "stand_in"
        if loose:
            floors = single and format.rounding in ("AP_TRN", "AP_RND") and lsb <= 2
            path = "floor" if floors and overflow != "wrap" else "stand_in"
        _, tie, _, sign_tie = _NUDGES[format.rounding]
        rounding = "shifted" if tie else "signed" if sign_tie else "even"
        return Route(path, "none" if path == "direct" and value.grid >= lsb else rounding, overflow)

    def _result(self, format: Format, value: Range, in_range: bool) -> Range:
        whole = ranges.of_format(format)
        if not in_range:
            return whole
        bound = min(value.bound + format.lsb * (value.grid < format.lsb), whole.bound)
        return Range(max(value.grid, format.lsb), bound, value.nonnegative or whole.nonnegative)

    def _generalise(self) -> None:
        """Give all casts one route that serves each, and the minor ones a route for any format."""
        lowered, instructions = self.lowered, self.lowered.instructions
        fixed = {at: route for at, route in self.routes.items() if not instructions[at].floating}
        major = {at: route for at, route in fixed.items() if not lowered.is_minor(at)}
        casts = {at: route for at, route in major.items() if instructions[at].op in QUANTISING}
        overflows = {route.overflow for route in casts.values()}
        overflow = overflows.pop() if len(overflows) == 1 else "any"
        modes = (self.formats[instructions[at].word or 0].rounding for at in casts)
        rounding = "shifted" if all(_NUDGES[mode][1] for mode in modes) else "signed"
        short = all(
            it.path != "stand_in" or _may_stand_in(instructions[at]) for at, it in major.items()
        )
        floors = all(it.path == "floor" for at, it in casts.items() if _may_floor(instructions[at]))
        for at, route in fixed.items():
            keeps_path = at in major and (floors if route.path == "floor" else short)
            path = route.path if keeps_path else "stand_in"
            if instructions[at].op not in QUANTISING:
                self.routes[at] = Route(path)
            else:
                modes_of = (rounding, overflow) if at in major else ("signed", "any")
                self.routes[at] = Route(path, *modes_of, route.unchecked)


def format_reach(format: Format) -> float:
    """No value beyond this is cast without overflow."""
    return max(-format.lowest, format.highest) + format.lsb


def term_count(lowered: Lowered, at: int) -> int:
    it = lowered.instructions[at]
    return math.prod(it.options["over"]) if it.op == "sum" else lowered.shape_of(it.operands[1])[1]


def _is_square(factors: Sequence[Operand]) -> bool:
    return len(factors) == 2 and factors[0] == factors[1]


def _may_stand_in(it: Instruction) -> bool:
    """Whether it can need a stand-in however short the words are."""
    options = it.options
    return bool(options.get("loose") or options.get("divides") or options.get("form") == "root")


def _may_floor(it: Instruction) -> bool:
    options = it.options
    return options["loose"] and options.get("form") == "single" and not options["divides"]
