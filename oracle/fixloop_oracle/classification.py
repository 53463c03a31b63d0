"""CLASSIFY-1 to CLASSIFY-3: labels, the softmax and the cross-entropy."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from fixloop_oracle import activations, terms
from fixloop_oracle.arithmetic import (
    REAL,
    REALS,
    ZERO,
    Matrix,
    Refusal,
    Scalar,
    Vector,
    exact,
    finite,
)
from fixloop_oracle.formats import Fixed
from fixloop_oracle.network import Casts, Network
from fixloop_oracle.precision import Follows
from fixloop_oracle.terms import Term

ENTRIES, ENTRIES_A_UNIT = 1024, 64


class Softmax(NamedTuple):
    probabilities: list[Term]
    total: Fraction  # S


def roles(classes: int) -> dict[str, Follows]:
    return {
        "softmax_table": Follows(Fixed(18, 1, False, "AP_RND", "AP_SAT")),
        "softmax_sum": Follows("softmax_table", more_integer_bits=classes.bit_length()),
        "probability": Follows("softmax_table"),
    }


def check(network: Network) -> None:
    if network.layers[-1] < 2 or network.choices.activations[-1]:
        raise Refusal("cross_entropy takes at least two logits, with no output_activation")


def label_row(given: Sequence[Scalar], classes: int) -> Vector:
    """CLASSIFY-1."""
    row = list(map(exact, given))
    if len(row) == 1 and row[0] in range(classes):
        return [Fraction(row[0] == label) for label in range(classes)]
    if len(row) != classes or min(row) < 0 or abs(sum(row, ZERO) - 1) > 1e-6:
        raise Refusal(f"{list(given)} is neither one of {classes} classes nor their probabilities")
    return row


def distances(logits: Vector) -> Vector:
    """CLASSIFY-2: d."""
    return [max(logits) - z for z in logits]


@cache
def table_entry(index: int) -> Fraction:
    """CLASSIFY-2, before its cast."""
    return activations.f32(REALS.exp(REALS.fdiv(-index, ENTRIES_A_UNIT)))


def table_index(distance: Fraction) -> int:
    return min(math.floor(ENTRIES_A_UNIT * distance + Fraction(1, 2)), ENTRIES - 1)


def tabled_softmax(logits: Vector, q: Casts) -> Softmax:
    table, sum_word = q.named["softmax_table"], q.named["softmax_sum"]
    powers = [terms.setting(table, table_entry(table_index(d))) for d in distances(logits)]
    total = terms.cast(sum_word, terms.fixed(0))
    for power in powers:
        total = terms.cast(sum_word, total + power)
    return Softmax([terms.divide(q.named["probability"], e, total) for e in powers], total.value)


def exponentials(network: Network, logits: Vector) -> list[Scalar]:
    arithmetic = network.arithmetic
    return [activations.exp(-d, arithmetic) for d in arithmetic.numbers(distances(logits))]


def softmax(network: Network, logits: Vector, q: Casts) -> Softmax:
    """CLASSIFY-2."""
    if isinstance(q.activation.format, Fixed):
        return tabled_softmax(logits, q)
    powers = exponentials(network, logits)
    total = network.arithmetic.total(powers)
    return Softmax([terms.of(q.activation, exact(e / total)) for e in powers], exact(total))


def pushes_beyond_a_rail(z: Fraction, error: Term, q: Casts) -> bool:
    """CLASSIFY-5."""
    word = q.activation
    if not isinstance(word.format, Fixed):
        return False
    lsb = terms.setting(word, word.format.lsb).value
    if error.value < 0:
        return terms.setting(word, z + lsb).value <= z
    return terms.setting(word, z - lsb).value >= z


def output_delta(logits: Vector, probabilities: list[Term], targets: Vector, q: Casts) -> Vector:
    """CLASSIFY-2 and CLASSIFY-5."""
    deltas = []
    for z, p, y in zip(logits, probabilities, targets, strict=True):
        error = p - terms.of(q.target, y)
        kept = terms.select(pushes_beyond_a_rail(z, error, q), terms.fixed(0), error)
        deltas.append(terms.cast(q.delta, kept).value)
    return deltas


def surprises(network: Network, logits: Vector) -> list[Scalar]:
    """CLASSIFY-3: log(S) + d[j], which is −log of the true p[j]."""
    arithmetic = network.arithmetic
    total = arithmetic.total(exponentials(network, logits))
    log_total = REALS.log(total) if arithmetic is REAL else math.log(total)
    return [log_total + finite(d) for d in arithmetic.numbers(distances(logits))]


def loss(network: Network, logits: Matrix, targets: Matrix) -> Scalar:
    """CLASSIFY-3."""
    weights = [y for row in targets for y in network.arithmetic.numbers(row)]
    found = [surprise for row in logits for surprise in surprises(network, row)]
    return network.arithmetic.dot(weights, found) / network.batch
