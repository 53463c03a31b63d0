"""filters.md: the variants of LMS."""

import numpy as np
import pytest

from fixloop_conformance.core.learner_calls import (
    check_learner,
    check_refused,
    check_tensors,
    learners,
    one_weight,
)
from fixloop_conformance.harness import clause, for_all
from fixloop_conformance.harness.agreement import trained
from fixloop_conformance.harness.calls import call


@clause("FILTER-1")
@pytest.mark.parametrize(
    ("options", "target", "theta"),
    [
        ({}, 7, [5, 3]),
        ({"sign_error": True}, 7, [2, 1.5]),
        ({"sign_error": True}, 3, [1, 1]),
        ({"normalised": True, "epsilon": 3}, 7, [1.5, 1.25]),
        ({"leak": 0.5}, 3, [0.75, 0.75]),
        ({"delay": 1}, 7, [1, 1]),
    ],
    ids=str,
)
def test_one_step_of_each_variant(subject, options, target, theta):
    """ŷ = 3, and E = 3 + 1 + 2²."""
    case = call([[2]], [[target]], layers=[1, 1], theta=[1, 1], bias=True)
    run = trained(subject, case.but(datapath={"name": "lms"} | options))
    assert run["theta"].tolist() == theta


@clause("FILTER-1")
def test_silence_divides_by_one_lsb_and_not_by_zero(subject):
    case = one_weight(precision="tight")
    silent = case.but(x=np.zeros((1, 1)), datapath={"name": "lms", "normalised": True})
    assert [step["energy"][0] for step in subject.trace(**silent)] == [2**-8]


@clause("FILTER-1")
@pytest.mark.parametrize("option", ["sign_error", "normalised", "leak", "delay"])
@for_all(lambda option: learners("lms", filter=(option,)), examples=6)
def test_variants_of_lms(subject, option, case):
    check_learner(subject, case)


@clause("FILTER-1")
@for_all(learners("lms", filter=("normalised",)), examples=5)
def test_the_tensors_of_a_normalised_filter(subject, case):
    check_tensors(subject, case)


@clause("FILTER-1")
@pytest.mark.parametrize("options", [{"epsilon": 0}, {"leak": 1.5}, {"delay": 65}], ids=str)
def test_options_out_of_range_are_refused(subject, options):
    check_refused(subject, one_weight(datapath="lms"), datapath={"name": "lms"} | options)
