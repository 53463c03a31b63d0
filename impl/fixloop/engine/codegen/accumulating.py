"""Code that adds one term to a sum, with its checks or without (PROGRAM-5 and PROGRAM-6)."""

from collections.abc import Sequence

from fixloop.engine.codegen.casts import Cast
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
    if not fused:
        return cast.fit(total + cast.of("product", factors))
    if single or it.options["loose"]:
        return cast.of("sum", [total, factors[0] if single else factors[0] * factors[1]])
    return cast.of("product_plus", [*factors, total])


def narrowed(value: Lanes) -> Lanes:
    return value.to("fptrunc", "float").to("fpext", "double")


class Unchecked:
    """A sum in which nothing overflows and every product is exact."""

    def __init__(self, frame: Frame, at: int) -> None:
        self._code, self._cast = frame.code, Cast(frame, at, Spot())
        self._rounding = frame.routes[at].rounding
        # Where a tie goes can depend on the total so far.
        self.keeps_order = frame.instructions[at].options["fused"] and self._rounding in (
            "even",
            "signed",
        )
        # A total that is kept beside the anchor rounds each term by adding it.
        self._anchored = self._rounding == "shifted"

    def opened(self, start: Lanes) -> Lanes:
        return start + self._cast["anchor"] if self._anchored else start

    def closed(self, total: Lanes) -> Lanes:
        return total - self._cast["anchor"] if self._anchored else total

    def plus(self, total: Lanes, factors: Sequence[Lanes]) -> Lanes:
        cast, form = self._cast, "product" if factors[1:] else "single"
        if self._anchored:
            return total + cast.plus(form, factors, cast["direct_nudge"])
        if self._rounding == "none":
            return cast.plus(form, factors, total)
        if self.keeps_order:
            return cast.rounded("single", [cast.plus(form, factors, total)], "direct_")
        return total + cast.rounded(form, factors, "direct_")
