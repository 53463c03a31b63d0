"""Whole numbers that depend on unknowns, written as SMT-LIB bit-vectors.

A term knows its least and greatest value, and has just the bits for them, so nothing overflows.
Whatever those ends decide is a plain int, and never reaches the solver.
"""

from typing import TypeAlias

Whole: TypeAlias = "int | Term"


class TooHard(Exception):
    """A value has no formula, or only one that is too large."""


class Formula:
    def __init__(self, most_terms: int, free_products: bool = False) -> None:
        self.lines: list[str] = []
        self.unknowns: list[Term] = []
        self.free_products = free_products
        """Whether a product of two terms is just another unknown, which allows more outcomes."""
        self.unshifted: dict[tuple[Whole, int], Term] = {}
        self._most_terms, self._terms = most_terms, dict[object, Term]()

    def unknown(self, key: object, low: int, high: int) -> Whole:
        """The same key gives the same unknown."""
        if low == high:
            return low
        if key not in self._terms:
            self.unknowns.append(term := self._new(key, low, high))
            self.lines.append(f"(declare-const {term.name} (_ BitVec {term.bits}))")
            least, most = (_text(it, term.bits) for it in (low, high))
            self.lines.append(
                f"(assert (and (bvsle {least} {term.name}) (bvsle {term.name} {most})))"
            )
        return self._terms[key]

    def define(self, text: str, low: int, high: int, zeros: int = 0) -> Whole:
        """`text` must have the bits of that range."""
        if low == high:
            return low
        if (key := (text, low, high)) not in self._terms:
            term = self._new(key, low, high, zeros)
            self.lines.append(f"(define-fun {term.name} () (_ BitVec {term.bits}) {text})")
        return self._terms[key]

    @property
    def is_full(self) -> bool:
        return len(self._terms) >= self._most_terms

    def asking(self, flag: "Term") -> str:
        return "\n".join([*self.lines, f"(assert {_is_set(flag)})"])

    def _new(self, key: object, low: int, high: int, zeros: int = 0) -> "Term":
        if self.is_full:
            raise TooHard
        self._terms[key] = Term(self, f"t{len(self._terms)}", low, high, zeros)
        return self._terms[key]


class Term:
    """Its operators are those of int. A comparison gives a *flag*, which is 0 or 1."""

    def __init__(self, formula: Formula, name: str, low: int, high: int, zeros: int) -> None:
        self.formula, self.name, self.low, self.high = formula, name, low, high
        self.bits = _bits(low, high)
        self.zeros = zeros  # so many of its lowest bits are known to be 0

    def __add__(self, other: Whole) -> Whole:
        low, high = ends(other)
        return self._modular("bvadd", other, self.low + low, self.high + high) if other else self

    __radd__ = __add__

    def __sub__(self, other: Whole) -> Whole:
        low, high = ends(other)
        return self._modular("bvsub", other, self.low - high, self.high - low) if other else self

    def __rsub__(self, other: int) -> Whole:
        return -self + other

    def __neg__(self) -> Whole:
        negated = f"(bvneg {_text(self, _bits(-self.high, -self.low))})"
        return self.formula.define(negated, -self.high, -self.low, self.zeros)

    def __invert__(self) -> Whole:
        return self.formula.define(f"(bvnot {self.name})", ~self.high, ~self.low)

    def __abs__(self) -> Whole:
        return within(choose(self < 0, -self, self), 0, max(-self.low, self.high))

    def __mul__(self, other: Whole) -> Whole:
        if isinstance(other, int) and other.bit_count() < 2:
            return other and (self if other > 0 else -self) << other.bit_length() - 1
        corners = [left * right for left in ends(self) for right in ends(other)]
        if isinstance(other, Term) and self.formula.free_products:
            return self.formula.unknown((self.name, other.name), min(corners), max(corners))
        return self._modular("bvmul", other, min(corners), max(corners))

    __rmul__ = __mul__

    def __lshift__(self, places: int) -> Whole:
        if not places:
            return self
        low, high = self.low << places, self.high << places
        text = _resized(
            f"(concat {self.name} (_ bv0 {places}))", self.bits + places, _bits(low, high)
        )
        shifted = self.formula.define(text, low, high, self.zeros + places)
        self.formula.unshifted[shifted, places] = self
        return shifted

    def __rshift__(self, places: int) -> Whole:
        if not places:
            return self
        if known := self.formula.unshifted.get((self, places)):
            return known
        low, high = self.low >> places, self.high >> places
        top = places + _bits(low, high) - 1
        text = f"((_ extract {top} {places}) {_text(self, top + 1)})"
        return self.formula.define(text, low, high, max(self.zeros - places, 0))

    def __lt__(self, other: Whole) -> Whole:
        return _less(self, other)

    def __gt__(self, other: Whole) -> Whole:
        return _less(other, self)

    def _modular(self, op: str, other: Whole, low: int, high: int) -> Whole:
        """The low bits of these results depend only on the low bits of their operands."""
        bits = _bits(low, high)
        return self.formula.define(f"({op} {_text(self, bits)} {_text(other, bits)})", low, high)


