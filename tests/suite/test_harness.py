"""The harness must never turn a test that showed nothing into a pass."""

from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import strategies as st

from fixloop.learners.controllers.registry import CONTROLLERS
from fixloop_conformance.harness import for_all, premise, profiles, share, within
from fixloop_conformance.harness.agreement import check_run
from fixloop_conformance.harness.calls import call, calls
from fixloop_conformance.harness.clauses import Clause, chosen_clauses, parse_clauses
from fixloop_conformance.harness.coverage import Coverage, Declined, judged
from fixloop_conformance.harness.invariants import all_within
from fixloop_conformance.harness.laws import GATE, NAMES, defaults
from fixloop_conformance.harness.statuses import ResultOfTest, judge_clause
from fixloop_conformance.harness.subjects import Subject, builtin

CLAUSE = Clause("TOPIC-1", "Title", "decision.")


def run(test, seed=0) -> Coverage:
    coverage = Coverage()
    with profiles.using(profiles.Profile(scale=1, seed=seed)), judged(coverage):
        test()
    return coverage


def outcome(test, status, nightly=False):
    return ResultOfTest(test, status, "why", [CLAUSE.id], nightly, asdict(Coverage(examples=2)))


def test_a_clause_is_read_with_its_origin():
    text = "# Topic\n\n## TOPIC-1 Title\n\nOrigin: brief;\nthe rest is ours.\n\nBody.\n### Note\n"
    assert parse_clauses(text, "f") == [Clause("TOPIC-1", "Title", "brief; the rest is ours.")]


@pytest.mark.parametrize(
    "text", ["## TOPIC-1 Title\n\nBody.", "## TOPIC 1 Title\n\nOrigin: brief."]
)
def test_a_malformed_clause_cannot_drop_out(text):
    with pytest.raises(ValueError, match=r"topic\.md"):
        parse_clauses(text, "topic.md")


def test_clauses_are_chosen_by_id_or_topic():
    assert chosen_clauses(["clip", "FORMAT-1"]) == {"CLIP-1", "CLIP-2", "FORMAT-1"}
    with pytest.raises(pytest.UsageError, match="did you mean 'FORMAT'"):
        chosen_clauses(["FORMATS"])


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [
        ([outcome("a", "passed"), outcome("b", "passed")], "passed"),
        ([outcome("a", "passed"), outcome("b", "passed"), outcome("c", "skipped", True)], "passed"),
        ([outcome("a", "passed"), outcome("b", "skipped")], "not_tested"),
        ([outcome("a", "passed")], "not_tested"),
        ([outcome("a", "passed"), outcome("c", "passed", True)], "not_tested"),
        ([], "not_tested"),
        ([outcome("a", "skipped"), outcome("b", "failed")], "failed"),
    ],
)
def test_a_clause_passes_only_when_both_its_tests_did(outcomes, status):
    assert judge_clause(CLAUSE, outcomes, owed=2)["status"] == status


def test_the_coverage_counts_examples_and_the_worst_share():
    @for_all(st.integers(0, 9), examples=100)
    def test(n):
        premise(n < 7)
        within(n, 8)

    coverage = run(test)
    assert (coverage.examples, coverage.vacuous, coverage.worst_share) == (7, 3, 0.75)


def test_a_hardly_exercised_property_fails():
    @for_all(st.integers(0, 9))
    def test(n):
        premise(n == 3)

    with pytest.raises(pytest.fail.Exception, match="premise met in 1 of 10"):
        run(test)


def test_a_case_that_never_occurs_fails():
    with pytest.raises(pytest.fail.Exception, match="hardly exercised: ties in 0 of 5"):
        run(lambda: share("ties", 0, 5, at_least=0.1))


@pytest.mark.parametrize("errors", [[0, 3], [np.nan, 0], [0, np.inf]])
def test_no_error_slips_past_its_bound(errors):
    with pytest.raises(AssertionError, match="over its bound"):
        run(lambda: all_within(np.array(errors), 2.0, "error"))


def test_the_counterexample_is_the_shrunk_one():
    @for_all(st.integers(0, 10**6))
    def test(n):
        assert n < 1234

    coverage = Coverage()
    with pytest.raises(AssertionError), profiles.using(profiles.Profile(1)), judged(coverage):
        test()
    assert coverage.counterexample == "1234"


def test_one_declined_example_is_no_pass_and_hides_no_failure():
    @for_all(st.integers(0, 9))
    def test(broken, n):
        if n == 0:
            raise Declined("zero")
        assert n != broken

    with pytest.raises(pytest.skip.Exception, match="declined: zero"):
        run(lambda: test(broken=None))
    with pytest.raises(AssertionError):
        run(lambda: test(broken=7))


def test_the_seed_decides_the_examples():
    def drawn(seed):
        seen = []
        run(for_all(calls(), examples=8)(lambda case: seen.append(repr(case))), seed)
        return seen

    assert drawn(1) == drawn(1) != drawn(2)


def test_a_counterexample_is_a_call_to_paste():
    import fixloop

    case = call([[1, 2]], [[0.1]], layers=[2, 1], theta=[0.3, 0.7], precision="tight")
    pasted = eval(repr(case), {"fixloop": fixloop})
    np.testing.assert_array_equal(pasted.theta, builtin().train(**case)["theta"])


class WithoutLogs:
    def train(self, **keywords):
        return {"theta": builtin().train(**keywords)["theta"]}


def test_a_field_that_a_subject_leaves_out_is_not_tested():
    subject, case = Subject("mine", WithoutLogs()), call([[1]], [[0]], layers=[1, 1], theta=[1])
    run(lambda: check_run(subject, case, "weight"))
    with pytest.raises(pytest.skip.Exception, match="no 'loss'"):
        run(lambda: check_run(subject, case, "loss"))


def test_the_built_in_subject_may_lack_nothing():
    with pytest.raises(pytest.fail.Exception, match="no teleport"):
        Subject("builtin", builtin()).teleport()


def test_the_battery_knows_every_controller_and_setting():
    assert {*NAMES, GATE} == set(CONTROLLERS)
    for name, law in CONTROLLERS.items():
        assert {"name", *defaults(name)} == set(law.settings.model_fields), name
