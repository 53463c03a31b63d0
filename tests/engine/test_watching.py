"""A matrix product that may overflow is first taken without checks. No overflow may go unseen."""

from itertools import product

import numpy as np
import pytest

from fixloop.engine.codegen.routes import is_watched
from fixloop.formats.fixed import parse_format
from fixloop_conformance.harness.words import word

QUARTERS = word(8, 6)


def two_terms(bench, format, fused=False, factors=QUARTERS, sums=11):
    left, right = bench.given(word(2, 2), (1, 2)), bench.given(factors, (2, sums))
    bench.result = bench.t.mac(format, left, right, fused=fused)


def run_with_one_odd_sum(bench, terms, **how):
    """Any other overflow in the block would have this sum checked too."""
    right = np.zeros((2, 11))
    right[:, 9] = terms
    return bench.run(1, right, **how)


@pytest.mark.parametrize("evaluator", ["fast", "careful"])
@pytest.mark.parametrize(
    ("format", "fused"),
    [
        (word(3, 3), False),
        (word(3, 3), True),
        (word(3, 3, "AP_TRN", "AP_WRAP"), False),
        (word(3, 3, "AP_TRN", "AP_SAT_SYM"), False),
        (word(3, 3, "AP_RND_MIN_INF", "AP_SAT_ZERO"), False),
        (word(3, 3, signed=False), False),
        (word(5, 3), False),
    ],
)
def test_a_term_or_a_total_just_past_either_limit_is_seen(bench, format, fused, evaluator):
    two_terms(bench, format, fused)
    limits = parse_format(format).lowest, parse_format(format).highest
    edges = [limit + step for limit in limits for step in (-0.75, -0.25, 0, 0.25, 0.75, 1)]
    counts = set()
    for edge, other in product(edges, (-1, 0, 1)):
        for terms in ((edge, other), (other, edge), (other, edge - other)):
            ran = run_with_one_odd_sum(bench, terms, evaluator=evaluator)
            counts.add(ran.overflows)
    assert counts >= {0, 1}


@pytest.mark.parametrize("far", [2.0**23, -(2.0**23), 2.0**40, -1.5 * 2.0**52, -3 * 2.0**52])
def test_a_term_far_past_the_anchor_is_seen(bench, far):
    two_terms(bench, word(3, 3), factors=word(4, 4 + int(np.log2(abs(far))) - 2))
    assert run_with_one_odd_sum(bench, (far, -far), evaluator="careful").overflows == 2


def test_sums_that_overflow_in_some_blocks_and_steps_are_all_counted(bench):
    x = np.zeros((400, 3))
    x[[0, 7, 8, 9, 150, 399]] = 3
    bench.result = bench.t.mac(
        word(5, 3), bench.t.cast(QUARTERS, bench.rows((40, 3))), bench.given(QUARTERS, (3, 5))
    )
    ran = bench.run(1, x=x, steps=25, evaluator="careful")
    assert ran.overflows == (3 * 5 + 2) * 5 * 2


@pytest.mark.parametrize(
    ("format", "factors", "watched"),
    [
        (word(3, 3), QUARTERS, True),
        (word(3, 3, "AP_RND_CONV"), QUARTERS, False),
        (word(3, 3), "float", False),
        ("float", QUARTERS, False),
    ],
)
def test_only_a_sum_that_rounds_by_adding_is_watched(bench, format, factors, watched):
    two_terms(bench, format, factors=factors)
    ran = run_with_one_odd_sum(bench, (1, 1), evaluator="careful")
    (mac,) = (it for it in ran.plan.analysis.lowered.instructions if it.op == "mac")
    assert is_watched(mac, ran.route) == watched


@pytest.mark.usefixtures("on_x86")
@pytest.mark.parametrize(
    ("format", "sums", "narrow"),
    [
        (word(21, 3), 11, True),
        (word(22, 3), 11, False),
        (word(21, 3), 4, False),
        (word(21, 3, overflow="AP_WRAP"), 11, False),
    ],
)
def test_the_general_kernel_works_in_binary32_if_all_words_are_short(bench, format, sums, narrow):
    two_terms(bench, format, sums=sums)
    ran = bench.run(1, [3.75, 0.25, -31, 1], evaluator="careful")
    assert (ran.in_binary32, ran.overflows > 0) == (narrow, True)