def ends(value: Whole) -> tuple[int, int]:
    return (value.low, value.high) if isinstance(value, Term) else (value, value)


def low_bits(value: Whole, count: int) -> Whole:
    """The value modulo 2^count."""
    if isinstance(value, int):
        return value % (1 << count)
    if count <= value.zeros:
        return 0
    return value.formula.define(f"(concat #b0 {_text(value, count)})", 0, (1 << count) - 1)


def quotient(dividend: Whole, divisor: Whole) -> tuple[Whole, Whole]:
    """Rounded down, with a flag for whether it is inexact. The divisor is positive."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor, dividend % divisor != 0
    formula, negative, (low, high) = _formula(dividend, divisor), dividend < 0, ends(dividend)
    most, (least, greatest) = max(~low, high), ends(divisor)
    bits = _bits(0, max(most, greatest))
    operands = f"{_text(choose(negative, ~dividend, dividend), bits)} {_text(divisor, bits)}"
    whole, rest = (
        formula.define(_resized(f"({op} {operands})", bits, _bits(0, top)), 0, top)
        for op, top in (("bvudiv", most // least), ("bvurem", greatest - 1))
    )
    return choose(negative, ~whole, whole), unequal(rest, choose(negative, divisor - 1, 0))


def unequal(left: Whole, right: Whole) -> Whole:
    (left_low, left_high), (right_low, right_high) = ends(left), ends(right)
    if left_high < right_low or right_high < left_low:
        return 1
    if (right, left_low, left_high) == (0, 0, 1):
        return left
    return 0 if left == right else _flag("distinct", left, right)


def choose(flag: Whole, yes: Whole, no: Whole) -> Whole:
    if isinstance(flag, int) or yes == no:
        return yes if flag else no
    if (yes, no, *ends(flag)) == (1, 0, 0, 1):
        return flag
    low, high = min(ends(yes)[0], ends(no)[0]), max(ends(yes)[1], ends(no)[1])
    bits = _bits(low, high)
    text = f"(ite {_is_set(flag)} {_text(yes, bits)} {_text(no, bits)})"
    return flag.formula.define(text, low, high)


def any_of(*flags: Whole) -> Whole:
    found: Whole = 0
    for flag in flags:
        found = choose(flag, 1, found)
    return found


def clamped(value: Whole, least: int, most: int) -> Whole:
    low, high = (min(max(it, least), most) for it in ends(value))
    return within(choose(value < least, least, choose(value > most, most, value)), low, high)


def within(value: Whole, low: int, high: int) -> Whole:
    """The same value, which the caller knows to lie between those ends."""
    if isinstance(value, int) or (low <= value.low and value.high <= high):
        return value
    low, high = max(low, value.low), min(high, value.high)
    return value.formula.define(_text(value, _bits(low, high)), low, high)


def _less(left: Whole, right: Whole) -> Whole:
    (left_low, left_high), (right_low, right_high) = ends(left), ends(right)
    if left_high < right_low:
        return 1
    return 0 if left_low >= right_high else _flag("bvslt", left, right)


def _flag(relation: str, left: Whole, right: Whole) -> Whole:
    bits = max(_bits(*ends(left)), _bits(*ends(right)))
    text = f"(ite ({relation} {_text(left, bits)} {_text(right, bits)}) #b01 #b00)"
    return _formula(left, right).define(text, 0, 1)


def _is_set(flag: Term) -> str:
    return f"(distinct {flag.name} (_ bv0 {flag.bits}))"


def _formula(*values: Whole) -> Formula:
    return next(it.formula for it in values if isinstance(it, Term))


def _bits(low: int, high: int) -> int:
    return max((it if it >= 0 else ~it).bit_length() for it in (low, high)) + 1


def _text(value: Whole, bits: int) -> str:
    if isinstance(value, int):
        return f"(_ bv{value % (1 << bits)} {bits})"
    return _resized(value.name, value.bits, bits)


def _resized(text: str, bits: int, wanted: int) -> str:
    if wanted > bits:
        return f"((_ sign_extend {wanted - bits}) {text})"
    return text if wanted == bits else f"((_ extract {wanted - 1} 0) {text})"
