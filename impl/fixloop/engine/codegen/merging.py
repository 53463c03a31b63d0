"""Two roundings in a row are one, if the second sees nothing finer than the first's LSB."""

from collections.abc import Set

from fixloop.engine.codegen.routes import EXACT_STEPS, Analysis, Route, format_reach

_SHIFTING = (("down", "native"), ("down", "shifted"), ("direct", "shifted"))
_FARTHEST_LSBS = 2.0**20  # so that even binary32 holds the sum of the two nudges


def merge_roundings(analysis: Analysis, narrow: Set[int]) -> None:
    first_cast: dict[int, int | None] = {}  # for a value, the cast that a later one may merge with
    for at, it in enumerate(analysis.lowered.instructions):
        if it.op != "round" or it.options["divides"] or it.options["loose"]:
            continue
        route, form, source = analysis.routes[at], it.options["form"], it.operands[0]
        if _may_merge(route) and form != "root":
            for place, operand in enumerate(it.operands if form in ("single", "sum") else ()):
                if operand.negated or (first := first_cast.get(operand.at)) is None:
                    continue
                if (first in narrow) == (at in narrow) and _merges(analysis, first, at):
                    analysis.routes[at] = route._replace(merged=(place, first))
                    break
            else:
                first_cast[at] = at
        elif _changes_nothing(route) and form == "single" and not source.negated:
            first_cast[at] = first_cast.get(source.at)


def _may_merge(route: Route) -> bool:
    shifts = (route.path, route.rounding) in _SHIFTING
    return shifts and route.overflow == "none"


def _changes_nothing(route: Route) -> bool:
    return (route.path, route.rounding, route.overflow) == ("direct", "none", "none")


def _merges(analysis: Analysis, first: int, second: int) -> bool:
    path, value = analysis.routes[first].path, analysis.uncast[second]
    fine, format = analysis.format_of(first).lsb, analysis.format_of(second)
    if path != analysis.routes[second].path or fine > min(value.grid, format.lsb / 2):
        return False
    if path == "down":
        return format.lsb <= fine * _FARTHEST_LSBS
    reach = min(value.bound, format_reach(format)) + format.lsb
    return reach + analysis.ranges[first].bound + fine <= analysis.uncast[first].grid * EXACT_STEPS
