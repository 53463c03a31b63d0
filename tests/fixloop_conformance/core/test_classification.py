"""classification.md: labels, the softmax and the cross-entropy."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop_compare.bounds import cross_entropy_bound, gamma
from fixloop_conformance.core.learner_calls import (
    check_learner,
    check_refused,
    check_tensors,
    learners,
)
from fixloop_conformance.harness import clause, for_all, within
from fixloop_conformance.harness.agreement import check_same_run, check_trace, trained
from fixloop_conformance.harness.calls import call
from fixloop_conformance.harness.laws import controllers
from fixloop_conformance.harness.reference import expect
from fixloop_oracle.arithmetic import exact


def classifying(logits, y, **changes):
    """One step on these logits, a row for each sample."""
    classes = len(logits[0])
    theta = np.eye(classes).ravel()
    return call(logits, y, layers=[classes] * 2, theta=theta, loss="cross_entropy").but(**changes)


@clause("CLASSIFY-1")
def test_a_label_stands_for_its_one_hot_row(subject):
    logits, labels = [[1, 2, 3], [0, -1, 0.5]], [2, 0]
    by_label = trained(subject, classifying(logits, np.c_[labels], steps=2))
    check_same_run(by_label, trained(subject, classifying(logits, np.eye(3)[labels], steps=2)))


@clause("CLASSIFY-1")
@pytest.mark.parametrize(
    "row", [[3], [-1], [0.5], [1, 0], [0.5, 0.5, 1e-5], [1.5, -0.5, 0], [0, 0, 0]], ids=str
)
def test_what_is_no_label_is_refused(subject, row):
    check_refused(subject, classifying([[1, 2, 3]], [[0.5, 0.5, 1e-7]]), y=np.array([row], float))


@clause("CLASSIFY-1")
@pytest.mark.parametrize(
    "changes",
    [{"output_activation": "linear"}, {"layers": [2, 1], "theta": np.ones(2)}, {"datapath": "lms"}],
    ids=str,
)
def test_a_classifier_has_two_logits_or_more_and_the_default_datapath(subject, changes):
    check_refused(subject, classifying([[1, 2]], [[0]]), **changes)


@clause("CLASSIFY-2")
def test_the_table_is_read_at_the_nearest_entry(subject):
    logits = [[0, -d] for d in (*np.arange(12) / 256, 12.25, 12.5, 15.99, 16, 100)]
    case = classifying(logits, [[0]] * len(logits), precision={"activation": "ap_fixed<24,10>"})
    check_trace(subject, case, "probability", "delta")


@clause("CLASSIFY-2")
@pytest.mark.parametrize("logits", [[127] * 8, [127, -128, -128], [127, 114.375]], ids=str)
def test_no_logits_overflow_the_softmax_and_a_wide_margin_pushes_no_further(subject, logits):
    case = classifying([logits], [[0]], precision="wide")
    overflows = trained(subject, case)["overflows"]
    assert list(overflows["softmax_sum"]) == list(overflows["probability"]) == [0]
    assert np.any(subject.trace(**case)[0]["delta"][0]) == (logits[0] == logits[1])


@clause("CLASSIFY-2", "CLASSIFY-3")
@for_all(learners(cross_entropy=()), examples=12)
def test_cross_entropy(subject, case):
    check_learner(subject, case)


@clause("CLASSIFY-2")
@for_all(learners(cross_entropy=()), examples=5)
def test_the_tensors_of_a_classifier(subject, case):
    check_tensors(subject, case)


@clause("CLASSIFY-3")
@for_all(
    learners("default", controllers("streaming_throttle", chi=[0.02]), ["snug"], cross_entropy=()),
    examples=5,
)
def test_the_streaming_throttle_takes_half_for_the_curvature_of_the_softmax(subject, case):
    check_learner(subject, case)


@st.composite
def floating_classifiers(draw):
    """Logits on a grid, so that binary64 holds every d."""
    classes, scale = draw(st.integers(2, 9)), draw(st.sampled_from([2**-10, 2**-7, 1]))
    row = st.lists(st.integers(-2000, 2000), min_size=classes, max_size=classes)
    logits = np.multiply(draw(st.lists(row, min_size=1, max_size=3)), scale)
    return classifying(logits, [[draw(st.integers(0, classes - 1))] for _ in logits])


@clause("CLASSIFY-4")
@for_all(floating_classifiers(), examples=10)
def test_the_floating_softmax_and_its_loss_are_within_their_bounds(subject, case):
    (step,), (true,) = subject.trace(**case), expect(case, real=True, log="basic").steps
    p, y = step["probability"][0], step["target"][0]
    share = exact(gamma(2 * case["layers"][-1] + 11))
    for found, wanted in zip(np.ravel(p), np.ravel(true["probability"][0]), strict=True):
        within(abs(exact(found) - wanted), share * wanted + Fraction(2) ** -1022, "p")
    error = abs(exact(float(step["log"]["loss"])) - exact(true["log"]["loss"]))
    within(error, cross_entropy_bound(case["x"], y), "loss")
    np.testing.assert_array_equal(step["delta"][0], p - y)


@clause("CLASSIFY-5")
@pytest.mark.parametrize("overflow", ["AP_SAT", "AP_SAT_SYM", "AP_SAT_ZERO", "AP_WRAP"])
def test_a_logit_on_a_rail_is_only_pulled_back(subject, overflow):
    top, bottom = 7.9375, -7.9375 if overflow == "AP_SAT_SYM" else -8
    logits = [[top, top], [bottom, bottom], [top - 0.0625, top - 0.0625]]
    precision = {"activation": f"ap_fixed<8,4,AP_RND,{overflow}>", "input": "float"}
    case = classifying(logits, [[0]] * 3, precision=precision)
    check_trace(subject, case, "delta")
    deltas = np.asarray(subject.trace(**case)[0]["delta"][0])
    assert deltas.tolist() == [[0, 0.5], [-0.5, 0], [-0.5, 0.5]]
