"""Runs in which one sum or cast lands on a limit of its format, or one LSB to either side.

An implementation may skip a range check where it can prove that nothing overflows. A proof that is
slightly wrong shows only here.
"""

from fractions import Fraction
from typing import NamedTuple

from hypothesis import strategies as st

from fixloop_conformance.harness.calls import Call, call
from fixloop_conformance.harness.choices import Choices
from fixloop_conformance.harness.words import MODE_PAIRS, ROLES, WIDEST, word
from fixloop_oracle.formats import cast, parse_format, round_ratio

_ROOMY = word(WIDEST, 24)
_TERM_SIZES = ("smaller", "exact", "larger", "smaller")
_WIDEST_IN_ROOMY = 12  # with longer words, the roles around the edge are `float`


class Site(NamedTuple):
    """A place in the step where something is cast."""

    role: str
    counter: str
    tensor: str  # the first one that shows the result
    is_a_sum: bool = False


SITES = {
    "forward sum": Site("accumulator", "accumulator", "accumulator", is_a_sum=True),
    "backward sum": Site("accumulator", "accumulator", "delta", is_a_sum=True),
    "batch sum": Site("batch_accumulator", "batch_accumulator", "weight_gradient", is_a_sum=True),
    "input": Site("input", "input", "input"),
    "target": Site("target", "target", "target"),
    "activation": Site("activation", "activation", "activation"),
    "delta": Site("gradient", "delta", "delta"),
    "gradient": Site("gradient", "gradient", "weight_gradient"),
    "update": Site("update", "update", "raw_weight_update"),
    "weight": Site("weight", "weight", "weight"),
    "bias": Site("bias", "bias", "bias"),
}


@st.composite
def edge_calls(draw, site: str):
    choose = Choices(draw)
    width = choose.one_of([4, 2, 3, 6, 8, 12, 24, 40])
    integer = width - choose.one_of([0, 1, width - 1, width + 2, -2])
    format = word(width, integer, *choose.one_of(MODE_PAIRS), signed=not choose.sometimes(20))
    least, greatest = parse_format(format).codes
    beyond = choose.one_of([1, 0, -1, 1])
    code = choose.one_of([greatest + beyond, least - beyond])
    count = choose.one_of([2, 1, 3, 4, 8, 9, 16]) if SITES[site].is_a_sum else 1
    terms = terms_adding_to(code, count, format, choose.one_of(_TERM_SIZES))
    others = choose.one_of(["float", _ROOMY, _ROOMY]) if width <= _WIDEST_IN_ROOMY else "float"
    case = edge_call(site, format, terms, choose.one_of([1, -1]), others)
    return with_tight_operands(case, SITES[site].role) if choose.sometimes(50) else case


def terms_adding_to(code: int, count: int, format: str, size: str) -> list[float]:
    """Nearly equal terms whose casts add up to `code`, as small or as large as rounding allows."""
    fixed = parse_format(format)

    def term(part: int) -> float:
        near = range(8 * part - 7, 8 * part + 8)
        eighths = [it for it in near if round_ratio(it, 8, fixed.rounding) == part]
        ends = {"smaller": min(eighths, key=abs), "larger": max(eighths, key=abs)}
        return float((ends | {"exact": 8 * part})[size] * fixed.lsb / 8)

    return [term((code + index) // count) for index in range(count)]


def edge_call(site: str, format: str, terms: list[float], sign=1, others="float") -> Call:
    """One step in which `site` sums `terms`, or casts the only one. `sign` flips both factors."""
    x, y, layers, theta = _network(site, format, terms, sign)
    roles = dict.fromkeys(ROLES, others) | {SITES[site].role: format}
    case = call(x, y, layers=layers, theta=theta, precision=roles)
    return case.but(learning_rate=1.0, bias=site == "bias")


def _network(site: str, format: str, terms: list[float], sign: int):
    """x, y, layers and θ. With a rate of 1 and `half_sse`, δ is the output less y."""
    factors, count, value = [sign * term for term in terms], len(terms), terms[0]
    lsb, start = float(parse_format(format).lsb), float(cast(value, format))
    match site:
        case "forward sum" | "activation":
            return [factors], [[0]], [count, 1], [sign] * count
        case "backward sum":
            targets = [float(cast(factor, format)) - sign for factor in factors]
            return [[1]], [targets], [1, 1, count], [1, *factors]
        case "batch sum":
            return [[factor] for factor in factors], [[-sign]] * count, [1, 1], [0]
        case "input":
            return [[value]], [[0]], [1, 1], [0]
        case "target" | "update":
            return [[1]], [[value]], [1, 1], [0]
        case "delta":
            return [[0]], [[-value]], [1, 1], [0]
        case "gradient":
            return [[value / lsb]], [[-lsb]], [1, 1], [0]
        case "weight":
            return [[1]], [[value]], [1, 1], [start]
        case "bias":
            return [[0]], [[value]], [1, 1], [0, start]
    raise ValueError(f"no site is called {site!r}")


def with_tight_operands(case: Call, edge_role: str) -> Call:
    """With x and θ in the least formats that hold them, for proofs that go by formats alone."""
    operands = {"input": case["x"], "weight": case["theta"]}
    tight = {role: _least_word(v.ravel()) for role, v in operands.items() if role != edge_role}
    return case.but(precision=case["precision"] | tight)


def _least_word(values) -> str:
    scale = max(Fraction(value).denominator for value in values)
    codes = [int(value * scale) for value in values]
    width = 1 + max((code if code >= 0 else ~code).bit_length() for code in codes)
    return word(width, width - (scale.bit_length() - 1))
