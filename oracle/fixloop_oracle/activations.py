"""ACTIVATION-1 to ACTIVATION-3: the activations, their tables, and the way back through them."""

import math
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from typing import Any

from fixloop_oracle import formats, terms
from fixloop_oracle.arithmetic import BINARY64, REAL, REALS, ZERO, Arithmetic, Scalar, exact
from fixloop_oracle.choices import Choices
from fixloop_oracle.formats import Fixed
from fixloop_oracle.network import Casts
from fixloop_oracle.precision import Follows
from fixloop_oracle.terms import Term

TABLE_REACH = {"tanh": 4, "sigmoid": 8}
ONE = terms.fixed(1)


def roles(choices: Choices, precision: str | Mapping[str, Any]) -> dict[str, Follows]:
    names = {activation["name"] for activation in choices.activations if activation}
    found = {}
    if names - {"relu", "linear"} or choices.activations[-1] or (names and is_named(precision)):
        found["activated"] = Follows("activation")
    if "leaky_relu" in names:
        found["activation_slope"] = Follows(Fixed(18, 2, True, "AP_RND", "AP_SAT"))
    if names & set(TABLE_REACH):
        found["activation_table"] = Follows(Fixed(18, 8))
    return found


def is_named(precision: str | Mapping[str, Any]) -> bool:
    if isinstance(precision, str):
        return False
    return any("activated" in given for given in (precision, *precision.get("layers", {}).values()))


def arithmetic_of(q: Casts) -> Arithmetic:
    return REAL if q.activation.format is formats.UNCAST else BINARY64


def exp(v: Scalar, arithmetic: Arithmetic) -> Scalar:
    try:
        return REALS.exp(v) if arithmetic is REAL else math.exp(v)
    except OverflowError:
        return math.inf


def f32(value: Scalar) -> Fraction:
    return formats.cast(value, formats.FLOAT32)


def relu(z: Fraction) -> Fraction:
    return z if z.numerator > 0 else ZERO


def slope(q: Casts) -> Term:
    """ACTIVATION-1: s."""
    if isinstance(q.activation.format, Fixed):
        return terms.setting(q.named["activation_slope"], q.function["slope"])
    return terms.of(q.activation, exact(q.function["slope"]))


def leak(z: Fraction, v: Term, q: Casts) -> Term:
    """The leaky ReLU is this at v = z, and the way back through it is this at any v."""
    return terms.select(z > 0, v, slope(q) * v)


@cache
def table_entry(name: str, size: int, index: int) -> Fraction:
    """ACTIVATION-2, before its cast."""
    x = REALS.fdiv(2 * TABLE_REACH[name] * (index - size // 2), size)
    return f32(REALS.tanh(x)) if name == "tanh" else f32(1 / f32(1 + f32(REALS.exp(-x))))


def table_index(z: Fraction, size: int, reach: int) -> int:
    """ACTIVATION-2."""
    return min(max(math.trunc(z * size / (2 * reach)) + size // 2, 0), size - 1)


def smooth(name: str, z: Fraction, arithmetic: Arithmetic) -> Fraction:
    """ACTIVATION-2, where z is floating."""
    v = arithmetic.number(z)
    if name == "sigmoid":
        return exact(1 / (1 + exp(-v, arithmetic)))
    return exact(REALS.tanh(v) if arithmetic is REAL else math.tanh(v))


def squash(z: Fraction, q: Casts) -> Term:
    """ACTIVATION-2."""
    name, size = q.function["name"], q.function["table_size"]
    if not (isinstance(q.activation.format, Fixed) or q.function["always_table"]):
        return terms.of(q.activation, smooth(name, z, arithmetic_of(q)))
    entry = table_entry(name, size, table_index(z, size, TABLE_REACH[name]))
    return terms.setting(q.named["activation_table"], entry)


def uncast(z: Fraction, q: Casts) -> Fraction:
    """ACTIVATION-1: f(z)."""
    match q.function["name"]:
        case "relu":
            return relu(z)
        case "linear":
            return z
        case "leaky_relu":
            return leak(z, terms.of(q.activation, z), q).value
    return squash(z, q).value


def activate(z: Fraction, q: Casts) -> Fraction:
    """ACTIVATION-1: a."""
    return q.named["activated"](uncast(z, q)) if "activated" in q.named else uncast(z, q)


def back(v: Term, z: Fraction, activated: Fraction, q: Casts) -> Term:
    """ACTIVATION-3."""
    a = terms.of(q.output, activated)
    match q.function["name"]:
        case "relu":
            return terms.select(z > 0, v, terms.fixed(0))
        case "leaky_relu":
            return leak(z, v, q)
        case "tanh":
            return v * (ONE - a * a)
        case "sigmoid":
            return v * (a * (ONE - a))
    return v
