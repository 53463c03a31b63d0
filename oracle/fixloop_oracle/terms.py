"""Expressions whose operands may be fixed or floating: PROGRAM-3, PROGRAM-4 and PROGRAM-10.

With fixed operands they are exact, so a formula reads as its clause writes it.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

from fixloop_oracle.arithmetic import BINARY64, REAL, NonFinite, Scalar, exact
from fixloop_oracle.formats import UNCAST, Fixed, Format, Quantizer, root_stand_in


@dataclass(frozen=True)
class Term:
    unrounded: Fraction
    floating: bool = False

    @property
    def value(self) -> Fraction:
        """Raises NonFinite beyond the range of binary64."""
        return exact(BINARY64.number(self.unrounded)) if self.floating else self.unrounded

    def beside(self, other: "Term") -> "Term":
        """This value as an operand: taken through R if either of the two is floating."""
        floating = self.floating or other.floating
        return Term(Term(self.unrounded, floating).value, floating)

    def __add__(self, other: "Term") -> "Term":
        a, b = self.beside(other), other.beside(self)
        return Term(a.unrounded + b.unrounded, a.floating)

    def __mul__(self, other: "Term") -> "Term":
        a, b = self.beside(other), other.beside(self)
        return Term(a.unrounded * b.unrounded, a.floating)

    def __neg__(self) -> "Term":
        return Term(-self.unrounded, self.floating)

    def __sub__(self, other: "Term") -> "Term":
        return self + -other

    def __abs__(self) -> "Term":
        return Term(abs(self.unrounded), self.floating)

    def __lt__(self, other: "Term") -> bool:
        return self.beside(other).unrounded < other.beside(self).unrounded


def fixed(value: int | Fraction) -> Term:
    return Term(Fraction(value))


def of(word: Quantizer, value: Fraction) -> Term:
    """A value of that format. A run in reals rounds nothing to binary64."""
    return Term(value, not isinstance(word.format, Fixed) and word.format is not UNCAST)


def cast(word: Quantizer, term: Term) -> Term:
    return of(word, word(term.unrounded))


def setting(word: Quantizer, value: Scalar) -> Term:
    """The cast of a setting or of a table's entry, which is not counted."""
    return cast(Quantizer(word.format), fixed(exact(value)))


def lsb(format: Format) -> Fraction:
    return format.lsb if isinstance(format, Fixed) else Fraction(0)


def select(condition: bool, first: Term, second: Term) -> Term:
    return first.beside(second) if condition else second.beside(first)


def larger(a: Term, b: Term) -> Term:
    return select(a < b, b, a)


def divide(word: Quantizer, above: Term, below: Term) -> Term:
    if below.value == 0:
        raise NonFinite("a division by zero")
    result = of(word, Fraction(0))
    if result.floating:
        above, below = above.beside(result), below.beside(result)
    return cast(word, fixed(above.unrounded / below.value))


def square_root(word: Quantizer, square: Term) -> Term:
    if isinstance(word.format, Fixed):
        return cast(word, fixed(root_stand_in(square.value, word.format.lsb)))
    if word.format is UNCAST:
        return fixed(exact(REAL.root(square.value)))
    return cast(word, fixed(exact(math.sqrt(BINARY64.number(square.value)))))
