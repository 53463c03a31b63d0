from math import comb

import pytest

from fixloop.sizing.confidence import RISK, failure_bound, risk_of_round


@pytest.mark.parametrize(("failures", "trials"), [(0, 1), (0, 125), (1, 20), (7, 1000), (9, 10)])
def test_at_the_bound_so_few_failures_have_exactly_the_chance_risked(failures, trials):
    rate = failure_bound(failures, trials, 0.05)
    terms = (comb(trials, n) * rate**n * (1 - rate) ** (trials - n) for n in range(failures + 1))
    assert sum(terms) == pytest.approx(0.05)


@pytest.mark.parametrize("trials", [0, 5])
def test_without_a_pass_nothing_is_known(trials):
    assert failure_bound(trials, trials, 0.05) == 1


@pytest.mark.parametrize("rounds", [1, 2, 4, 20])
def test_the_rounds_share_the_risk(rounds):
    risks = [risk_of_round(number, rounds) for number in range(1, rounds + 1)]
    assert sum(risks) == pytest.approx(RISK)
