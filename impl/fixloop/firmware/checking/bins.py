"""Every bin of a design, and the proof for each one that no case can hit (CHECK-1, CHECK-3)."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fixloop.firmware.checking import corners
from fixloop.firmware.checking.bounds import Analysis, Bounds, difference, leading_one
from fixloop.firmware.checking.corners import Corner
from fixloop.firmware.checking.model import Model
from fixloop.formats.fixed import Format
from fixloop.program.primitives import CASTING, Node

CHOOSING = ("compare", "select", "lookup", "shift", "leading_one")
_LEAST = math.ulp(0.0)
_NO_FRACTION = "no value has such bits below the LSB"
_OUT_OF_RANGE = "the formats allow no such value"
_UNTRACED = "no traced tensor depends on it"


class Bin(NamedTuple):
    node: int
    part: str
    """Which casts of a sum: "start", "product", "sum", or "partial" for all sums but the last.

    It is empty for all the node's casts, and for a node that chooses.
    """
    corner: Corner
    proof: str | None  # why no case can hit it


def bins_of(model: Model) -> list[Bin]:
    analysis, found = Analysis(model), list[Bin]()
    for at, node in enumerate(model.program.nodes):
        if node.op not in CASTING:
            found += _of_choice(at, node, model, analysis)
        elif not (format := model.format_of(at)).is_float:
            found += _of_casts(at, format, analysis)
    reaching = model.casts_to_trace
    return [it if it.node in reaching else it._replace(proof=_UNTRACED) for it in found]


def _of_casts(at: int, format: Format, analysis: Analysis) -> Iterator[Bin]:
    names = ("start", "product", "sum", "partial", "")
    given = {part: analysis.before_cast[at, part] for part in names}
    if all(it.low == it.high == 0 for it in given["start"]):
        given["start"] = []
    lsb = Fraction(format.lsb)
    above = max(min(it.high / lsb, format.codes[1]) for it in given[""])
    below = min(max(it.low / lsb, format.codes[0]) for it in given[""])
    bits = max(int(above), 0).bit_length(), max(~int(below), 0).bit_length()
    wanted = [(part, corners.of_any_cast(format)) for part in (names[:3] if given["sum"] else [""])]
    wanted += [
        ("product", corners.past_the_range(format)),
        ("partial", corners.of_partial_sums(format)),
        ("", corners.of_the_word(format, *bits)),
    ]
    for part, its_corners in wanted:
        for corner in its_corners if given[part] else ():
            proofs = [_cast_proof(corner, it, lsb) for it in given[part]]
            yield Bin(at, part, corner, proofs[0] if all(proofs) else None)


def _cast_proof(corner: Corner, given: Bounds, lsb: Fraction) -> str | None:
    if corner.low > corner.high:
        return "this rounding mode never carries that way"
    low, high = max(corner.low, _cell(given.low / lsb)), min(corner.high, _cell(given.high / lsb))
    if low > high:
        return _OUT_OF_RANGE
    if high - low == math.inf:
        return None
    # Remainders repeat every two LSBs, so the first eight cells stand for all.
    first = np.array([float(low) + it / 4 for it in range(8) if low + Fraction(it, 4) <= high])
    grid = float(min(given.grid / lsb, Fraction(2))) or 0.25
    possible = (first % grid == 0) | (given.recurring & (first % 0.5 != 0))
    return None if (possible & corner.holds(first)).any() else _NO_FRACTION


def _cell(lsbs: Any) -> Any:
    return (
        lsbs if abs(lsbs) == math.inf else Fraction(math.floor(2 * lsbs) + math.ceil(2 * lsbs), 4)
    )


def _of_choice(at: int, node: Node, model: Model, analysis: Analysis) -> Iterator[Bin]:
    operands = [analysis.of_node[it] for it in node.operands]
    match node.op:
        case "compare":
            given = difference(*operands)
            found = _of_comparison(given)
        case "select":
            given, found = Bounds(), _of_selection()
        case "lookup":
            given, lsb = (
                _floored(operands[1]),
                float(min(operands[0].grid, Fraction(1))) or 2.0**-20,
            )
            entries = model.program.nodes[node.operands[0]].shape[1]
            found = _of_table(entries, lsb, max(lsb, _coarsest_lsb_after(at, model)))
        case "shift":
            given, found = _floored(operands[1]), _of_shift(node)
        case "leading_one":
            given, found = Bounds(), _of_leading_one(operands)
        case _:
            return
    for corner in found:
        apart = corner.low > given.high or corner.high < given.low
        apart |= bool(
            given.grid and corner.low == corner.high and Fraction(corner.low) % given.grid
        )
        yield Bin(at, "", corner, _OUT_OF_RANGE if apart else None)


def _floored(given: Bounds) -> Bounds:
    if not given.is_finite:
        return Bounds()
    return Bounds(math.floor(given.low), math.floor(given.high), max(given.grid, Fraction(1)))


def _of_comparison(difference: Bounds) -> Iterator[Corner]:
    fault = "takes the other branch"
    yield Corner("the left side is less", -math.inf, -_LEAST, fault)
    yield Corner("the sides are equal", 0, 0, fault)
    yield Corner("the left side is greater", _LEAST, math.inf, fault)
    if _LEAST < difference.grid < 2**200:  # neither unknown nor that of zero
        lsb = float(difference.grid)
        yield Corner("the left side is one LSB less", -lsb, -lsb, fault)
        yield Corner("the left side is one LSB greater", lsb, lsb, fault)


def _of_selection() -> Iterator[Corner]:
    yield Corner("the condition holds", 1, 1, "takes the other branch")
    yield Corner("the condition fails", 0, 0, "takes the other branch")


def _coarsest_lsb_after(at: int, model: Model) -> float:
    """Of the casts on the shortest ways to the trace, which round most smaller errors away."""
    distances, way, lsbs = model.casts_to_trace, {at}, [0.0]
    for later, node in enumerate(model.program.nodes):
        casts = node.op in CASTING
        sources = way.intersection(node.operands) if later in distances else ()
        if any(distances[it] == distances[later] + casts for it in sources):
            way.add(later)
            lsbs.append(model.format_of(later).lsb if casts else 0)
    return max(lsbs)


def _of_table(entries: int, lsb: float, error: float) -> Iterator[Corner]:
    def wrong(name: str, low: float, high: float, by: float) -> Corner:
        fault = "is one LSB off" if by == lsb else f"is {by / lsb:,.0f} LSBs off"
        return Corner(name, low, high, fault, error=by)

    yield wrong("an index below the table", -math.inf, -1, error)
    yield from (wrong(f"entry {it}", it, it, error) for it in range(entries))
    yield wrong("an index above the table", entries, math.inf, error)
    if error > lsb:
        yield wrong("every entry", -math.inf, math.inf, lsb)


def _of_shift(node: Node) -> Iterator[Corner]:
    least, most, fault = node.options["least"], node.options["most"], "goes one place too far left"
    yield Corner("an amount below the least", -math.inf, least - 1, fault)
    yield Corner("the least amount", least, least, fault)
    yield Corner("the greatest amount", most, most, fault)
    yield Corner("an amount above the greatest", most + 1, math.inf, fault)


def _of_leading_one(operands: Sequence[Bounds]) -> Iterator[Corner]:
    (given,), fault = operands, "is one place too low"
    yield Corner("exact zero", 0, 0, fault)
    if not given.is_finite or not given.grid:
        yield Corner("any other value", _LEAST, math.inf, fault)
        return
    for place in range(leading_one(given.grid), leading_one(max(-given.low, given.high)) + 1):
        ends = 2.0**place, math.nextafter(2.0 ** (place + 1), 0)
        yield Corner(f"a leading one worth 2^{place}", *ends, fault)
