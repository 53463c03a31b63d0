"""Code for a cast into fixed point (clauses FORMAT-2, FORMAT-3 and PROGRAM-4).

Adding the anchor and taking it away again rounds to the nearest LSB. A nudge before that turns it
into any other mode. If the processor rounds down, half an LSB is the only nudge, and the value need
not be exact. Otherwise, where binary64 cannot hold the exact value, a *stand-in* takes its place: a
number on or between the same multiples of half an LSB, which therefore casts alike.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fixloop.engine.codegen.frame import Frame, Spot
from fixloop.engine.codegen.instructions import Instruction
from fixloop.engine.codegen.llvm_text import Lanes
from fixloop.engine.codegen.routes import Route, is_unbounded

_FAR_HALVES = 2.0**50  # beyond every word of the engine, and the last that a stand-in is exact for
INTEGERS = {"double": ("i64", -(1 << 63)), "float": ("i32", -(1 << 31))}  # with the sign bit


class StandIn(NamedTuple):
    value: Lanes
    far: Lanes | None = None  # where it was brought nearer by whole spans
    original: Lanes | None = None


class Unrounded(NamedTuple):
    """What a cast started from."""

    form: str
    operands: Sequence[Lanes]


def two_sum(left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    """Knuth's rounded sum and its exact error."""
    high = left + right
    right_part = high - left
    return high, (left - (high - right_part)) + (right - right_part)


