"""Two roundings in a row are one, if the second sees nothing finer than the first's LSB."""

from collections.abc import Iterator, Mapping, Set

from fixloop.engine.codegen.instructions import Instruction
from fixloop.engine.codegen.routes import EXACT_STEPS, Analysis, Merge, Route, format_reach

_SHIFTING = (("down", "native"), ("down", "shifted"), ("direct", "shifted"))
_FARTHEST_LSBS = 2.0**20  # so that even binary32 holds the sum of the two nudges
_GATHERED_LSBS = {True: 2.0**23, False: 2.0**52}  # that binary32 and binary64 hold with a half


def merge_roundings(analysis: Analysis, narrow: Set[int]) -> None:
    offers: dict[int, Merge] = {}  # for a value, what a later cast of it may merge with
    for at, it in enumerate(analysis.lowered.instructions):
        if it.op != "round" or it.options["divides"] or it.options["loose"]:
            continue
        route = analysis.routes[at]
        alike = (one for one in _offered(at, it, offers) if (one.first in narrow) == (at in narrow))
        if (route.path, route.rounding) in _SHIFTING and it.options["form"] != "root":
            found = (_merged(analysis, one, at, at in narrow) for one in alike)
            if merged := next(filter(None, found), None):
                analysis.routes[at] = route._replace(merged=merged)
            elif route.overflow == "none":
                offers[at] = Merge(at)
        elif _changes_nothing(route) and (offer := next(alike, None)):
            offers[at] = offer


def _offered(at: int, it: Instruction, offers: Mapping[int, Merge]) -> Iterator[Merge]:
    """Each way to write what a cast takes as an earlier cast's result plus other values."""
    for place, operand in enumerate(it.operands if it.options["form"] in ("single", "sum") else ()):
        if not operand.negated and (offer := offers.get(operand.at)):
            others = tuple((at, other) for other in range(len(it.operands)) if other != place)
            yield offer._replace(addends=offer.addends + others)


def _changes_nothing(route: Route) -> bool:
    return (route.path, route.rounding, route.overflow) == ("direct", "none", "none")


def _merged(analysis: Analysis, offer: Merge, second: int, narrow: bool) -> Merge | None:
    first, value = offer.first, analysis.uncast[second]
    path, fine = analysis.routes[first].path, analysis.format_of(first).lsb
    format, instructions = analysis.format_of(second), analysis.lowered.instructions
    added = [analysis.range_of(instructions[at].operands[place]) for at, place in offer.addends]
    if path != analysis.routes[second].path or fine > min(value.grid, format.lsb / 2):
        return None
    sizes = sum(it.bound for it in added) + format.lsb
    if path == "down":
        gathers = sizes <= fine * _GATHERED_LSBS[narrow]
        return offer._replace(gathers=gathers) if format.lsb <= fine * _FARTHEST_LSBS else None
    exact = analysis.uncast[first].grid * EXACT_STEPS
    wraps = analysis.routes[second].overflow == "wrap"
    reach = value.bound if wraps else min(value.bound, format_reach(format))
    if reach + format.lsb + analysis.ranges[first].bound + fine > exact or added[1:]:
        return None
    return offer._replace(gathers=True)
