"""Code that adds one term to a sum, with its checks or without (PROGRAM-5 and PROGRAM-6)."""

import operator
from collections.abc import Sequence
from functools import reduce

from fixloop.engine.codegen.casts import INTEGERS, Cast
from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.llvm_text import Lanes


def checked_sum(frame: Frame, at: int, spot: Spot, total: Lanes, factors: Sequence[Lanes]) -> Lanes:
    it = frame.instructions[at]
    fused, single = it.options["fused"], len(factors) == 1
    if it.floating:
        term = factors[0] if single else factors[0] * factors[1]
        if not it.options["narrow"]:
            return total + term
        return narrowed(total + (term if fused else narrowed(term)))
    cast = Cast(frame, at, spot)
    if not fused and cast.wraps_as_it_rounds:
        term = cast.anchored("product", factors)
        term = term if frame.routes[at].terms_fit else cast.wrapped(term)
        return cast.wrapped(total + term) - cast["anchored_zero"]
    if not fused:
        term, far = cast.on_grid("product", factors)
        return cast.fit(total + (term if frame.routes[at].terms_fit else cast.fit(term, far)))
    if single or it.options["loose"]:
        return cast.of("sum", [total, factors[0] if single else factors[0] * factors[1]])
    return cast.of("product_plus", [*factors, total])


def _with_start(total: Lanes, start: Lanes) -> Lanes:
    """LLVM keeps an addition of zero, for the sake of the sign of a zero."""
    total, start = total.code.alike(total, start)
    return total if start.is_literal(0) else total + start


def narrowed(value: Lanes) -> Lanes:
    return value.to_binary32().exactly()


class Unchecked:
    """A sum in which nothing overflows, and every product is exact or is rounded down."""

    def __init__(self, frame: Frame, at: int) -> None:
        self._code, self._cast, route = frame.code, Cast(frame, at, Spot()), frame.routes[at]
        self._rounding, self.piece = route.rounding, route.piece
        self.kind, self._result_kind = frame.kind(at), frame.kind_of_value(at)
        # A total that is kept beside the anchor rounds each term by adding it.
        self._anchored = route.rounding == "shifted" or route.path == "down" or bool(route.piece)
        # Where a tie goes can depend on the total so far.
        fused = frame.instructions[at].options["fused"]
        self.keeps_order = fused and not self._anchored and route.rounding != "none"

    def zero(self, count: int) -> Lanes:
        if self.piece:
            return self._code.spread(0, count, "i32")
        return self.opened(self._code.spread(0, count, self.kind))

    def opened(self, start: Lanes) -> Lanes:
        return _with_start(self._cast["anchor"], start) if self._anchored else start

    def closed(self, total: Lanes, pieces: int = 0) -> Lanes:
        """A sum of so many pieces gives its code, which `scaled` turns into a number."""
        if self.piece:
            return total - self._cast["anchor"].to("bitcast", "i32") * pieces
        return total - self._cast["anchor"] if self._anchored else total

    def scaled(self, closed: Lanes, start: Lanes) -> Lanes:
        if not self.piece:
            return _with_start(closed, start)
        kind = self._result_kind
        lsb, start = self._cast["lsb"].exactly(kind), start.exactly(kind)
        return self._code.intrinsic("fma", closed.to("sitofp", kind), lsb, start)

    def plus_all(self, total: Lanes, terms: Sequence[Sequence[Lanes]]) -> Lanes:
        """Beside the anchor, a float's low bits are its code, so pieces add as integers."""
        if not self.piece:
            return reduce(self.plus, terms, total)
        return total + reduce(self.plus, terms, self._cast["anchor"]).to("bitcast", "i32")

    def plus(self, total: Lanes, factors: Sequence[Lanes]) -> Lanes:
        cast, form = self._cast, "product" if factors[1:] else "single"
        if self._rounding == "shifted":
            return total + cast.plus(form, factors, cast["direct_nudge"])
        if self._anchored or self._rounding == "none":
            return cast.plus(form, factors, total)
        if self.keeps_order:
            return cast.rounded("single", [cast.plus(form, factors, total)], "direct_")
        return total + cast.rounded(form, factors, "direct_")


class Watched:
    """A sum that is taken in order without checks, and shows afterwards whether it needed any.

    Beside `anchored_zero`, all values in range have the same high bits.
    """

    def __init__(self, frame: Frame, at: int) -> None:
        self._cast, route = Cast(frame, at, Spot()), frame.routes[at]
        self._is_nudged = route.rounding == "shifted"
        self._casts_terms = not (route.terms_fit or frame.instructions[at].options["fused"])
        self.integer = INTEGERS[frame.kind(at)][0]

    def opened(self, start: Lanes) -> Lanes:
        return start + self._cast["anchored_zero"]

    def closed(self, total: Lanes) -> Lanes:
        return total - self._cast["anchored_zero"]

    def plus(self, total: Lanes, factors: Sequence[Lanes]) -> tuple[Lanes, Lanes]:
        """The next total, and bits that `strayed` can judge once they are joined with others."""
        cast, starts = self._cast, [total, *[self._cast["anchored_zero"]] * self._casts_terms]
        if self._is_nudged:
            term = cast.plus("product", factors, cast["direct_nudge"])
            sums = [start + term for start in starts]
        else:
            sums = [cast.plus("product", factors, start) for start in starts]
        return sums[0], reduce(operator.or_, map(self._above_lowest, sums))

    def strayed(self, bits: Lanes) -> Lanes:
        return (bits & ~self._above_lowest(self._cast["anchored_highest"])).differs(0)

    def _above_lowest(self, anchored: Lanes) -> Lanes:
        lowest = self._cast["anchored_lowest"].to("bitcast", self.integer)
        return anchored.to("bitcast", self.integer) ^ lowest
