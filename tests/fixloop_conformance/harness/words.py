"""Fixed-point formats for tests to draw, as text."""

from itertools import product
from random import Random

from hypothesis import strategies as st

from fixloop_oracle.formats import OVERFLOWS
from fixloop_oracle.formats import ROUNDINGS as ALL_ROUNDINGS

ROUNDINGS = tuple(mode for mode in ALL_ROUNDINGS if mode != "AP_RND_CONV_ODD")  # AMD's own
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


def roomy(rng: Random, role: str, fraction: int | None = None) -> str:
    """Seldom overflows."""
    fraction = rng.randint(5, 16) if fraction is None else fraction
    return word(_ROOM[role] + fraction, _ROOM[role], *rng.choice(MODE_PAIRS))


def cramped(rng: Random, role: str) -> str:
    """Saturates or wraps all the time."""
    integer = rng.randint(0, 3) - 2 * (role == "update")
    return word(integer + rng.randint(3, 7), integer, *rng.choice(MODE_PAIRS))


def snug(rng: Random, role: str) -> str:
    """Overflows now and then, where a shortcut for sums that cannot overflow would go wrong."""
    integer = rng.randint(2, 4) + (role == "batch_accumulator")
    return word(integer + rng.randint(2, 12), integer, *rng.choice(MODE_PAIRS))


def long(rng: Random, role: str) -> str:
    """Has products and sums that pass 53 bits."""
    width = rng.choice([26, 27, 31, 32, 33, 40, 47, WIDEST, WIDEST, WIDEST])
    return word(width, rng.randint(1, _ROOM[role]), *rng.choice(MODE_PAIRS))


def hairline(rng: Random, role: str) -> str:
    """Goes with data a few LSBs off a coarse grid. Their products miss a code or a tie by 2^−80."""
    fraction = HAIR_BITS - rng.choice([0, 0, 0, 1])
    return word(WIDEST, WIDEST - fraction, *rng.choice(MODE_PAIRS))


def odd(rng: Random, role: str) -> str:
    """Unsigned, a bit or two wide, or with its binary point outside the word."""
    width = rng.choice([1, 2, 3, 6, 10, 20, WIDEST])
    integer = rng.choice([-3, -1, 0, 1, 2, width, width + 1, width + 2])
    return word(width, integer, *rng.choice(MODE_PAIRS), signed=rng.random() < 0.5)


def far(rng: Random, role: str) -> str:
    """Has its binary point so far from the others' that a cast keeps only a sign or low bits."""
    width = rng.choice([4, 20, 40, WIDEST, WIDEST])
    integer = rng.randint(-1, 1) * rng.choice([10, 25, 50]) + rng.randint(-6, width)
    return word(width, integer, *rng.choice(MODE_PAIRS), signed=rng.random() < 0.8)


def binary64(rng: Random, role: str) -> str:
    return "float"


def rate_word(rng: Random) -> str:
    """Holds 1, every learning rate that is drawn, and the default `alpha_min`."""
    integer, fraction = rng.randint(2, 5), rng.choice([7, 8, 10, 14, 30, 43])
    return word(integer + fraction, integer, *rng.choice(MODE_PAIRS), signed=rng.random() < 0.7)


# A regime lists the kinds of format that each role is drawn from.
REGIMES = {
    "roomy": [roomy],
    "snug": [snug, snug, roomy],
    "cramped": [cramped],
    "long": [long],
    "hairline": [hairline],
    "uneven": [long, roomy, snug, cramped],
    "odd": [odd, roomy, roomy, snug],
    "mixed": [binary64, binary64, roomy, snug, long],
    "float": [binary64],
    "far": [far, far, long],
    "extreme": [binary64, binary64, far, long],
}
FIXED = ("roomy", "snug", "cramped", "long", "hairline", "uneven", "odd")
EVERY = (*FIXED, "mixed", "float")
MOSTLY_CRAMPED = (*EVERY, *["cramped"] * 6)
# These go with data of other sizes than 1: up to this many powers of two either way.
DATA_EXPONENTS = {"far": 45, "extreme": 560}


def precision(rng: Random, regime: str, layer_count: int, overrides: bool) -> dict:
    """Every role spelt out, so that a subject needs no rule for missing ones."""
    kinds = REGIMES[regime]
    roles = {role: rng.choice(kinds)(rng, role) for role in _ROOM}
    kind = rng.choice(kinds)
    roles["rate"] = kind(rng, "rate") if kind in (binary64, hairline) else rate_word(rng)
    if overrides:
        roles["layers"] = {
            str(layer): {role: rng.choice(kinds)(rng, role) for role in rng.sample(LAYER_ROLES, 3)}
            for layer in range(layer_count)
        }
    return roles
