"""Guard bits: the margin between the narrowest design that passed and the one to build."""

from collections.abc import Mapping

from fixloop.sizing.design import SIDES, Design, End, Side
from fixloop.sizing.roles import Purpose

_SATURATING = ("AP_SAT", "AP_SAT_SYM")


def guarded(
    narrowest: Design, roles: Mapping[str, Purpose], floors: Mapping[End, int], bits: int
) -> Design:
    def guard(end: End) -> int:
        purpose = roles[end.role]
        if purpose.holds_no_data and end.side == "integer":  # no data can raise η, or α past 1
            return 0
        return max(bits - _has_margin(narrowest, end, purpose, floors), 0)

    return narrowest.at_least({end: narrowest.length(end) + guard(end) for end in narrowest.ends()})


def _has_margin(design: Design, end: End, purpose: Purpose, floors: Mapping[End, int]) -> bool:
    """Such an end goes without the first guard bit."""
    if purpose.holds_no_data and "rate" in purpose.jobs:  # its floor already keeps η
        return True
    if end.side == "fraction":  # the data asked for these bits, and not the goal
        return design.length(end) == end.floor(floors)
    # Saturation on the way to an update only clips a step, which the next steps make up for.
    return purpose.only_updates and design.slots[end.slot].overflow in _SATURATING


def guard_bits(narrowest: Design, design: Design) -> dict[str, dict[str, int]]:
    """For each role and side, the bits that `design` has to spare in every layer."""
    spare = {end: design.length(end) - narrowest.length(end) for end in design.ends()}

    def least(role: str, side: Side) -> int:
        return min((it for end, it in spare.items() if end[:2] == (role, side)), default=0)

    return {role: {side: least(role, side) for side in SIDES} for role in design.formats}
