"""advice.md"""

import pytest
from hypothesis import strategies as st

from fixloop_conformance.harness import clause, for_all
from fixloop_oracle import advice


def design(cost, errors, verdicts=("recovered",) * 3):
    runs = zip((1, 2, 3), verdicts, errors, strict=True)
    keys = ("seed", "verdict", "stream_error")
    return {"cost": cost, "runs": [dict(zip(keys, run, strict=True)) for run in runs]}


DEAR = design(2, [0.2, 0.2, 0.2])
SLOW = ("slow",) * 3
CHOICES = {
    "a trifle worse is a tie": ([DEAR, design(1, [0.206] * 3)], 1),
    "a steady tenth worse is not": ([DEAR, design(1, [0.22] * 3)], 2),
    "a tenth within seed noise is": ([DEAR, design(1, [0.18, 0.22, 0.27])], 1),
    "noise excuses no doubling": ([DEAR, design(1, [0.1, 0.4, 1.6])], 2),
    "recovering comes first": ([DEAR, design(1, [0.1] * 3, ("recovered", "slow", "slow"))], 2),
    "a failure is no bargain": ([design(1, [0.51] * 3, SLOW), design(2, [0.5] * 3, SLOW)], 2),
}


@clause("ADVICE-1")
@pytest.mark.parametrize("name", CHOICES)
def test_a_tie_goes_to_the_cheaper_design(subject, name):
    designs, cost = CHOICES[name]
    assert subject.recommended_cost(designs) == cost


ERRORS = st.lists(st.sampled_from([0.2, 0.204, 0.22, 0.3, 0.0, None]), min_size=3, max_size=3)
VERDICTS = st.lists(st.sampled_from(["recovered", "slow", "unstable"]), min_size=3, max_size=3)


@clause("ADVICE-1")
@for_all(st.lists(st.tuples(ERRORS, VERDICTS), min_size=1, max_size=4), examples=40)
def test_the_recommendation_is_the_oracles(subject, case):
    designs = [design(cost, *runs) for cost, runs in enumerate(case)]
    assert subject.recommended_cost(designs) == advice.recommended(designs)["cost"]
