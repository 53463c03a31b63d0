"""C++ expressions for single elements, and the arithmetic of PROGRAM-3 and PROGRAM-4 on them."""

from typing import NamedTuple

from fixloop.formats.fixed import FLOAT, Format

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*"}
_RELATIONS = {"less": "<", "at_most": "<=", "equal": "=="}


class Term(NamedTuple):
    """Of the type double if it is floating, and else an ap_fixed."""

    text: str
    floating: bool = False
    compound: bool = False  # whether it needs brackets as an operand
    unrounded: str | None = None  # of a floating sum or product, as an Exact
    literal: str | None = None  # of a fixed constant, as a double

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.compound else self.text

    @property
    def real(self) -> "Term":
        return self if self.floating else Term(self.literal or f"real({self.text})", True)

    @property
    def finite(self) -> str:
        """Makes the step void if the value is not."""
        return f"checked({self.text}, valid)" if self.floating else self.text

    @property
    def exact(self) -> str:
        return f"exact({self.text}, valid)"


class Target(NamedTuple):
    """What a cast gives."""

    type: str
    format: Format

    def holding(self, text: str) -> Term:
        """A variable of this type."""
        narrow = self.format.is_float and self.format != FLOAT
        return Term(f"double({text})" if narrow else text, self.format.is_float)


def alike(first: Term, second: Term) -> tuple[Term, Term]:
    return (first.real, second.real) if first.floating or second.floating else (first, second)


def combine(op: str, first: Term, second: Term) -> Term:
    a, b = alike(first, second)
    text = f"{a.operand} {_SIGNS[op]} {b.operand}"
    if not a.floating:
        return Term(text, compound=True)
    if op == "multiply":
        both = f"{a.text}, {b.text}"
        return Term(f"times({both})", True, unrounded=f"exact_product({both}, valid)")
    addend = b.text if op == "add" else f"-{b.operand}"
    return Term(text, True, True, f"exact_sum({a.text}, {addend}, valid)")


def compare(relation: str, first: Term, second: Term) -> str:
    """A bool."""
    a, b = alike(first, second)
    if a.floating:
        return f"{a.operand} {_RELATIONS[relation]} {b.operand}"
    return f"is_{relation}({a.text}, {b.text})"


def cast(term: Term, to: Target) -> Term:
    if to.format == FLOAT:
        return term.real._replace(unrounded=None)
    if to.format.is_float:
        return Term(f"single({term.real.text})", True)
    value = (term.unrounded or term.exact) if term.floating else term.text
    return Term(f"cast<{to.type}>({value})")


def divide(dividend: Term, divisor: Term, to: Target) -> Term:
    if to.format.is_float:
        return cast(Term(f"over({dividend.real.text}, {divisor.real.text})", True), to)
    both = f"{dividend.text}, {divisor.text}"
    if dividend.floating or divisor.floating:
        both = f"{dividend.unrounded or dividend.exact}, {divisor.exact}"
    return Term(f"divide<{to.type}>({both}, valid)")


def square_root(term: Term, to: Target) -> Term:
    if to.format.is_float:
        return cast(Term(f"std::sqrt({term.real.text})", True), to)
    return Term(f"square_root<{to.type}>({term.exact if term.floating else term.text}, valid)")