def two_product(left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    high = left * right
    return high, left.code.intrinsic("fma", left, right, -high)


def _are_ordinary(constant: Instruction) -> bool:
    return all(1e-9 < abs(value) < 1e9 for value in constant.options["values"])


class Cast:
    """The casts of one instruction at one spot."""

    def __init__(self, frame: Frame, at: int, spot: Spot) -> None:
        self._frame, self._code, self._at, self._spot = frame, frame.code, at, spot
        self._route: Route = frame.routes[at]
        self._it = frame.instructions[at]
        self._loose = self._it.options["loose"]

    def __getitem__(self, name: str) -> Lanes:
        return self._frame.number(self._at, name)

    def of(self, form: str, operands: Sequence[Lanes], divisor: Lanes | None = None) -> Lanes:
        if self.wraps_as_it_rounds and not is_unbounded(self._it):
            return self.wrapped(self.anchored(form, operands)) - self["anchored_zero"]
        return self.fit(*self.on_grid(form, operands, divisor))

    @property
    def wraps_as_it_rounds(self) -> bool:
        return self._route.overflow == "wrap" and self._route.rounds_by_adding

    def anchored(self, form: str, operands: Sequence[Lanes]) -> Lanes:
        """The rounded value beside `anchored_zero`, for a route that rounds by adding."""
        if self._route.rounding == "shifted":
            return self.plus(form, operands, self["nudge"]) + self["anchored_zero"]
        return self.plus(form, operands, self["anchored_zero"])

    def wrapped(self, anchored: Lanes) -> Lanes:
        """Bring such a value into range, and count where it was not."""
        result = self._low_bits(anchored)
        self._frame.count(self._at, self._spot, result.differs(anchored))
        return result

    def on_grid(
        self, form: str, operands: Sequence[Lanes], divisor: Lanes | None = None
    ) -> tuple[Lanes, Lanes | None]:
        """The rounded value, and any lanes that were brought nearer by whole spans."""
        if self._route.path == "stand_in":
            value, far, original = self._stand_in(form, operands, divisor)
            sign = None if far is None else self._code.select(far, original, value)
            return self.rounded("single", [value], sign=sign), far
        if self._route.inverts:
            form, operands = "product", [self.plus(form, operands, None), self["reciprocal"]]
        elif is_unbounded(self._it):
            form, operands = "single", [self._rounded_down(form, operands, divisor)]
        return self.rounded(form, operands), None

    def _rounded_down(self, form: str, operands: Sequence[Lanes], divisor: Lanes | None) -> Lanes:
        """A float, a quotient or a root, which NumPy must judge if it is too large or undefined."""
        sources = [self._frame.instructions[operand.at] for operand in self._it.operands]
        if form == "root":
            value = self._code.intrinsic("sqrt", operands[0])
        else:
            value = self.plus(form, operands, None)
        safe = form == "single" and sources[0].op == "rows"  # data are checked beforehand
        if divisor is not None:
            value, last = value / divisor, sources[-1]
            safe = not self._loose and last.op == "constant" and _are_ordinary(last)
            if last.floating:
                self._frame.require_finite(self._spot, divisor)
        if not safe or self._route.overflow in ("wrap", "any"):
            self._doubt(~(abs(value) < self["far"]))
        return value

    def after(self, first: Unrounded, addends: Sequence[Lanes]) -> Lanes:
        """This cast of an earlier one's result plus `addends`, with no need of that result.

        The earlier value, nudged, is less than half its LSB from its result. That is too little
        to carry it past any tie of this cast.
        """
        assert self._route.merged
        before, later = (addends, ()) if self._route.merged.gathers else ((), addends)
        nudged = self.plus(first.form, first.operands, sum(before, self["both_nudges"]))
        value = sum(later, nudged)
        if self.wraps_as_it_rounds:
            return self.wrapped(value + self["anchored_zero"]) - self["anchored_zero"]
        return self.fit(value + self["anchor"] - self["anchor"])

    def rounded(
        self, form: str, operands: Sequence[Lanes], prefix: str = "", sign: Lanes | None = None
    ) -> Lanes:
        """Round a value that binary64 holds. `prefix` chooses the nudges."""
        rounding, anchor = self._route.rounding, self["anchor"]
        if rounding == "none":
            return self.plus(form, operands, None)
        if rounding == "native":
            return self.plus(form, operands, anchor) - anchor
        if rounding == "shifted":
            return self.plus(form, operands, self[f"{prefix}nudge"]) + anchor - anchor
        value = self.plus(form, operands, None)
        integer, top_bit = INTEGERS[value.kind]
        sign_bit = (value if sign is None else sign).to("bitcast", integer) & top_bit
        flipped = sign_bit ^ self[f"{prefix}sign_nudge"].to("bitcast", integer)
        signed = flipped.to("bitcast", value.kind)
        return value + (signed + self[f"{prefix}nudge"]) + anchor - anchor

    def plus(self, form: str, operands: Sequence[Lanes], addend: Lanes | None) -> Lanes:
        fused = self._code.intrinsic
        if form == "product" and any(ones := [it.is_literal(1) for it in operands]):
            return self.plus("single", [self._code.alike(*operands)[ones[0]]], addend)
        if form == "product":
            return operands[0] * operands[1] if addend is None else fused("fma", *operands, addend)
        value = (
            fused("fma", *operands) if form == "product_plus" else sum(operands[1:], operands[0])
        )
        return value if addend is None else value + addend

    def fit(self, value: Lanes, far: Lanes | None = None) -> Lanes:
        """Bring a rounded value into range, and count where it was not."""
        code, overflow = self._code, self._route.overflow
        if overflow == "none":
            return value
        if overflow == "saturate":
            result = code.smaller(code.larger(value, self["lowest"]), self["highest"])
            overflowed = result.differs(value)
        else:
            result = self._low_bits(value + self["anchored_zero"]) - self["anchored_zero"]
            overflowed = result.differs(value)
        if overflow == "any":
            below, above = value < self["lowest"], value > self["highest"]
            saturated = code.select(below, self["below"], code.select(above, self["above"], value))
            result, overflowed = code.select(self["wraps"] > 0, result, saturated), below | above
        self._frame.count(self._at, self._spot, overflowed if far is None else overflowed | far)
        return result

    def _low_bits(self, anchored: Lanes) -> Lanes:
        """Beside an anchor, a float's low bits are its distance from the lowest value, in LSBs."""
        parts = anchored, self["anchored_highest"], self["anchored_lowest"]
        bits, ones, zeros = (it.to("bitcast", INTEGERS[anchored.kind][0]) for it in parts)
        return (bits & ones | zeros).to("bitcast", anchored.kind)

    def _stand_in(self, form: str, operands: Sequence[Lanes], divisor: Lanes | None) -> StandIn:
        if form == "root":
            return StandIn(self._root(operands[0]))
        if form == "product_plus":
            return self._three_terms(*operands)
        high, low = operands[0], None
        if form != "single":
            high, low = two_sum(*operands) if form == "sum" else two_product(*operands)
        if self._loose:
            self._frame.require_finite(self._spot, high)
        if self._loose and form == "product":  # one that underflows has lost its sign
            self._doubt(high.equals(0) & operands[0].differs(0) & operands[1].differs(0))
        return self._pair(high, low) if divisor is None else self._quotient(high, low, divisor)

    def _three_terms(self, left: Lanes, right: Lanes, addend: Lanes) -> StandIn:
        """The part of the addend that lies on half-LSBs can be added to a stand-in of the rest."""
        high, low = two_product(left, right)
        if self._it.op == "round":  # a sum's own total has no other part
            halves = self._code.intrinsic("rint", addend * self["per_half_lsb"])
            rest, addend = addend - halves * self["half_lsb"], halves * self["half_lsb"]
            self._doubt((abs(halves) > _FAR_HALVES / 2) | (rest.differs(0) & low.differs(0)))
            high, error = two_sum(high, rest)
            low = low + error
        value, far, original = self._pair(high, low)
        return StandIn(value + addend, far, original)

    def _pair(self, high: Lanes, low: Lanes | None) -> StandIn:
        code, far, original = self._code, self._wrapping_far(high * self["per_half_lsb"]), high
        if far is not None:
            high, low = self._nearer(high, code.spread(0, high.count) if low is None else low, far)
        halves = code.intrinsic("rint", high * self["per_half_lsb"])
        excess = code.intrinsic("fma", -halves, self["half_lsb"], high)
        return StandIn(self._beside(halves, excess if low is None else excess + low), far, original)

    def _nearer(self, high: Lanes, low: Lanes, far: Lanes) -> tuple[Lanes, Lanes]:
        """The far lanes less whole spans. Few runs ever have one, so this hides behind a branch."""
        code, parts = self._code, [self._code.variable(high), self._code.variable(low)]
        with code.when(code.mask_bits(far).differs(0)):
            near = two_sum(self._within_span(high), self._within_span(low))
            for part, own in zip(parts, near, strict=True):
                part.value = code.select(far, own, part.value)
            self._doubt(far & ~(abs(near[0]) < float("inf")))
        return parts[0].value, parts[1].value

    def _within_span(self, value: Lanes) -> Lanes:
        spans = self._code.intrinsic("rint", value * self["per_span"])
        return self._code.intrinsic("fma", -spans, self["span"], value)

    def _quotient(self, high: Lanes, low: Lanes | None, divisor: Lanes) -> StandIn:
        code = self._code
        self._doubt(~((abs(divisor) > 1e-100) & (abs(divisor) < 1e100)))
        unit = divisor * self["half_lsb"]
        halves = self._near(code.intrinsic("rint", high / unit))
        excess = code.intrinsic("fma", -halves, unit, high)
        excess = excess if low is None else excess + low
        return StandIn(self._beside(halves, code.select(divisor < 0, -excess, excess)))

    def _root(self, square: Lanes) -> Lanes:
        code = self._code
        root = code.intrinsic("sqrt", square)
        self._frame.require_finite(self._spot, root)
        halves = self._near(code.intrinsic("rint", root * self["per_half_lsb"]))
        nearest = halves * self["half_lsb"]
        return self._beside(halves, code.intrinsic("fma", -nearest, nearest, square))

    def _near(self, halves: Lanes) -> Lanes:
        if (far := self._wrapping_far(halves)) is not None:
            self._doubt(far)
        return halves

    def _wrapping_far(self, halves: Lanes) -> Lanes | None:
        if self._route.overflow not in ("wrap", "any"):
            return None
        return (abs(halves) >= _FAR_HALVES) & (self["wraps"] > 0)

    def _beside(self, halves: Lanes, excess: Lanes) -> Lanes:
        """That many half-LSBs, moved by a quarter of an LSB toward the exact value."""
        side = self._code.select(excess > 0, 0.5, self._code.select(excess < 0, -0.5, 0))
        return (halves + side) * self["half_lsb"]

    def _doubt(self, condition: Lanes) -> None:
        self._frame.doubt(self._spot, condition)
