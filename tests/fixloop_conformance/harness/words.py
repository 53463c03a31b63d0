"""Fixed-point formats for tests to draw, as text."""

from itertools import product

from hypothesis import strategies as st

from fixloop_conformance.harness.choices import Choices
from fixloop_oracle.formats import OVERFLOWS, ROUNDINGS
from fixloop_oracle.precision import FOLLOWS

MODE_PAIRS = tuple(product(ROUNDINGS, OVERFLOWS))
WIDEST = 48
HAIR_BITS = 40
NETWORK_ROLES = ("input", "target", "rate")

# Integer bits that hold each role when data and weights are about 1 in size.
_ROOM = {
    "input": 4,
    "target": 4,
    "activation": 8,
    "weight": 5,
    "bias": 5,
    "accumulator": 9,
    "batch_accumulator": 14,
    "gradient": 10,
    "update": 7,
}
ROLES = (*_ROOM, "rate")
LAYER_ROLES = tuple(role for role in ROLES if role not in NETWORK_ROLES)


def word(width, integer, rounding="AP_RND", overflow="AP_SAT", signed=True) -> str:
    return f"ap_{'' if signed else 'u'}fixed<{width},{integer},{rounding},{overflow}>"


def words(widths=range(1, WIDEST + 1), overflows=OVERFLOWS):
    """Any format, with I from well below 0 to well above W."""
    return st.sampled_from(widths).flatmap(
        lambda width: st.builds(
            word,
            st.just(width),
            st.integers(-20, width + 20),
            st.sampled_from(ROUNDINGS),
            st.sampled_from(overflows),
            st.booleans(),
        )
    )


def with_room(role: str, fraction: int, modes: tuple[str, str]) -> str:
    return word(_ROOM[role] + fraction, _ROOM[role], *modes)


def roomy(choose: Choices, role: str) -> str:
    """Seldom overflows."""
    return with_room(role, choose.between(5, 16), choose.one_of(MODE_PAIRS))


def cramped(choose: Choices, role: str) -> str:
    """Saturates or wraps all the time."""
    integer = choose.between(0, 3) - 2 * (role == "update")
    return word(integer + choose.between(3, 7), integer, *choose.one_of(MODE_PAIRS))


def snug(choose: Choices, role: str) -> str:
    """Overflows now and then, where a shortcut for sums that cannot overflow would go wrong."""
    integer = choose.between(2, 4) + (role == "batch_accumulator")
    return word(integer + choose.between(2, 12), integer, *choose.one_of(MODE_PAIRS))


def brim(choose: Choices, role: str) -> str:
    """Goes with data at its limits. It has so few codes that results often land there too."""
    integer = choose.between(1, 3) + ("accumulator" in role)
    return word(integer + choose.between(1, 2), integer, *choose.one_of(MODE_PAIRS))


def long(choose: Choices, role: str) -> str:
    """Has products and sums that pass 53 bits."""
    width = choose.one_of([26, 27, 31, 32, 33, 40, 47, WIDEST, WIDEST, WIDEST])
    return word(width, choose.between(1, _ROOM[role]), *choose.one_of(MODE_PAIRS))


def hairline(choose: Choices, role: str) -> str:
    """Goes with data a few LSBs off a coarse grid. Their products miss a code or a tie by 2^−80."""
    fraction = HAIR_BITS - choose.one_of([0, 0, 0, 1])
    return word(WIDEST, WIDEST - fraction, *choose.one_of(MODE_PAIRS))


def odd(choose: Choices, role: str) -> str:
    """Unsigned, a bit or two wide, or with its binary point outside the word."""
    width = choose.one_of([1, 2, 3, 6, 10, 20, WIDEST])
    integer = choose.one_of([-3, -1, 0, 1, 2, width, width + 1, width + 2])
    return word(width, integer, *choose.one_of(MODE_PAIRS), signed=choose.sometimes(50))


def far(choose: Choices, role: str) -> str:
    """Has its binary point so far from the others' that a cast keeps only a sign or low bits."""
    width = choose.one_of([4, 20, 40, WIDEST, WIDEST])
    integer = choose.between(-1, 1) * choose.one_of([10, 25, 50]) + choose.between(-6, width)
    return word(width, integer, *choose.one_of(MODE_PAIRS), signed=not choose.sometimes(20))


def binary64(choose: Choices, role: str) -> str:
    return "float"


def binary32(choose: Choices, role: str) -> str:
    return "float32"


def rate_word(choose: Choices) -> str:
    """Holds 1, every learning rate that is drawn, and the default `alpha_min`."""
    integer, fraction = choose.between(2, 5), choose.one_of([7, 8, 10, 14, 30, 43])
    return word(
        integer + fraction, integer, *choose.one_of(MODE_PAIRS), signed=not choose.sometimes(30)
    )


# A regime lists the kinds of format that each role is drawn from.
REGIMES = {
    "roomy": [roomy],
    "snug": [snug, snug, roomy],
    "cramped": [cramped],
    "brim": [brim],
    "long": [long],
    "hairline": [hairline],
    "uneven": [long, roomy, snug, cramped],
    "odd": [odd, roomy, roomy, snug],
    "mixed": [binary64, binary64, binary32, roomy, snug, long],
    "float": [binary64],
    "far": [far, far, long],
    "extreme": [binary64, binary64, far, long],
}
FIXED = ("roomy", "snug", "cramped", "brim", "long", "hairline", "uneven", "odd")
EVERY = (*FIXED, "mixed", "float")
MOSTLY_CRAMPED = (*EVERY, *["cramped"] * 6)
# These go with data of other sizes than 1: up to this many powers of two either way.
DATA_EXPONENTS = {"far": 45, "extreme": 560}


def precision(choose: Choices, regime: str, layer_count: int) -> dict:
    """Every role spelt out, so that a subject needs no rule for missing ones.

    Shrinking drops a role back to what DATAPATH-1 gives a missing one, which need not be printed.
    """
    kinds = REGIMES[regime]
    drawn = {role: format_for(choose, kinds, role) for role in ROLES}
    kept = {role: format for role, format in drawn.items() if choose.keeps()}
    roles = {role: kept.get(role, kept.get(FOLLOWS.get(role), "float")) for role in ROLES}
    if not choose.sometimes(33):
        return roles
    layers = {str(layer): _overrides(choose, kinds) for layer in range(layer_count)}
    return roles | {"layers": layers}


def without_unused_overrides(precision: dict, layer_count: int) -> dict:
    overrides = precision.get("layers", {})
    used = {key: roles for key, roles in overrides.items() if roles and int(key) < layer_count}
    return {role: precision[role] for role in ROLES} | ({"layers": used} if used else {})


def format_for(choose: Choices, kinds: list, role: str) -> str:
    kind = choose.one_of(kinds)
    is_free = role != "rate" or kind in (binary64, binary32, hairline)
    return kind(choose, role) if is_free else rate_word(choose)


def _overrides(choose: Choices, kinds: list) -> dict[str, str]:
    roles = [choose.one_of(LAYER_ROLES) for _ in range(3)]
    drawn = {role: format_for(choose, kinds, role) for role in roles}
    return {role: format for role, format in drawn.items() if choose.keeps()}
